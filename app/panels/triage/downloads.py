"""The files that the Triage tab's jobs make. They wait on disk, as a repaired model may be large."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple
from weakref import finalize

from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress
from compiler_core.triage.report import Report

from ...analysis.reduce.reduction import reduce
from ...analysis.repair.repairing import repair
from ...analysis.repair.result import Repair
from ...driver.compilation import Compilation


class Download:
    """A folder to write into, which is removed with this object."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="passlens-"))
        self.file: Path | None = None
        finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def pack(self, name: str) -> None:
        """Sets `file` to the one file that was written, or else to an archive of them all."""
        files = sorted(self.folder.rglob("*"))
        if len(files) <= 1:
            self.file = next(iter(files), None)
            return
        self.file = self.folder / f"{name}.zip"
        with zipfile.ZipFile(self.file, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(self.folder))


class Reduced(NamedTuple):
    download: Download
    before: int  # operators
    after: int
    notes: tuple[str, ...]


class Repaired(NamedTuple):
    download: Download  # without a file if the tolerance was not met
    repair: Repair


def reduced(
    compilation: Compilation, report: Report, random_weights: bool, cancel: CancelToken, progress: Progress
) -> Reduced:
    download = Download()
    done = reduce(compilation, report, download.folder / "reduced", random_weights, progress, cancel)
    download.pack("reduced")
    return Reduced(download, done.before, done.after, done.notes)


def repaired(compilation: Compilation, report: Report, cancel: CancelToken, progress: Progress) -> Repaired:
    download = Download()
    done = repair(compilation, report, download.folder / "repaired.onnx", progress, cancel)
    download.pack("repaired")
    return Repaired(download, done)
