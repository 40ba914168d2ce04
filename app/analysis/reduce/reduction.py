"""Cuts a failure down to a minimal graph that fails in the same way, and writes it to a folder."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.report import Kind, Report

from ...driver.compilation import Compilation
from ...loading.settings import PathLike
from .excerpts import EXCERPT, ExcerptReducer
from .files import SCRIPT, command_for, script_for
from .search import PhaseDeadline, Reducer
from .standalone import NOT_SHOWN, write_standalone
from .trials import Trial

SECONDS = 120.0


@dataclass(frozen=True)
class Reduction:
    folder: Path
    files: tuple[Path, ...]
    before: int  # operators
    after: int
    command: str
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """What was done, then the notes, then the command, a line each."""
        head = f"Reduced to {self.after:,} of {self.before:,} operators, in {self.folder}"
        return "\n  ".join([head, *self.notes, self.command])

    def to_json(self) -> dict[str, Any]:
        names = {"folder": str(self.folder), "files": [file.name for file in self.files]}
        return {
            **names,
            "before": self.before,
            "after": self.after,
            "command": self.command,
            "notes": list(self.notes),
        }


def check_folder(folder: PathLike) -> None:
    """Refuses a folder in which something could be overwritten."""
    path = Path(folder)
    with _writing(path):
        if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
            what = "is not empty" if path.is_dir() else "is not a folder"
            raise PasslensError(f"{path} {what}; name a new or empty folder for the reduced case")


def reduce(
    compilation: Compilation,
    report: Report,
    folder: PathLike,
    random_weights: bool = False,
    progress: Progress = no_progress,
    cancel: CancelToken | None = None,
    seconds: float = SECONDS,
) -> Reduction:
    """`report` is the compilation's triage, on its own inputs. If it raises, it leaves nothing behind."""
    culprit, folder = report.culprit, Path(folder).absolute()
    if culprit is None:
        raise PasslensError("there is nothing to reduce, as triage found no culprit")
    if culprit.kind is Kind.UNEXPECTED_OUTPUT:
        raise PasslensError("this cannot be reduced, as nothing says what is expected of the inner tensors")
    if (program := compilation.compiler.whole_program) and not program.can_excerpt:
        raise PasslensError("this cannot be reduced, as a part of its graph cannot be written as a script")
    check_folder(folder)
    if compilation.settings.tensors is not None:
        compilation = compilation.of_original()
    if compilation.compiler.whole_program:
        return _reduce_to_script(compilation, report, folder, random_weights, progress, cancel, seconds)
    with _scratch_folder(folder) as scratch:
        reducer = Reducer(compilation, culprit, report, scratch, progress, PhaseDeadline(seconds, cancel))
        size = reducer.run(random_weights)
        best, home = reducer.best, reducer.option_folder
        assert best is not None
        standalone = _standalone(best, reducer.notes, progress, cancel or CancelToken())
        settings, notes = best.setup.settings, tuple(reducer.notes)
        about = f"{culprit.kind} at {culprit.step}" + (f", by {culprit.rule}" if culprit.rule else "")
        command = partial(command_for, best.files, settings, best.setup.tolerance, home)
        script = scratch / SCRIPT
        script.write_text(script_for(command(Path()), [about, *notes]), "utf-8")
        script.chmod(0o755)
        needed = {home / each.relative_to(home).parts[0] for each in settings.files if home in each.parents}
        files = _moved([*best.files, *sorted(needed), *standalone, script], folder)
    progress(1, "Reduced")
    return Reduction(folder, files, len(reducer.graph.operators), size, command(folder), notes)


def _reduce_to_script(
    compilation: Compilation,
    report: Report,
    folder: Path,
    random_weights: bool,
    progress: Progress,
    cancel: CancelToken | None,
    seconds: float,
) -> Reduction:
    program, source = compilation.compiler.whole_program, compilation.steps[0].graph
    assert program
    context = TriageContext(compilation.registry, 0, cancel or CancelToken(), report.tolerance or 0)
    with _scratch_folder(folder) as scratch:
        reducer = ExcerptReducer(program, source, report, context, scratch, progress)
        files = _moved(reducer.run(random_weights, seconds), folder)
    command = shlex.join(["python", str(folder / EXCERPT)])
    return Reduction(folder, files, len(source.operators), len(reducer.best), command, tuple(reducer.notes))


def _standalone(best: Trial, notes: list[str], progress: Progress, cancel: CancelToken) -> list[Path]:
    """Only for a compiler that is not ours, and that we can run."""
    if best.compilation.compiler.executor is None:
        return []
    progress(0.95, "Trying the script for the tool's makers")
    files = write_standalone(best.compilation, best.report, best.files[0].parent, cancel)
    notes.append(f"{files[-1].name} shows it without passlens, for a bug report." if files else NOT_SHOWN)
    return files


def _moved(files: Sequence[Path], folder: Path) -> tuple[Path, ...]:
    for file in files:
        if os.path.lexists(folder / file.name):
            raise PasslensError(f"{folder / file.name} has appeared meanwhile, and is not overwritten")
    return tuple(file.rename(folder / file.name) for file in files)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PasslensError(f"cannot write to {folder}: {(error.strerror or str(error)).lower()}") from error


@contextmanager
def _scratch_folder(folder: Path) -> Iterator[Path]:
    """Inside the folder, so that finished files can be renamed into place."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
                yield Path(scratch)
    finally:
        with suppress(OSError):  # it holds the result
            for each in made:
                each.rmdir()
