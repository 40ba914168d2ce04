"""`passlens run --arena --no-assertions`."""

import sys
from pathlib import Path

import typer

from ..compilation import Compilation
from ..damage import measure
from ..inputs import write_outputs
from . import printing

MOST_FAULTS = 20


def run_without_assertions(compilation: Compilation, after: str | None, path: Path) -> None:
    """Spoiled outputs are written too, as they are what was asked for. A fault is still a finding."""
    damage = measure(compilation, after=after)
    if not damage.stopped:
        write_outputs(path, damage.outputs)
        printing.print_outputs(damage.outputs, path)
    if not damage.faults:
        return
    for fault in damage.faults[:MOST_FAULTS]:
        print(f"ignored  {fault}", file=sys.stderr)
    if (more := len(damage.faults) - MOST_FAULTS) > 0:
        print(f"ignored  {more:,} more", file=sys.stderr)
    print(f"damage   {damage.summary}", file=sys.stderr)
    raise typer.Exit(1)
