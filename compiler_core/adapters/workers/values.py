"""Our values as a worker takes and gives them. It has no ml_dtypes, so those tensors go as raw bytes."""

import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from compiler_core.metadef import Value

from .child.value_files import RawTensor, read_index, read_value, write_values


def write_inputs(path: Path, inputs: Mapping[str, Value]) -> None:
    write_values(path, ((name, _for_worker(value)) for name, value in inputs.items()))


def _for_worker(value: Value) -> Any:
    if isinstance(value, list | tuple):
        return [_for_worker(each) for each in value]
    if value is None or isinstance(value, dict):
        return value
    array = np.asarray(value)
    if array.dtype.type.__module__ == "numpy":
        return array
    tensor = numpy_helper.from_array(array)
    return RawTensor(tensor.data_type, list(array.shape), tensor.raw_data)


def _from_worker(value: Any) -> Value:
    if isinstance(value, list):
        return [_from_worker(each) for each in value]
    if not isinstance(value, RawTensor):
        return value
    return numpy_helper.to_array(
        TensorProto(data_type=value.element_type, dims=value.shape, raw_data=value.data)
    )


class StoredValues(Mapping[str, Value]):
    """Reads each value from a worker's file when it is asked for, and removes the file at its own end."""

    def __init__(self, path: Path, owner: object) -> None:
        """`owner` keeps the file's folder in being."""
        self._path, self._owner, self._index = path, owner, read_index(path)
        weakref.finalize(self, path.unlink, missing_ok=True)

    def __getitem__(self, name: str) -> Value:
        return _from_worker(read_value(self._path, self._index[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)
