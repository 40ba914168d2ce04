"""Files that carry values to and from a worker. Reading one runs no code, as reading a pickle would.

A file holds the bytes of all tensors, then an index in JSON, and then the offset of that index.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

OFFSET_BYTES = 8


class RawTensor(NamedTuple):
    """A tensor of a type that NumPy lacks, such as bfloat16 or int4, as ONNX stores it."""

    element_type: int
    shape: list[int]
    data: bytes


def write_values(path: Path, values: Iterable[tuple[str, Any]]) -> None:
    with path.open("wb") as file:
        index = {name: _write(value, file) for name, value in values}
        offset = file.tell()
        file.write(json.dumps(index).encode() + offset.to_bytes(OFFSET_BYTES, "little"))


def read_index(path: Path) -> dict[str, Any]:
    """For each name, the entry that `read_value` takes."""
    with path.open("rb") as file:
        file.seek(-OFFSET_BYTES, 2)
        file.seek(int.from_bytes(file.read(), "little"))
        return dict(json.loads(file.read()[:-OFFSET_BYTES]))


def read_value(path: Path, entry: Any) -> Any:
    if isinstance(entry, list):
        return [read_value(path, each) for each in entry]
    if not isinstance(entry, dict):
        return entry
    if "map" in entry:
        return {key: read_value(path, each) for key, each in entry["map"]}
    if "strings" in entry:
        return np.array(entry["strings"], object).reshape(entry["shape"])
    data = np.fromfile(path, np.uint8, entry["bytes"], offset=entry["offset"])
    if "element_type" in entry:
        return RawTensor(entry["element_type"], entry["shape"], data.tobytes())
    return data.view(entry["dtype"]).reshape(entry["shape"])


def _write(value: Any, file: IO[bytes]) -> Any:
    """Writes the value's bytes, and gives its entry. None, and a number in a map, stand for themselves."""
    if isinstance(value, RawTensor):
        return {"element_type": value.element_type, "shape": value.shape, **_place(value.data, file)}
    if isinstance(value, list):
        return [_write(each, file) for each in value]
    if isinstance(value, dict):
        return {"map": [[_plain(key), _write(_plain(each), file)] for key, each in value.items()]}
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "OSU":
        return {"strings": [_plain(each) for each in value.flat], "shape": value.shape}
    return {"dtype": value.dtype.str, "shape": value.shape, **_place(np.ravel(value).view(np.uint8), file)}


def _place(data: Any, file: IO[bytes]) -> dict[str, int]:
    return {"offset": file.tell(), "bytes": file.write(data)}


def _plain(scalar: Any) -> Any:
    scalar = scalar.item() if isinstance(scalar, np.generic) else scalar
    return scalar.decode(errors="replace") if isinstance(scalar, bytes) else scalar
