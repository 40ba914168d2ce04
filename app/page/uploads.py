"""Models that arrive from the browser, with the files of their external weights. Several are steps."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from werkzeug.datastructures import FileStorage

from compiler_core.errors import PasslensError
from compiler_core.foreign.ge_dumps import is_ge_dump

from ..sources import MODEL_SUFFIXES, Source, in_natural_order, load_source


def read_upload(files: Sequence[FileStorage]) -> tuple[Source, int]:
    """The model and its size. Its folder holds nothing else, and goes when the model does."""
    folder = Path(tempfile.mkdtemp(prefix="passlens-"))
    try:
        paths = _the_models([_save(file, folder) for file in files])
        size = sum(path.stat().st_size for path in paths)
        source = load_source(paths)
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


def _the_models(paths: list[Path]) -> list[Path]:
    models = [path for path in paths if path.suffix.lower() in MODEL_SUFFIXES or is_ge_dump(path)]
    if not models and len(paths) != 1:
        raise PasslensError(
            "Choose .onnx or .onnxtxt files with any files that hold their weights, or GE dumps."
        )
    return in_natural_order(list(set(models or paths)))
