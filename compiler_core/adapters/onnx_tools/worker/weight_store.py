"""Keeps each large weight of a tool's steps once, in one file, so that a step's own file is small.

A model is *hollow* if each large weight's bytes have been replaced by a key for them. It has the shapes and
types of the whole model, and two weights are still equal only if they were before.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from onnx import ModelProto, TensorProto

LARGE = 1 << 14  # bytes
ALIGNMENT = 64  # bytes; a weight that is mapped from the file must start where its elements could


class WeightStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._places: dict[bytes, dict[str, object]] = {}  # ONNX's entries of external data, by key
        self._hollowed: dict[int, tuple[bytes, object]] = {}  # by id, with the object, which must keep that

    def __len__(self) -> int:
        return len(self._places)

    def hollow(self, model: ModelProto) -> bytes:
        """Serialised. The model is left as it is."""
        copy = ModelProto()
        copy.CopyFrom(model)
        for tensor in _tensors(copy):
            if len(data := tensor.raw_data) >= LARGE:
                tensor.raw_data = self._key_of(data)
        return bytes(copy.SerializeToString())

    def hollow_tensor(self, values: object, write: Callable[[], TensorProto]) -> TensorProto:
        """`values` is a tool's own object for them. If they are large, they are written only once."""
        if id(values) not in self._hollowed:
            whole = write()
            if len(data := whole.raw_data) < LARGE:
                return whole
            tensor = TensorProto()
            tensor.CopyFrom(whole)  # which may be the tool's own
            tensor.raw_data = self._key_of(data)
            self._hollowed[id(values)] = tensor.SerializeToString(), values
        hollow: TensorProto = TensorProto.FromString(self._hollowed[id(values)][0])
        return hollow

    def forget_tensors(self) -> None:
        self._hollowed.clear()

    def _key_of(self, data: bytes) -> bytes:
        key = hashlib.sha256(data).digest()
        if key not in self._places:
            with self._path.open("ab") as file:
                file.write(bytes(-file.tell() % ALIGNMENT))
                self._places[key] = {"location": self._path.name, "offset": file.tell(), "length": len(data)}
                file.write(data)
        return key

    def save(self, hollow: bytes, path: Path) -> None:
        """Beside the store, whose weights are its external data."""
        model = ModelProto.FromString(hollow)
        for tensor in _tensors(model):
            if place := self._places.get(tensor.raw_data):
                tensor.ClearField("raw_data")
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
        path.write_bytes(model.SerializeToString())


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    yield from model.graph.initializer
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in nodes:  # which grows by those of nested graphs
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors, *attribute.g.initializer)
            nodes += attribute.g.node
