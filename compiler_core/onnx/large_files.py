"""Reads a large ONNX file without handing its weights to protobuf, which would double the peak memory.

A protobuf message is a row of fields, and one that holds bytes or another message starts with its length.
So the path model → graph → initializer → raw_data can be followed with no schema. Those bytes are read
straight into arrays, and protobuf parses the little that is left.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto

from ..ir import Array
from ..ir.tensor_desc import SMALL
from ..support.errors import PasslensError

LARGE = 16 * SMALL + 1  # bytes: more than any weight has whose values the importer looks at
READERS = 4  # threads
FIELD_PATH = (
    ModelProto.GRAPH_FIELD_NUMBER,
    GraphProto.INITIALIZER_FIELD_NUMBER,
    TensorProto.RAW_DATA_FIELD_NUMBER,
)
NUMBER, WITH_LENGTH = 0, 2  # protobuf's wire types
FIXED_BYTES = {1: 8, 5: 4}  # those of the other wire types


class Span(NamedTuple):
    offset: int
    length: int


def read_apart(path: Path) -> tuple[ModelProto, dict[str, Span]]:
    """The model, in which each large weight is external, and where their bytes are, by their `location`.

    Raises ValueError, OSError or protobuf's DecodeError for a file that is not as expected.
    """
    with path.open("rb") as file:
        splitter = _Splitter(file)
        model: ModelProto = ModelProto.FromString(splitter.message(path.stat().st_size, FIELD_PATH))
    taken = {}
    for index, span in splitter.spans.items():
        tensor = model.graph.initializer[index]
        is_elsewhere = tensor.data_location == TensorProto.EXTERNAL or tensor.raw_data
        if is_elsewhere or tensor.data_type == TensorProto.STRING:
            continue
        location = f"#{index}"  # as ONNX names external data that is in memory
        tensor.data_location, taken[location] = TensorProto.EXTERNAL, span
        del tensor.external_data[:]
        tensor.external_data.add(key="location", value=location)
        tensor.external_data.add(key="length", value=str(span.length))
    return model, taken


@contextmanager
def reading_meanwhile(path: Path, spans: Mapping[str, Span]) -> Iterator[dict[str, Array]]:
    """Arrays that other threads fill. Their elements may be looked at only once the block has ended."""
    arrays = {location: np.empty(span.length, np.uint8) for location, span in spans.items()}

    def fill(location: str) -> None:
        with path.open("rb") as file:
            file.seek(spans[location].offset)
            if file.readinto(arrays[location].data) != spans[location].length:
                raise PasslensError(f"{path.name} was cut off while it was read")

    with ThreadPoolExecutor(READERS) as pool:  # most of the time is the kernel's, for fresh pages
        filled = pool.map(fill, spans)
        yield arrays
        list(filled)


class _Splitter:
    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self._initializer = -1  # the index of the one that is being read
        self.spans: dict[int, Span] = {}  # by initializer

    def message(self, end: int, fields: Sequence[int]) -> bytes:
        """The fields up to `end`, less the large ones at the end of the path `fields`."""
        kept = []
        while self._file.tell() < end:
            key = self._number()
            if key & 7 == NUMBER:
                kept.append(_encoded(key) + _encoded(self._number()))
            elif key & 7 in FIXED_BYTES:
                kept.append(_encoded(key) + self._file.read(FIXED_BYTES[key & 7]))
            elif key & 7 == WITH_LENGTH:
                content = self._content(end, fields if key >> 3 == fields[0] else ())
                kept += _encoded(key), _encoded(len(content)), content
            else:
                raise ValueError("a field is of no known type")
        if self._file.tell() != end:
            raise ValueError("a field runs past its message")
        return b"".join(kept)

    def _content(self, end: int, fields: Sequence[int]) -> bytes:
        length = self._number()
        if self._file.tell() + length > end:
            raise ValueError("a field runs past its message")
        if fields == FIELD_PATH[1:]:
            self._initializer += 1
        if not fields or (length < LARGE and fields != FIELD_PATH):
            return self._file.read(length)
        if len(fields) > 1:
            return self.message(self._file.tell() + length, fields[1:])
        self.spans[self._initializer] = Span(self._file.tell(), length)
        self._file.seek(length, os.SEEK_CUR)
        return b""

    def _number(self) -> int:
        """Seven bits a byte, the lowest first. The eighth bit says that more follow."""
        number = 0
        for shift in range(0, 70, 7):
            [byte] = self._file.read(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a number does not end")


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encoded(number >> 7)
