"""`passlens triage`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

from compiler_core.support.errors import MissingWeightsError
from compiler_core.support.progress import Progress, no_progress

from .options import (
    PATH,
    Keywords,
    compiling_command,
    json_option,
    one_or_list,
    sources_argument,
    tensors_option,
    written,
)
from .outputs import compile_for, model_to_write
from .status import FINDING, MISUSE, OK, UNCHECKED
from .streams import add_to_json, print_error

if TYPE_CHECKING:
    from compiler_core.triage.report import Report, Share

SHOWN = 8  # lines of one sort
RANKED = 5  # regions


@compiling_command()
@sources_argument
@click.option("--expected", multiple=True, metavar="[NAME=]PATH", help="Outputs from elsewhere. Repeatable.")
@tensors_option
@click.option(
    "--tolerance", type=float, metavar="T", help="How far rounding may move an output; see the manual."
)
@click.option(
    "--reduce", type=PATH, metavar="FOLDER", help="Write a minimal graph that fails in the same way."
)
@click.option("--random-weights", is_flag=True, help="Give that graph random weights, if it still fails.")
@written("--write-keep-dtype", metavar="FILE", help="Write the nodes to keep in float32 for the tolerance.")
@written("--write-fusion-switch", metavar="FILE", help="With a chip's dumps: write the switch file to try.")
@click.option(
    "--repair",
    type=model_to_write,
    metavar="FIXED.onnx",
    help="Write the model with the least undone that meets the tolerance.",
)
@json_option
def triage(
    options: Keywords,
    sources: Sequence[str],
    expected: Sequence[str],
    tensors: Sequence[str],
    tolerance: float | None,
    reduce: Path | None,
    random_weights: bool,
    write_keep_dtype: Path | None,
    write_fusion_switch: Path | None,
    repair: Path | None,
    as_json: bool,
) -> None:
    """Name the step, rule, nodes and tensor that broke the numbers."""
    from compiler_core.triage.report import Report, Unchecked, Verdict

    from ..analysis import after_verdict
    from ..analysis import triage as finder
    from ..analysis.reduce import reduction
    from ..loading.inputs import files_of
    from ..loading.torch_sources import for_triage
    from .printing import print_diagnostics
    from .triage_extras import Extras

    if random_weights and not reduce:
        raise click.BadParameter("it goes with --reduce FOLDER", param_hint="--random-weights")
    if reduce:
        reduction.check_folder(reduce)
    if repair:
        after_verdict.check_repair_path(repair, files_of(options["keep_dtype"]))
    options |= {"tensors": one_or_list(tensors)} | for_triage(sources, options)
    try:
        compilation = compile_for(
            [write_keep_dtype, write_fusion_switch, repair],
            sources,
            options,
            options["keep_dtype"],
            files_of(expected),
        )
    except MissingWeightsError as error:
        _print(Report.of(None, (Unchecked("import", str(error)),)), {}, [], as_json)
        raise Exit(UNCHECKED) from None
    print_diagnostics(compilation.option_warnings, to_stderr=True)
    with ExitStack() as afterwards, _progress_bar() as progress:
        report = finder.triage(compilation, None, one_or_list(expected), tolerance, progress)
        extras = Extras(compilation, report, progress)
        # The verdict is printed once the bar has gone, even if Ctrl+C ends what follows.
        afterwards.callback(lambda: _print(extras.report, extras.json, extras.lines, as_json))
        extras.rank(always=as_json)
        if reduce:
            extras.reduce(reduce, random_weights)
        if repair:
            extras.repair(repair)
        if write_keep_dtype:
            extras.write_keep_dtype(write_keep_dtype, tolerance)
        if write_fusion_switch:
            extras.write_suggestion("fusion_switch_file", write_fusion_switch)
        if not (repair or write_keep_dtype):
            extras.suggest_repair()
    if extras.failures:
        print_error("; ".join(extras.failures))
    if report.culprit or extras.falls_short:
        raise Exit(FINDING)
    raise Exit(MISUSE if extras.failures else OK if report.verdict is Verdict.OK else UNCHECKED)


def _print(report: Report, more_json: dict[str, Any], more_lines: list[str], as_json: bool) -> None:
    if as_json:
        add_to_json(report.to_json() | more_json)
    else:
        print("\n".join([*_lines(report), *more_lines]))


def _lines(report: Report) -> Iterator[str]:
    from .printing import some

    yield f"{report.verdict}: {report.headline}"
    if culprit := report.culprit:
        rows = {
            "step": culprit.step,
            "rule": ", ".join(culprit.rules),
            "kind": culprit.kind,
            "kernel": culprit.kernel,
            "nodes": some(culprit.nodes),
            "lines": some(culprit.lines),
            "tensor": culprit.tensor,
            "what": culprit.message,
            "suggestion": culprit.advice,
        }
        yield from (f"  {title:<10} {text}" for title, text in rows.items() if text)
        yield from (f"{'':<17}{line}" for line in culprit.workaround.splitlines())
    yield f"  engine     {report.engine}"
    yield from _ranking_lines(report.ranking)
    for each in report.unchecked[:SHOWN]:
        nodes = f" ({some(each.nodes)})" if each.nodes else ""
        yield f"  unchecked  {each.step}: {each.reason}{nodes}"
    yield from (f"  note       {note}" for note in report.notes[:SHOWN])
    if max(len(report.unchecked), len(report.notes)) > SHOWN:
        yield "  There is more; --json gives it all."


def _ranking_lines(shares: Sequence[Share]) -> Iterator[str]:
    from .printing import size

    def line(share: float, nbytes: int, what: str) -> str:
        return f"  {'':<10} {share:6.1%}  {size(nbytes):>10}  {what}"

    if shares:
        yield f"  ranking    {'error':>6}  {'to restore':>10}  nodes"
    shown = RANKED + (len(shares) == RANKED + 1)  # a sum of one would only hide its name
    for each in shares[:shown]:
        more = f" and {len(each.nodes) - 1:,} more" if each.nodes[1:] else ""
        yield line(each.share, each.bytes, f"{next(iter(each.nodes), each.node)}{more} ({each.reason})")
    if rest := shares[shown:]:
        yield line(sum(x.share for x in rest), sum(x.bytes for x in rest), f"the other {len(rest):,}")


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, what: bar.update(task, completed=share, description=what)
