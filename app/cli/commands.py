"""One function for each command, in the order of `--help`. The longer ones have files of their own."""

import os
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import capture
from .lessons import LessonFolders, Watch, check_lessons
from .options import Json, Keywords, Output, Source, Sources, Tensors, compiles, written
from .outputs import compile_for, model_to_write
from .run import run
from .status import FINDING
from .streams import add_to_json
from .triage import triage
from .tune import tune

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

DEFAULT_PORT = 8050

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib import metadata

        print(f"passlens {metadata.version('passlens')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A visual debugger for graph compilers. Without a command, it opens the page."""


@app.command("open")
@compiles
def open_page(
    options: Keywords,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="A model, or another compiler's files; by default a sample."
        ),
    ] = None,
    expected: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]PATH", help="Outputs for the Triage tab. Repeatable.")
    ] = None,
    tensors: Tensors = None,
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="P", min=0, max=65535, help="0 takes any free one.")
    ] = DEFAULT_PORT,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    watch: Watch = False,
    lessons: LessonFolders = None,
) -> None:
    """Step through a model's compilation in the browser."""
    from ..server.options import Browser, ServerOptions
    from ..server.serving import serve
    from .options import one_or_list

    values = {"expected": one_or_list(expected), "tensors": one_or_list(tensors)}
    browser = Browser.AT_ONCE if all(map(os.path.exists, sources or ())) else Browser.WHEN_OPEN
    load = partial(_to_open, sources, options, values)
    serve(
        load, host, port, Browser.NEVER if no_browser else browser, ServerOptions(tuple(lessons or ()), watch)
    )


def _to_open(sources: list[str] | None, options: Keywords, values: Keywords) -> "Compilation":
    from ..driver.compilation import Compilation
    from ..loading.settings import Settings
    from ..loading.sources import DEFAULT_SAMPLE, load_sample, load_source

    model = load_source(sources, scripts=True, options=options) if sources else load_sample(DEFAULT_SAMPLE)
    compilation = Compilation(model, Settings.of(options | values, model.settings))
    if compilation.option_warnings:
        from .printing import print_diagnostics

        print_diagnostics(compilation.option_warnings, to_stderr=True)
    return compilation


@app.command("compile")
@compiles
def compile_model(
    options: Keywords,
    sources: Sources,
    dump: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write each step as text, and as ONNX where it can be."),
    ] = None,
    as_json: Json = False,
) -> None:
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
        raise typer.Exit(FINDING)


app.command()(run)
app.command(context_settings=capture.SETTINGS)(capture.capture)


@app.command()
@compiles
def export(
    options: Keywords,
    source: Source,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="MODEL.onnx", help="The file to write.", parser=model_to_write
        ),
    ],
    after: Annotated[
        str | None, typer.Option(metavar="STEP", help="The step to export; by default fuse_ops.")
    ] = None,
) -> None:
    """Write the graph after a step as standard ONNX."""
    from . import printing

    compilation = compile_for([output], source, options, renewed=source)  # `export` checks that one
    step = compilation.trace[after or compilation.compiler.exported or compilation.steps[-1].name].name
    printing.print_warnings(compilation, until=step)
    compilation.export(output, step)
    print(f"Wrote {output}: {compilation.trace[step].nodes} operators, after {step}.")


@app.command()
@compiles
def simulate(
    options: Keywords,
    source: Source,
    trace: Annotated[Path | None, written(metavar="FILE.json", help="Write a trace for Perfetto.")] = None,
    csv: Annotated[
        Path | None, written(metavar="FILE.csv", help="Write the kernels as op_summary.csv.")
    ] = None,
    generation: Annotated[
        bool, typer.Option("--generation", help="For a decoder: tokens a second against the cache's length.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Simulate the compiled program: latency, kernels and memory."""
    from device_sim import write_op_summary, write_trace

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


app.command()(triage)
app.command()(tune)


@app.command()
@compiles
def report(
    options: Keywords,
    sources: Sources,
    output: Annotated[Path, written("--output", "-o", metavar="REPORT.html", help="The file to write.")],
) -> None:
    """Write one HTML file that steps through the compilation offline. It holds no weights."""
    from . import printing

    compilation = compile_for([output], sources, options)
    compilation.report(output)
    printing.print_diagnostics(compilation.diagnostics, to_stderr=True)
    print(f"Wrote {output}: {len(compilation.steps)} steps.")
    if any(each.is_error for each in compilation.diagnostics):
        raise typer.Exit(FINDING)


@app.command()
def allocate(
    buffers: Annotated[Path, typer.Argument(metavar="BUFFERS.csv", help="Columns: id, lower, upper, size.")],
    output: Output,
    seconds: Annotated[float, typer.Option(metavar="S", min=0, help="How long to search.")] = 3.0,
) -> None:
    """Place buffers with known lifetimes in as little memory as it can. Adds a column `offset`."""
    from compiler_core.backend.memory.buffer_csv import allocate_csv

    placed = allocate_csv(buffers, seconds, output)
    print(
        f"Wrote {output}: {placed.buffers} buffers, peak {placed.peak:,}, lower bound {placed.lower_bound:,}."
    )


class Topic(StrEnum):
    SAMPLES = "samples"
    PASSES = "passes"
    RULES = "rules"
    OPS = "ops"
    DEVICES = "devices"
    LESSONS = "lessons"
    BUGS = "bugs"


@app.command("list")
def list_things(
    topic: Topic,
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.py", help="Also list what it adds.")
    ] = None,
    lessons: LessonFolders = None,
    as_json: Json = False,
) -> None:
    """List the samples, passes, rules, ops, devices, lessons or bugs."""
    from ..loading.plugins import load_plugins
    from . import listings, printing

    rows = listings.rows(topic, load_plugins(plugin or ()), lessons or ())
    if as_json:
        add_to_json({topic: rows})
    else:
        printing.print_listing(rows)


app.command()(check_lessons)

COMMANDS = [
    each.name or typer.main.get_command_name(each.callback.__name__)
    for each in app.registered_commands
    if each.callback
]
