"""The files in which an Ascend chip dumps the tensors of each kernel that it runs.

    <type>.<name>.<task>[.<stream>].<timestamp>:   length │ DumpData │ inputs │ outputs │ buffers │ workspaces

No such file is public, so this follows the published format. Only the headers are read at first, and each is
checked against its file's size.
"""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np

from compiler_core.ir import Array, DType, Format
from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import MOST_AXES, MOST_ELEMENTS
from compiler_core.support.text_files import read_text

from ..protobuf.binary import BYTES, INTEGER, BinaryMessage, Schema
from ..recorded_kernels import UnreadableTensorError
from .enums import format_name
from .file_spans import FileSpan
from .files import entries_of
from .layouts import unpacked
from .tensors import dtype_named, format_named

LARGEST_HEADER = 16 << 20
DEEPEST = 8  # folders; the chip's own nest five deep: time, device, model name, model id, run
MAPPING = "mapping.csv"  # the real names of the files whose own would have been too long
OVERFLOW_REPORT = "opdebug"  # the type in the name of the file that comes with a kernel that has overflowed
_FILE = re.compile(r"([^.]+)\.(.+?)\.([0-9]{1,10})(?:\.([0-9]{1,10}))?\.([0-9]{11,20})(?:\.[0-9]{1,10}){0,4}")

_TENSOR = {"data_type": (1, INTEGER), "format": (2, INTEGER), "shape": (3, "shape")}
_SCHEMA = Schema(
    {
        "header": {
            "output": (3, "output"),
            "input": (4, "input"),
            "buffer": (5, "space"),
            "op_name": (6, BYTES),
            "space": (8, "space"),
        },
        "output": {
            **_TENSOR,
            "original_op": (4, "origin"),
            "size": (6, INTEGER),
            "original_shape": (7, "shape"),
            "sub_format": (8, INTEGER),
        },
        "input": {
            **_TENSOR,
            "size": (5, INTEGER),
            "original_shape": (6, "shape"),
            "sub_format": (7, INTEGER),
        },
        "origin": {"name": (1, BYTES), "output_index": (2, INTEGER), "format": (4, INTEGER)},
        "shape": {"dim": (1, INTEGER)},
        "space": {"size": (3, INTEGER)},
    }
)


@dataclass(frozen=True)
class DumpedTensor:
    data: FileSpan
    dtype: DType
    format: Format
    shape: tuple[int, ...]
    groups: int
    source_shape: tuple[int, ...] | None
    source_order: str  # its axes in the source, such as NCHW; empty if the dump does not say
    origin: tuple[str, int] | None  # a node of the source, and which of its outputs

    @property
    def is_readable(self) -> bool:
        """Text, and types of fewer than 8 bits, are not."""
        return self.dtype.numpy.kind != "O" and self.dtype.numpy.itemsize * 8 == self.dtype.bits

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.bits // 8

    def read(self, shape: Sequence[int] | None = None) -> Array:
        if not self.is_readable or (self.nbytes and not self.data.size):
            raise UnreadableTensorError(f"passlens cannot read its {self.dtype} bytes")
        data = self.data.part(0, self.nbytes, "a tensor").read()  # padding may follow
        stored = np.frombuffer(data, self.dtype.numpy).reshape(self.shape)
        shape = self.source_shape or (None if shape is None else tuple(shape))
        return unpacked(stored, self.format, shape, self.source_order, self.groups)


@dataclass(frozen=True)
class KernelDump:
    name: str
    is_spelled_out: bool  # else the name is its file's, in which `/` and `.` have become `_`
    type: str
    task: tuple[int, int]  # and its stream
    time: int
    inputs: tuple[DumpedTensor, ...]
    outputs: tuple[DumpedTensor, ...]
    has_overflowed: bool = False


def as_in_file_name(name: str) -> str:
    return re.sub(r"[/.\\ ]", "_", name)


def is_tensor_dump(path: Path) -> bool:
    """Whether it is a dump, or a folder that has some at any depth."""
    if os.path.isdir(path):
        return next(_runs_in(path), None) is not None
    return bool(_FILE.fullmatch(path.name)) or (path.name.isdigit() and os.path.isfile(path.parent / MAPPING))


def read_tensor_dumps(paths: Sequence[Path]) -> list[KernelDump]:
    """In the order in which they ran. Of several files for one kernel the last counts."""
    files = {file: name for path in paths for file, name in _files_of(path).items()}
    dumps = sorted((_read(*each) for each in files.items()), key=lambda dump: (dump.time, dump.task))
    reports = [dump for dump in dumps if dump.type.lower() == OVERFLOW_REPORT]
    flagged = {x.task for x in reports if any(each.data.read().strip(b"\0") for each in x.outputs)}
    kernels = {(dump.type, dump.name): dump for dump in dumps if dump.type.lower() != OVERFLOW_REPORT}
    if not kernels:
        raise PasslensError(f"{paths[0]} holds reports of overflows, but not the dumps of their kernels")
    ordered = sorted(kernels.values(), key=lambda dump: (dump.time, dump.task))
    return [replace(dump, has_overflowed=dump.task in flagged) for dump in ordered]


