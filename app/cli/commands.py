"""One function for each command. The longer ones have files of their own."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.exceptions import Exit

from .capture import capture
from .lessons import check_lessons, lessons_option
from .options import (
    PATH,
    Keywords,
    compiling_command,
    json_option,
    one_or_list,
    source_argument,
    sources_argument,
    tensors_option,
    written,
)
from .outputs import compile_for, model_to_write
from .run import run
from .status import FINDING
from .streams import add_to_json
from .triage import triage
from .tune import tune

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

DEFAULT_PORT = 8050
TOPICS = ("samples", "passes", "rules", "ops", "devices", "lessons", "bugs")


@compiling_command("open")
@click.argument(
    "sources",
    nargs=-1,
    metavar="[SOURCE]...",
    help="A model, or another compiler's files; by default a sample.",
)
@click.option(
    "--expected", multiple=True, metavar="[NAME=]PATH", help="Outputs for the Triage tab. Repeatable."
)
@tensors_option
@click.option("--host", default="127.0.0.1", metavar="H", help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, metavar="P", help="0 takes any free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--watch", is_flag=True, help="Reload the model, plug-ins and lessons when they are saved.")
@lessons_option
def open_page(
    options: Keywords,
    sources: Sequence[str],
    expected: Sequence[str],
    tensors: Sequence[str],
    host: str,
    port: int,
    no_browser: bool,
    watch: bool,
    lessons: tuple[Path, ...],
) -> None:
    """Step through a model's compilation in the browser."""
    from ..server.options import Browser, ServerOptions
    from ..server.serving import serve

    values = {"expected": one_or_list(expected), "tensors": one_or_list(tensors)}
    browser = Browser.AT_ONCE if all(map(os.path.exists, sources)) else Browser.WHEN_OPEN
    load = partial(_to_open, sources, options, values)
    serve(load, host, port, Browser.NEVER if no_browser else browser, ServerOptions(lessons, watch))


def _to_open(sources: Sequence[str], options: Keywords, values: Keywords) -> "Compilation":
    from ..driver.compilation import Compilation
    from ..loading.settings import Settings
    from ..loading.sources import DEFAULT_SAMPLE, load_sample, load_source

    model = load_source(sources, scripts=True, options=options) if sources else load_sample(DEFAULT_SAMPLE)
    compilation = Compilation(model, Settings.of(options | values, model.settings))
    if compilation.option_warnings:
        from .printing import print_diagnostics

        print_diagnostics(compilation.option_warnings, to_stderr=True)
    return compilation


@compiling_command("compile")
@sources_argument
@click.option(
    "--dump", type=PATH, metavar="FOLDER", help="Write each step as text, and as ONNX where it can be."
)
@json_option
def compile_model(options: Keywords, sources: Sequence[str], dump: Path | None, as_json: bool) -> None:
    """Run the passes, and show what each did."""
    from ..driver.dumps import write_dumps
    from . import printing
    from .chip import chip_json, print_chip

    compilation = compile_for([], sources, options)
    for note in write_dumps(compilation, dump) if dump else ():
        print(note, file=sys.stderr)
    if as_json:
        add_to_json(printing.compilation_json(compilation) | chip_json(compilation))
    else:
        printing.print_steps(compilation)
        print_chip(compilation)
        printing.print_diagnostics(compilation.diagnostics)
    if any(each.is_error for each in compilation.diagnostics):
        raise Exit(FINDING)


@compiling_command()
@source_argument
@click.option(
    "--output", "-o", type=model_to_write, required=True, metavar="MODEL.onnx", help="The file to write."
)
@click.option("--after", metavar="STEP", help="The step to export; by default fuse_ops.")
def export(options: Keywords, source: str, output: Path, after: str | None) -> None:
    """Write the graph after a step as standard ONNX."""
    from . import printing

    compilation = compile_for([output], source, options, renewed=source)  # `export` checks that one
    step = compilation.trace[after or compilation.compiler.exported or compilation.steps[-1].name].name
    printing.print_warnings(compilation, until=step)
    compilation.export(output, step)
    print(f"Wrote {output}: {compilation.trace[step].nodes} operators, after {step}.")


