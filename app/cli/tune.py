"""`passlens tune`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.exceptions import Exit

from .options import Keywords, compiling_command, json_option, source_argument, written
from .outputs import compile_for
from .status import FINDING
from .streams import add_to_json

if TYPE_CHECKING:
    from ..analysis.advisor.tuning import Tuning
    from ..driver.compilation import Compilation

MOST_OBSERVATIONS = 8


@compiling_command()
@source_argument
@click.option("--seconds", default=60.0, metavar="S", help="The time limit.")
@written("--output", "-o", metavar="FILE.json", help="Write a file for --config.")
@json_option
def tune(options: Keywords, source: str, seconds: float, output: Path | None, as_json: bool) -> None:
    """Try other options, and keep those that are faster within the error budget."""
    start = time.monotonic()  # reading and compiling the model count too
    from compiler_core.options import check_amount

    from . import printing

    check_amount("the time to tune", seconds)
    compilation = compile_for([output], source, options, renewed=options["config"])
    printing.print_warnings(compilation)
    tuning = _search(compilation, max(seconds - (time.monotonic() - start), 0))
    if output and not tuning.misses_budget:
        tuning.write(output)
    if as_json:
        add_to_json(tuning.to_json())
    else:
        _print(tuning, output)
    if tuning.misses_budget:
        raise Exit(FINDING)


def _search(compilation: "Compilation", seconds: float) -> "Tuning":
    """A terminal shows the progress. Ctrl+C ends the search, and keeps what it has found."""
    from rich.console import Console
    from rich.text import Text

    from ..analysis.advisor.search import tune

    found: list[Tuning] = []
    with Console(stderr=True).status("Starting") as status:

        def show(share: float, activity: str) -> None:
            status.update(Text(f"{share:.0%} of the time · {activity}"))

        try:
            return tune(compilation, seconds, progress=show, publish=found.append)
        except KeyboardInterrupt:
            if not found:
                raise
            return found[-1]


def _print(tuning: "Tuning", output: Path | None) -> None:
    from compiler_core.execute.metrics import number_text

    from .printing import print_table

    trials = [
        [
            each.title,
            f"{each.latency_us:,.1f}" if each.figures else "",
            f"{each.latency_us / tuning.before_us - 1:+.1%}" if each.figures and tuning.before_us else "",
            "" if each.error is None else number_text(each.error),
            "the best" if each is tuning.best else each.fault or "helps",
        ]
        for each in sorted(tuning.trials, key=lambda each: (bool(each.fault), each.latency_us))
    ]
    if trials:
        print_table(["Tried", ">Simulated µs", ">Change", ">Error", "Result"], trials)
        print()
    if costs := tuning.observations[:MOST_OBSERVATIONS]:
        print_table(
            ["Still costs", ">µs", ""], [[each.kind, f"{each.cost_us:,.1f}", each.text] for each in costs]
        )
        print()
    print(tuning.summary, *tuning.notes, sep="\n")
    if not tuning.is_complete:
        print("The search was cut short. A longer one (--seconds) may find more.")
    if output and not tuning.misses_budget:
        beside = f", with the same {' and '.join(tuning.beside)}" if tuning.beside else ""
        print(f"Wrote {output}. Use it as --config {output}{beside}.")
