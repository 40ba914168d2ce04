"""`compile --dump`: every step as a file."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from compiler_core.ir.printer import print_graph
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import PARTIAL, writing
from compiler_core.trace import Status

from ..loading.overwriting import is_same_file
from .compilation import Compilation

SUFFIXES = (".txt", ".onnx", ".onnx.data")


def write_dumps(compilation: Compilation, folder: Path) -> list[str]:
    """Writes NN_step.txt and NN_step.onnx in place of an earlier dump. Gives notes on what is not so."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PasslensError(f"cannot make the folder {folder}: {(error.strerror or '').lower()}") from error
    earlier, read = _earlier_dump(folder), compilation.files
    for path in (path for path in earlier if any(is_same_file(path, each) for each in read)):
        raise PasslensError(
            f"a new dump in {folder} would destroy {path}, which is read; name another folder"
        )
    with writing(folder), TemporaryDirectory(prefix=PARTIAL, dir=folder) as draft:
        notes = _write_steps(compilation, Path(draft))
        new = {each: folder / each.name for each in Path(draft).iterdir()}
        for path in (path for path in new.values() if path.exists() and path not in earlier):
            raise PasslensError(f"{path} is no step of an earlier dump; move it, or name another folder")
        for path in earlier:
            path.unlink()
        for each, path in new.items():
            each.replace(path)
    return notes[:1] + _unrelated_models(folder, set(new.values()))


def _write_steps(compilation: Compilation, folder: Path) -> list[str]:
    notes = []
    for number, step in enumerate(compilation.steps):
        if step.status is Status.SKIPPED:
            continue
        stem = f"{number:02}_{step.name}"
        (folder / f"{stem}.txt").write_text(print_graph(step.graph), encoding="utf-8")
        try:
            compilation.export(folder / f"{stem}.onnx", after=step.name)
        except PasslensError as error:
            if isinstance(error.__cause__, OSError):  # a full disk is no limit of ONNX's
                raise error.__cause__ from None
            notes.append(f"{stem} is written as text only: {error}")
    return notes


def _earlier_dump(folder: Path) -> list[Path]:
    """A step is known by its text, so that the user's own 01_notes.txt or 01_model.onnx is left alone."""
    texts = (each for each in folder.glob("[0-9][0-9]*_*.txt") if each.is_file())
    steps = (each for each in texts if re.search(rb"(?m)^output .* = .+\r?\n\Z", each.read_bytes()))
    return [path for each in steps for suffix in SUFFIXES if (path := each.with_suffix(suffix)).is_file()]


def _unrelated_models(folder: Path, written: set[Path]) -> list[str]:
    """They are the user's to delete, but would pass for steps of this compilation."""
    names = sorted(each.name for each in folder.glob("[0-9][0-9]_*.onnx") if each not in written)
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return [f"{folder} also holds models that are not of this compilation: {names[0]}{more}"] if names else []