@compiling_command()
@source_argument
@written("--trace", metavar="FILE.json", help="Write a trace for Perfetto.")
@written("--csv", metavar="FILE.csv", help="Write the kernels as op_summary.csv.")
@click.option("--generation", is_flag=True, help="For a decoder: tokens a second against the cache's length.")
@json_option
def simulate(
    options: Keywords, source: str, trace: Path | None, csv: Path | None, generation: bool, as_json: bool
) -> None:
    """Simulate the compiled program: latency, kernels and memory."""
    from device_sim.profiles.op_summary import write_op_summary
    from device_sim.profiles.perfetto import write_trace

    from . import printing

    compilation = compile_for([trace, csv], source, options)
    printing.print_warnings(compilation)
    profile = compilation.simulate()
    if trace:
        write_trace(profile, trace)
    if csv:
        write_op_summary(profile, csv)
    speeds = compilation.generation() if generation else None
    if as_json:
        add_to_json(profile.to_json() | ({"generation": speeds.to_json()} if speeds else {}))
    else:
        printing.print_profile(compilation, profile)
        if speeds:
            printing.print_generation(speeds)


@compiling_command()
@sources_argument
@written("--output", "-o", metavar="REPORT.html", help="The file to write.", required=True)
def report(options: Keywords, sources: Sequence[str], output: Path) -> None:
    """Write one HTML file that steps through the compilation offline. It holds no weights."""
    from . import printing

    compilation = compile_for([output], sources, options)
    compilation.report(output)
    printing.print_diagnostics(compilation.diagnostics, to_stderr=True)
    print(f"Wrote {output}: {len(compilation.steps)} steps.")
    if any(each.is_error for each in compilation.diagnostics):
        raise Exit(FINDING)


@click.command()
@click.argument("buffers", type=PATH, metavar="BUFFERS.csv", help="Columns: id, lower, upper, size.")
@written("--output", "-o", metavar="FILE", help="The file to write.", required=True)
@click.option("--seconds", type=click.FloatRange(0), default=3.0, metavar="S", help="How long to search.")
def allocate(buffers: Path, output: Path, seconds: float) -> None:
    """Place buffers with known lifetimes in as little memory as it can. Adds a column `offset`."""
    from compiler_core.backend.memory.buffer_csv import allocate_csv

    placed = allocate_csv(buffers, seconds, output)
    print(
        f"Wrote {output}: {placed.buffers} buffers, peak {placed.peak:,}, lower bound {placed.lower_bound:,}."
    )


@click.command("list")
@click.argument("topic", type=click.Choice(TOPICS), metavar="TOPIC", help=", ".join(TOPICS))
@click.option("--plugin", type=PATH, multiple=True, metavar="FILE.py", help="Also list what it adds.")
@lessons_option
@json_option
def list_things(topic: str, plugin: Sequence[Path], lessons: Sequence[Path], as_json: bool) -> None:
    """List the samples, passes, rules, ops, devices, lessons or bugs."""
    from ..loading.plugins import load_plugins
    from . import listings, printing

    rows = listings.rows(topic, load_plugins(plugin), lessons)
    if as_json:
        add_to_json({topic: rows})
    else:
        printing.print_listing(rows)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=[
        open_page,
        compile_model,
        run,
        capture,
        export,
        simulate,
        triage,
        tune,
        report,
        allocate,
        list_things,
        check_lessons,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(package_name="passlens", message="passlens %(version)s", help="Show the version.")
def app() -> None:
    """A visual debugger for graph compilers. Without a command, it opens the page."""


for command in app.commands.values():
    command.short_help = command.help  # or `--help` would cut it off