def _files_of(path: Path) -> dict[Path, str]:
    """With the name that each stands for."""
    if not os.path.isdir(path):
        return {path: _mapping(path.parent).get(path.name, path.name) if path.name.isdigit() else path.name}
    first, *others = _runs_in(path)
    if others:
        listed = ", ".join(str(each.relative_to(path)) for each in [first, *others][:8])
        raise PasslensError(
            f"{path} holds the dumps of {len(others) + 1} runs ({listed}); name the one for these inputs"
        )
    files, renamed = [each for each in entries_of(first) if not each.is_dir()], _mapping(first)
    for file in (each for each in files if each.name.isdigit() and each.name not in renamed):
        raise PasslensError(f"{first / MAPPING} is missing, or does not say which kernel {file.name} is of")
    names = {file: renamed.get(file.name, file.name) for file in files}
    return {file: name for file, name in names.items() if file.name in renamed or _FILE.fullmatch(name)}


def _runs_in(folder: Path, depth: int = 0) -> Iterator[Path]:
    entries = entries_of(folder) if os.access(folder, os.R_OK) else []
    names = [each.name for each in entries if not os.path.isdir(each)]
    if any(map(_FILE.fullmatch, names)) or (MAPPING in names and any(map(str.isdigit, names))):
        yield folder
    for inner in entries if depth < DEEPEST else ():
        if os.path.isdir(inner) and not inner.is_symlink() and not inner.name.startswith((".", "__MACOSX")):
            yield from _runs_in(inner, depth + 1)


def _mapping(folder: Path) -> dict[str, str]:
    if not os.path.isfile(path := folder / MAPPING):
        return {}
    lines = (line.replace(";", ",").replace("\t", ",") for line in read_text(path).splitlines())
    try:
        rows = [list(filter(None, map(str.strip, row))) for row in csv.reader(lines, skipinitialspace=True)]
    except csv.Error as error:
        raise PasslensError(f"{path}: {error}") from error
    return {row[0]: row[1] for row in rows if len(row) > 1 and row[0].isdigit()}


def _read(path: Path, file_name: str) -> KernelDump:
    if not (parts := _FILE.fullmatch(file_name)):
        raise PasslensError(f"{path} stands for {file_name!r}, which is not <type>.<name>.<task>.<timestamp>")
    file = FileSpan.whole(path)
    length = int.from_bytes(file.part(0, 8, "the length of its header").read(), "little")
    span = file.part(8, length, "its header")
    if not 0 < length <= LARGEST_HEADER:
        raise PasslensError(f"{path} is not a tensor dump: it claims a header of {length:,} bytes")
    header = BinaryMessage(_SCHEMA, "header", span.read(), str(path))
    rest, found = file.after(8 + length), dict[str, list[DumpedTensor]](input=[], output=[])
    for side in ("input", "output", "buffer", "space"):
        for index, each in enumerate(header.messages(side)):
            data = rest.part(0, each.integer("size"), f"its {side} {index}")
            rest = rest.after(data.size)
            if side in found:
                found[side].append(_tensor(each, data, f"its {side} {index}"))
    name, task = header.text("op_name"), (int(parts[3]), int(parts[4] or 0))
    tensors = tuple(found["input"]), tuple(found["output"])
    return KernelDump(name or parts[2], bool(name), parts[1], task, int(parts[5]), *tensors)


def _tensor(source: BinaryMessage, data: FileSpan, what: str) -> DumpedTensor:
    shape, source_shape = (
        tuple(source.message(name).integers("dim")) for name in ("shape", "original_shape")
    )
    if not _is_shape(shape):
        raise source.error(f"it is corrupted: {what} has the shape {list(shape[:8])}")
    origin = source.message("original_op") if "original_op" in source.fields else None
    name = origin.text("name") if origin else ""
    tensor = DumpedTensor(
        data,
        dtype_named(source.word("data_type", "0")),
        format_named(format_name(source.integer("format"))),
        shape,
        source.integer("sub_format"),
        source_shape if source_shape and _is_shape(source_shape) else None,  # a dynamic one may have −1
        format_name(origin.integer("format")) if origin and name else "",
        (name, origin.integer("output_index")) if origin and name else None,
    )
    if tensor.is_readable and 0 < data.size < tensor.nbytes:
        raise source.error(
            f"it is corrupted: {what}, {tensor.dtype} of the shape {list(shape)}, needs {tensor.nbytes:,} "
            f"bytes but has {data.size:,}"
        )
    return tensor


def _is_shape(sizes: Sequence[int]) -> bool:
    is_small = len(sizes) < MOST_AXES - 2 and prod(size or 1 for size in sizes) <= MOST_ELEMENTS
    return is_small and min(sizes, default=0) >= 0
