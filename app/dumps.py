"""`compile --dump`: every step as a file."""

from pathlib import Path

from compiler_core.errors import PasslensError
from compiler_core.ir.printer import print_graph
from compiler_core.text_files import atomic_path
from compiler_core.trace import Status

from .compilation import Compilation


def write_dumps(compilation: Compilation, folder: Path) -> list[str]:
    """Writes NN_step.txt and NN_step.onnx. Gives a note on the first step that has no ONNX form."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PasslensError(f"cannot make the folder {folder}: {(error.strerror or '').lower()}") from error
    notes = []
    for number, step in enumerate(compilation.steps):
        if step.status is Status.SKIPPED:
            continue
        stem = f"{number:02}_{step.name}"
        with atomic_path(folder / f"{stem}.txt") as path:
            path.write_text(print_graph(step.graph), encoding="utf-8")
        try:
            compilation.export(folder / f"{stem}.onnx", after=step.name)
        except PasslensError as error:
            notes.append(f"{stem} is written as text only: {error}")
    return notes[:1]
