"""`passlens capture`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

# All that follows the script is the script's, even if it looks like an option of ours.
SETTINGS = {"allow_interspersed_args": False}


def capture(
    script: Annotated[str, typer.Argument(metavar="SCRIPT.py", help="A script that calls torch.compile.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's.")] = None,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The interpreter that has torch.")
    ] = None,
    max_mb: Annotated[
        int, typer.Option(metavar="N", min=0, help="Keep at most so many MB of inputs and weights.")
    ] = 1000,
) -> None:
    """Run a PyTorch script unchanged, and record what torch.compile does in it."""
    from compiler_core.adapters.pytorch import capturing
    from compiler_core.adapters.workers.process import Interpreter

    status = capturing.capture(script, arguments or (), output, Interpreter.at(python), max_mb * 10**6)
    print("\n".join(f"passlens: {line}" for line in _summary(output)), file=sys.stderr)
    raise typer.Exit(status)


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
