"""What follows a triage: the ranking and the repair. Neither may lose the verdict by failing."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compiler_core.support.errors import PasslensError
from compiler_core.support.source_lines import describe_exception
from compiler_core.support.text_files import require_replaceable, writing
from compiler_core.triage.findings import OF_PRECISION
from compiler_core.triage.report import Kind, Report

from ..loading.overwriting import require_unread
from .repair.repairing import repair
from .repair.result import Repair

if TYPE_CHECKING:
    from ..driver.compilation import Compilation


@dataclass(frozen=True)
class TriageReport(Report):
    """What `Compilation.triage` gives."""

    repair: Repair | None = None  # None if none was asked for, or if it failed
    error: str = ""  # why it failed

    def to_json(self) -> dict[str, Any]:
        repaired = {"repair": self.repair.to_json()} if self.repair else {}
        return super().to_json() | repaired | ({"error": self.error} if self.error else {})


@contextmanager
def keeping_the_verdict(failures: list[str]) -> Iterator[None]:
    """If what follows a triage fails, the verdict is still worth having."""
    try:
        yield
    except PasslensError as error:
        failures.append(str(error))
    except Exception as error:
        failures.append(f"internal error after the verdict: {describe_exception(error)}")


def without_ranking(report: Report) -> Report:
    return replace(report, rank=lambda: None)


def ranked(report: Report) -> Report:
    """Measures the lazy ranking now. Nobody has asked for it by name, so a failure is only a note."""
    failures: list[str] = []
    with keeping_the_verdict(failures):
        _ = report.ranking
        return report
    return replace(without_ranking(report), notes=(*report.notes, f"there is no ranking: {failures[0]}"))


def with_repair(compilation: Compilation, report: Report, path: Path | None) -> TriageReport:
    failures: list[str] = []
    if path is not None:
        report = ranked(report)
        with keeping_the_verdict(failures):
            return TriageReport(**vars(report), repair=repair(compilation, report, path))
        warnings.warn(f"nothing was repaired: {failures[0]}", stacklevel=3)
    return TriageReport(**vars(report), error="".join(failures))


def check_repair_path(path: Path, read: Iterable[Path] = ()) -> None:
    """A repair takes minutes, which a path that cannot be written must not waste."""
    require_unread(path, read)
    with writing(path):
        if path.is_dir():
            raise PasslensError(f"cannot write {path}: name a file, not a folder")
        require_replaceable(path)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def is_repairable(compilation: Compilation, report: Report) -> bool:
    """Whether the fault is of a kind that restoring nodes of the source can undo."""
    if not report.culprit or compilation.source.is_opaque or compilation.settings.tensors is not None:
        return False
    if compilation.is_external:
        return report.culprit.kind not in (Kind.CRASH, Kind.UNEXPECTED_OUTPUT)
    return report.culprit.kind in (*OF_PRECISION, Kind.WRONG_REWRITE)
