"""`compile --dump`: every step as a file."""

from pathlib import Path

from compiler_core.errors import PasslensError
from compiler_core.ir.printer import print_graph
from compiler_core.text_files import atomic_path
from compiler_core.trace import Status

from .compilation import Compilation


def write_dumps(compilation: Compilation, folder: Path) -> list[str]:
    """Writes NN_step.txt and NN_step.onnx. Gives notes on what the folder lacks, or holds besides."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PasslensError(f"cannot make the folder {folder}: {(error.strerror or '').lower()}") from error
    notes, written = [], set()
    for number, step in enumerate(compilation.steps):
        if step.status is Status.SKIPPED:
            continue
        stem = f"{number:02}_{step.name}"
        with atomic_path(folder / f"{stem}.txt") as path:
            path.write_text(print_graph(step.graph), encoding="utf-8")
        written.add(f"{stem}.txt")
        try:
            compilation.export(folder / f"{stem}.onnx", after=step.name)
            written.add(f"{stem}.onnx")
        except PasslensError as error:
            notes.append(f"{stem} is written as text only: {error}")
    return notes[:1] + _older_dumps(folder, written)


def _older_dumps(folder: Path, written: set[str]) -> list[str]:
    """They are the user's to delete, but would pass for steps of this compilation."""
    names = sorted(each.name for each in folder.glob("[0-9][0-9]_*") if each.suffix in (".txt", ".onnx"))
    if not (older := [name for name in names if name not in written]):
        return []
    more = f" and {len(older) - 1} more" if len(older) > 1 else ""
    return [f"{folder} also holds files that are not of this compilation: {older[0]}{more}"]
