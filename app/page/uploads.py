"""Files that arrive from the browser: models with their external weights, and option files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from werkzeug.datastructures import FileStorage

from compiler_core.errors import PasslensError
from compiler_core.foreign.ge_dumps import is_ge_dump

from ..drawing.labels import shorten
from ..sources import MODEL_SUFFIXES, Source, in_natural_order, load_source

LARGEST_OPTION_FILE, LARGEST_ARRAYS = 4 << 20, 1 << 30  # the second for calibration inputs
DISK_PER_MEMORY = 8  # external weights stay on the disk, where there is more room


class OptionFile(os.PathLike[str]):
    """An uploaded file, which lasts as long as some compilation's settings name it."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        largest = LARGEST_ARRAYS if name.lower().endswith(".npz") else LARGEST_OPTION_FILE
        self.folder = Path(tempfile.mkdtemp(prefix="passlens-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._path = _save(FileStorage(stream, name), self.folder)
        if self._path.stat().st_size > largest:
            self._path.unlink()
            raise PasslensError(
                f"{name} is too large for a file of options: the page takes {largest >> 20:,} MiB"
            )

    def __fspath__(self) -> str:
        return str(self._path)


def without_folder(error: PasslensError, folder: Path) -> PasslensError:
    """Where the server keeps an upload means nothing to the user."""
    return PasslensError(str(error).replace(f"{folder}{os.sep}", "").replace(str(folder), "the upload"))


@contextmanager
def blaming(*names: str) -> Iterator[None]:
    """Names the uploaded files in a message that does not, which would seem to be about the open model."""
    try:
        yield
    except PasslensError as error:
        if any(name in str(error) for name in names):
            raise
        raise PasslensError(f"{shorten(', '.join(names), 80)}: {error}") from None


def read_upload(files: Sequence[FileStorage]) -> tuple[Source, int]:
    """The model, or the steps of another compiler, and its size. Its folder goes when it does."""
    folder = Path(tempfile.mkdtemp(prefix="passlens-"))
    try:
        saved = {_save(file, folder) for file in files}
        paths = _the_models(list(saved))
        size = sum(path.stat().st_size // (1 if path in paths else DISK_PER_MEMORY) for path in saved)
        with blaming(*(path.name for path in paths)):
            source = load_source(paths)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, PasslensError):
            raise without_folder(error, folder) from None
        raise
    weakref.finalize(source, shutil.rmtree, folder, ignore_errors=True)
    return source, size


def _save(file: FileStorage, folder: Path) -> Path:
    name = (file.filename or "").replace("\\", "/").rpartition("/")[2].replace(":", "_")
    try:
        file.save(folder / name, buffer_size=1 << 20)
    except (OSError, ValueError) as error:
        raise PasslensError(
            f"{name or 'The file'} cannot be stored: {getattr(error, 'strerror', error)}"
        ) from None
    return folder / name


def _the_models(paths: list[Path]) -> list[Path]:
    models = [path for path in paths if path.suffix.lower() in MODEL_SUFFIXES or is_ge_dump(path)]
    if not models and len(paths) != 1:
        raise PasslensError(
            "Choose .onnx or .onnxtxt files with any files that hold their weights, or GE dumps."
        )
    return in_natural_order(models or paths)
