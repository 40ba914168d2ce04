"""`passlens capture`."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from click.exceptions import Exit

from .options import PATH


# All that follows the script is the script's, even if it looks like an option of ours.
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", metavar="SCRIPT.py", help="A script that calls torch.compile.")
@click.argument("arguments", nargs=-1, metavar="[ARGS]...", help="The script's.")
@click.option("--output", "-o", type=PATH, required=True, metavar="FOLDER", help="A new or empty folder.")
@click.option("--python", metavar="PATH", help="The interpreter that has torch.")
@click.option(
    "--max-mb",
    type=click.IntRange(0),
    default=1000,
    metavar="N",
    help="Keep at most so many MB of inputs and weights.",
)
def capture(script: str, arguments: Sequence[str], output: Path, python: str | None, max_mb: int) -> None:
    """Run a PyTorch script unchanged, and record what torch.compile does in it."""
    from compiler_core.adapters.pytorch import capturing
    from compiler_core.adapters.workers.process import Interpreter

    status = capturing.capture(script, arguments, output, Interpreter.at(python), max_mb * 10**6)
    print("\n".join(f"passlens: {line}" for line in _summary(output)), file=sys.stderr)
    raise Exit(status)


def _summary(folder: Path) -> list[str]:
    from compiler_core.adapters.pytorch.recording import Recording
    from compiler_core.adapters.pytorch.worker import RECORDING_FILE
    from compiler_core.support.errors import PasslensError

    if not os.path.isfile(folder / RECORDING_FILE):
        return [
            "nothing was recorded: Inductor compiled nothing in the script's own process, or it was killed"
        ]
    try:
        recording = Recording.read(folder / RECORDING_FILE)
    except PasslensError as error:
        return [str(error)]
    graphs = f"{len(recording.breaks)} graph{'s' * (len(recording.breaks) > 1)}"
    return [f"recorded {graphs}; open with `passlens {shlex.quote(str(folder))}`", *recording.left_out]
