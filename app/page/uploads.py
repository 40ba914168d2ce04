"""Models that arrive from the browser, with the files of their external weights."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from werkzeug.datastructures import FileStorage

from compiler_core.errors import PasslensError
from compiler_core.frontend import read_model

from ..sources import Source

MODEL_SUFFIXES = (".onnx", ".onnxtxt")


def read_upload(files: Sequence[FileStorage]) -> tuple[Source, int]:
    """The model and its size. Its folder holds nothing else, and goes when the model does."""
    folder = Path(tempfile.mkdtemp(prefix="passlens-"))
    try:
        path = _the_model([_save(file, folder) for file in files])
        size = path.stat().st_size
        source = Source.of(read_model(path), path.name, folder)
        path.unlink()
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, PasslensError):
            message = str(error).replace(f"{folder}/", "").replace(str(folder), "the upload")
            raise PasslensError(message) from None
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


def _the_model(paths: list[Path]) -> Path:
    models = paths if len(paths) == 1 else [path for path in paths if path.suffix.lower() in MODEL_SUFFIXES]
    if len(models) != 1:
        raise PasslensError("Choose one .onnx or .onnxtxt file, and with it any files that hold its weights.")
    return models[0]
