"""`passlens triage`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from compiler_core.support.errors import MissingWeightsError, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.support.source_lines import describe_exception
from compiler_core.triage.report import Report, Unchecked, Verdict

from .options import Json, Keywords, Sources, Tensors, compiles, one_or_list, written
from .outputs import compile_for
from .status import FINDING, MISUSE, OK, UNCHECKED
from .streams import add_to_json, print_error

SHOWN = 8  # lines of one sort


@compiles
def triage(
    options: Keywords,
    sources: Sources,
    expected: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]PATH", help="Outputs from elsewhere. Repeatable.")
    ] = None,
    tensors: Tensors = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="T", help="How far rounding may move an output; see the manual.")
    ] = None,
    reduce: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a minimal graph that fails in the same way.")
    ] = None,
    random_weights: Annotated[
        bool, typer.Option("--random-weights", help="Give that graph random weights, if it still fails.")
    ] = False,
    write_keep_dtype: Annotated[
        Path | None,
        written(metavar="FILE", help="Write the nodes to keep in float32 for the tolerance."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Name the step, rule, nodes and tensor that broke the numbers."""
    from ..analysis import keep_dtype
    from ..analysis import triage as finder
    from ..analysis.reduce import reduction
    from ..loading.inputs import files_of

    if random_weights and not reduce:
        raise typer.BadParameter("it goes with --reduce FOLDER", param_hint="--random-weights")
    if reduce:
        reduction.check_folder(reduce)
    options |= {"tensors": one_or_list(tensors)}
    try:
        compilation = compile_for(
            [write_keep_dtype], sources, options, options["keep_dtype"], files_of(expected)
        )
    except MissingWeightsError as error:
        _print(Report.of(None, (Unchecked("import", str(error)),)), {}, as_json)
        raise typer.Exit(UNCHECKED) from None
    extras: dict[str, Any] = {}
    failures: list[PasslensError] = []
    with _progress_bar() as progress:
        report = finder.triage(compilation, None, one_or_list(expected), tolerance, progress)
        if reduce and report.culprit:
            with _keeping_the_verdict(failures):
                extras["reduced"] = reduction.reduce(compilation, report, reduce, random_weights, progress)
        if write_keep_dtype:
            with _keeping_the_verdict(failures):
                kept = extras["keep_dtype"] = keep_dtype.find_keep_dtype(
                    compilation, tolerance=tolerance, progress=progress
                )
                if kept.meets:
                    kept.write(write_keep_dtype)
    if reduce and not report.culprit:
        print("There is no culprit, so there is nothing to reduce.", file=sys.stderr)
    _print(report, extras, as_json)
    if failures:
        print_error("; ".join(map(str, failures)))
    if report.culprit:
        raise typer.Exit(FINDING)
    raise typer.Exit(MISUSE if failures else OK if report.verdict is Verdict.OK else UNCHECKED)


@contextmanager
def _keeping_the_verdict(failures: list[PasslensError]) -> Iterator[None]:
    """If what follows a triage fails, the verdict is still worth having."""
    try:
        yield
    except PasslensError as error:
        failures.append(error)
    except Exception as error:
        failures.append(PasslensError(f"internal error after the verdict: {describe_exception(error)}"))


def _print(report: Report, extras: dict[str, Any], as_json: bool) -> None:
    if as_json:
        add_to_json(report.to_json() | {key: each.to_json() for key, each in extras.items()})
    else:
        print("\n".join([*_lines(report), *(each.summary for each in extras.values())]))


def _lines(report: Report) -> Iterator[str]:
    from .printing import some

    yield f"{report.verdict}: {report.headline}"
    if culprit := report.culprit:
        rows = {
            "step": culprit.step,
            "rule": ", ".join(culprit.rules),
            "kind": culprit.kind,
            "nodes": some(culprit.nodes),
            "tensor": culprit.tensor,
            "what": culprit.message,
            "suggestion": culprit.advice,
        }
        yield from (f"  {title:<10} {text}" for title, text in rows.items() if text)
    yield f"  engine     {report.engine}"
    for each in report.unchecked[:SHOWN]:
        nodes = f" ({some(each.nodes)})" if each.nodes else ""
        yield f"  unchecked  {each.step}: {each.reason}{nodes}"
    yield from (f"  note       {note}" for note in report.notes[:SHOWN])
    if max(len(report.unchecked), len(report.notes)) > SHOWN:
        yield "  There is more; --json gives it all."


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
