"""Files that arrive from the browser: models with their external weights, and option files."""

import os
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from werkzeug.datastructures import FileStorage

from compiler_core.onnx import external_files
from compiler_core.support.errors import AmbiguousValuesError, PasslensError

from ..drawing.labels import shorten
from ..loading.model_source import MODEL_SUFFIXES, Source
from ..loading.other_frameworks import CAFFE_SUFFIXES
from ..loading.pairs import by_name, in_order
from ..loading.sources import in_natural_order, load_source, reader_of

LARGEST_OPTION_FILE = 4 << 20
DISK_PER_MEMORY = 8  # external weights stay on the disk, where there is more room
_PREFIX = "passlens-upload-"


class OptionFile(os.PathLike[str]):
    """An uploaded file, which lasts as long as some compilation's settings name it."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        with upload_folder() as folder:
            self._path = save(FileStorage(stream, name), folder)
            if self._path.stat().st_size > LARGEST_OPTION_FILE:
                most = f"{LARGEST_OPTION_FILE >> 20} MiB"
                raise PasslensError(f"{name} is too large for a file of options: the page takes {most}")
        delete_with(self, folder)

    def __fspath__(self) -> str:
        return str(self._path)


class UploadedModel(NamedTuple):
    source: Source
    size: int  # an estimate of the memory that it takes
    unused: list[int]  # the places in the upload of the files that are neither a model nor its weights


@contextmanager
def upload_folder() -> Iterator[Path]:
    """It is deleted if the block fails. Otherwise it needs a `delete_with`."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def delete_with(owner: object, folder: Path) -> None:
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)


def save(file: FileStorage, folder: Path) -> Path:
    """Under the user's own name, in `folder`/1; or in `folder`/2 if that name is taken, and so on."""
    parts = re.split(r"[/\\]", (file.filename or "").replace(":", "_"))
    name = Path(*(each for each in parts if each.strip(". ")))
    if not name.parts:
        raise PasslensError("A file without a name cannot be stored.")
    try:
        path = next(each for number in count(1) if not (each := folder / str(number) / name).exists())
        path.parent.mkdir(parents=True, exist_ok=True)
        file.save(path, buffer_size=1 << 20)
    except (OSError, ValueError) as error:
        raise PasslensError(f"{name} cannot be stored: {getattr(error, 'strerror', error)}") from None
    return path


def without_folders(message: str) -> str:
    """Where the server keeps an upload means nothing to the user."""
    folder = re.escape(str(Path(tempfile.gettempdir()) / _PREFIX)) + r"\w+[/\\][0-9]+"
    return re.sub(folder, "the upload", re.sub(folder + r"[/\\]", "", message))


@contextmanager
def naming_files(*names: str) -> Iterator[None]:
    """Names the uploaded files in a message that does not, which would seem to be about the open model."""
    try:
        yield
    except AmbiguousValuesError as error:  # it names them, and its advice is for the command line
        raise PasslensError(error.cause) from None
    except PasslensError as error:
        if any(name in str(error) for name in names):
            raise
        raise PasslensError(f"{shorten(', '.join(names), 80)}: {error}") from None


def read_upload(files: Sequence[FileStorage]) -> UploadedModel:
    """The model, or the steps of another compiler. Its folder goes when it does."""
    with upload_folder() as folder:
        saved = [save(file, folder) for file in files]
        models = _the_models(saved)
        with naming_files(*(path.name for path in models)):
            source = in_order(load_source(by_name(models)))
        graphs = filter(None, [source.graph, *(stage.graph for stage in source.stages)])
        weights = {path.resolve() for graph in graphs for path in external_files(graph)}
        _require_distinct(models, weights, saved, folder)
    delete_with(source, folder)
    size = sum(path.stat().st_size // (1 if path in models else DISK_PER_MEMORY) for path in saved)
    unused = [place for place, path in enumerate(saved) if not (path in models or path.resolve() in weights)]
    return UploadedModel(source, size, unused)


def _the_models(paths: list[Path]) -> list[Path]:
    """Those of the same name stay in the order in which they came."""
    suffixes = (*MODEL_SUFFIXES, *CAFFE_SUFFIXES)
    models = [path for path in paths if path.suffix.lower() in suffixes or reader_of([path])]
    if not models and len(paths) != 1:
        raise PasslensError(
            "Choose .onnx or .onnxtxt files with any files that hold their weights, a Caffe model, an .om, "
            "or GE's or XLA's dumps. A TensorFlow model can hold code, and opens only from the command line."
        )
    return in_natural_order(models or paths)


def _require_distinct(
    models: Sequence[Path], weights: set[Path], saved: Sequence[Path], folder: Path
) -> None:
    """A browser does not tell where a file came from, and a guess could give a model the other's weights."""
    # Chromium calls the second of two dropped files "name (1)".
    names = {
        path: re.sub(r" \([0-9]+\)(?=[^/]*$)", "", "/".join(path.relative_to(folder).parts[1:]))
        for path in saved
    }
    counts = Counter(names.values())
    for path, name in names.items():
        if weights and counts[name] > 1 and (path in models or path.resolve() in weights):
            raise PasslensError(
                f"Several files are called {name}, so it is not clear which weights belong to which model. "
                "Drop the folders that hold the models instead."
            )
