"""Reads the tensors in one file: .npz, .npy, .pb, raw bytes or JSON. Nothing is unpickled."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from compiler_core.ir import Array, TensorDesc
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError
from compiler_core.support.file_kinds import HEAD_BYTES, STAND_INS, kind_of
from compiler_core.support.limits import require_room
from compiler_core.support.text_files import read_json

from .npy import PICKLED, PickledError, read_array
from .paths import RAW_SUFFIXES
from .polygraphy import iterations_in, npy_bytes
from .protos import proto_name, read_proto
from .raw import read_raw

HOW_TO_SAVE = "write one with numpy.savez(path, name=array)"


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """One value, before it is known which input or output it is for."""

    read: Callable[[TensorDesc | None], Value]  # raw bytes and protobuf mean nothing without a descriptor
    name: str = ""  # its key, or the name inside a .pb file
    file: Path | None = None  # if it is a whole file, whose name may then say what it is for
    is_in_folder: bool = False  # so the user did not pick it
    is_assigned: bool = False  # the user gave its name, as NAME=FILE

    @staticmethod
    def of(value: Value, name: str = "") -> "StoredTensor":
        return StoredTensor(lambda _: value, name)

    @property
    def label(self) -> str:
        return self.name or (self.file.stem if self.file else "")

    def number(self, side: str) -> int | None:
        """The N of a file called input_N or output_N."""
        stem = self.file.stem.lower() if self.file and not self.is_assigned else ""
        match = re.fullmatch(f"{side}[_-]?([0-9]{{1,9}})", stem)
        return int(match[1]) if match else None

    @property
    def is_proto(self) -> bool:
        return self.file is not None and self.file.suffix.lower() == ".pb"

    @property
    def is_positional(self) -> bool:
        """Whether it comes from a list, or from `numpy.savez(path, array)`."""
        return self.file is None and re.fullmatch("(arr_[0-9]{1,9})?", self.name) is not None

    def __str__(self) -> str:
        return str(self.file) if self.file else repr(self.name) if self.name else "an array"


Sets = list[tuple[str, list[StoredTensor]]]  # each has values for one run, and what to call it in a message


def read_file(path: Path, all_at_once: bool = True) -> Sets:
    """NumPy's files are known by their content, and the others by their suffix.

    `all_at_once` says whether an archive's tensors will be in memory together.
    """
    if not os.path.isfile(path):
        raise PasslensError(f"there is no file {path}")
    suffix = path.suffix.lower()
    with _reading(path), path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        is_archive = head.startswith(b"PK") and zipfile.is_zipfile(file)
        if not is_archive:
            require_room(path.stat().st_size, "it")
    if kind := kind_of(head, *STAND_INS):
        raise PasslensError(f"{path} {kind.in_place_of('the file itself')}")
    if is_archive:
        return [(str(path), _archive(path, all_at_once))]
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return _whole(path, lambda _: _npy(path))
    if suffix == ".pb":
        with _reading(path):
            return _whole(path, partial(read_proto, path), proto_name(path))
    if suffix in RAW_SUFFIXES:
        return _whole(path, partial(read_raw, path))
    if suffix == ".json":
        return _json(path)
    if suffix == ".npy":
        raise PasslensError(f"{path} is not a .npy file; write one with numpy.save(path, array)")
    others = "" if suffix == ".npz" else ", nor a .npy, .pb, .bin or .json file"
    raise PasslensError(f"{path} is not a whole .npz file{others}; {HOW_TO_SAVE}")


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, zlib, NumPy and protobuf each have their own
        cause = error.strerror.lower() if isinstance(error, OSError) and error.strerror else str(error)
        raise PasslensError(f"cannot read {what}: {cause}") from error


def _whole(path: Path, read: Callable[[TensorDesc | None], Value], name: str = "") -> Sets:
    return [(str(path), [StoredTensor(_reading(path)(read), name, path)])]


def _npy(source: Path | bytes) -> Array:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        return read_array(file)


def _archive(path: Path, all_at_once: bool) -> list[StoredTensor]:
    with _reading(path):
        archive = zipfile.ZipFile(path)  # it closes itself when the last of its tensors goes
        members = [x for x in archive.infolist() if x.filename.endswith(".npy")]
        sizes = [each.file_size for each in members]
        require_room(sum(sizes) if all_at_once else max(sizes, default=0), "its arrays")
        if not members and archive.infolist():
            raise PasslensError(f"it is a zip archive with no NumPy array in it; {HOW_TO_SAVE}")
    return [_member(path, archive, x) for x in members if not x.filename.startswith("__MACOSX/")]


def _member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredTensor:
    """It is read only if it is needed. So a pickled one, such as a dict of notes, may do no harm."""
    name = member.filename.removesuffix(".npy")

    def read(_: TensorDesc | None) -> Value:
        with _reading(path), archive.open(member) as file:
            try:
                return read_array(file)
            except PickledError:
                raise PasslensError(f"{name} {PICKLED}") from None

    return StoredTensor(read, name)


def _json(path: Path) -> Sets:
    def read(name: str, encoded: object, _: TensorDesc | None) -> Value:
        with _reading(f"{name} in {path}"):
            return _npy(npy_bytes(encoded)) if isinstance(encoded, Mapping) else encoded

    document = read_json(path)
    with _reading(path):
        iterations = iterations_in(document)
    return [
        (
            f"{path}, {label}" if len(iterations) > 1 else str(path),
            [StoredTensor(partial(read, name, each), name) for name, each in values.items()],
        )
        for label, values in iterations
    ]
