"""Keeps large weights out of the editor's text: `float[64,3,7,7] w = ["kept": "w"]`.

ONNX's parser reads the brackets as the place of external data. Here that place is a table in memory, and
never a file.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto, helper

from compiler_core.ir import CONSTANT, DType, Format, Graph, Weight
from compiler_core.ir.names import Names
from compiler_core.onnx.random_weights import RANDOM, tensors_in
from compiler_core.onnx.tensors import WeightReader
from compiler_core.support.errors import MalformedModelError
from compiler_core.support.text_files import did_you_mean

KEPT = "kept"
MOST_SHOWN = 32  # elements
_PRINTABLE = (DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64, DType.INT8, DType.UINT8, DType.BOOL)


def extract_weights(model: ModelProto, graph: Graph, path: Path | None) -> dict[str, Weight]:
    """Takes them out of `model`. `graph` is its import, whose weights are shared and not copied."""
    reader, names, kept = WeightReader.beside(path), Names(), {}
    imported = {node.tensor_names[0]: node.weight for node in graph if node.op == CONSTANT}
    for sparse in model.graph.sparse_initializer:  # the text has no way to write one
        name = names.take(sparse.values.name)
        kept[name] = reader.read(sparse, name)
        model.graph.initializer.append(_marker(name, kept[name], name))
    model.graph.ClearField("sparse_initializer")
    own = [*model.graph.initializer, *(x.t for node in model.graph.node for x in node.attribute if x.t)]
    outermost = set(map(id, own))
    for name, tensor in tensors_in(model):
        if key_of(tensor) is not None:
            continue
        weight = imported.get(name) if id(tensor) in outermost else None
        if not weight or (weight.desc.dtype.code, weight.desc.shape) != (tensor.data_type, (*tensor.dims,)):
            weight = reader.read(tensor, name)
        if _is_shown(weight):
            tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, weight.load()))
        else:
            key = names.take(name)
            kept[key] = weight
            tensor.CopyFrom(_marker(tensor.name, weight, key))
    for nodes in (model.graph.node, *(each.node for each in model.functions)):
        _drop_tensor_names(nodes)
    return kept


def _drop_tensor_names(nodes: Iterable[NodeProto]) -> None:
    """An attribute's tensor needs no name, and the parser fails on one that is printed in quotes."""
    for attribute in (each for node in nodes for each in node.attribute):
        if attribute.HasField("t"):
            attribute.t.ClearField("name")
        if attribute.HasField("g"):
            _drop_tensor_names(attribute.g.node)


def _is_shown(weight: Weight) -> bool:
    """Whether it is small, and its numbers come back from text as they were."""
    if not 0 < prod(weight.desc.sizes) <= MOST_SHOWN or weight.desc.dtype not in _PRINTABLE:
        return False
    sizes = np.abs(weight.load().astype(np.float64))
    return bool(np.all((sizes == 0) | ((sizes > 1e-37) & (sizes < np.inf))))


def _marker(name: str, weight: Weight, key: str) -> TensorProto:
    tensor = TensorProto(name=name, dims=weight.desc.sizes, data_type=weight.desc.dtype.code)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key=KEPT, value=key)
    return tensor


def key_of(tensor: TensorProto) -> str | None:
    return tensor.external_data[0].value if [x.key for x in tensor.external_data] == [KEPT] else None


class KeptWeights(WeightReader):
    """Reads the weights of text that was typed. It has no folder, and opens no file."""

    def __init__(self, kept: Mapping[str, Weight]) -> None:
        super().__init__(None)
        self._kept = kept

    def read(self, tensor: TensorProto | SparseTensorProto, name: str, format: Format = Format.ND) -> Weight:
        if not isinstance(tensor, TensorProto) or tensor.data_location != TensorProto.EXTERNAL:
            return super().read(tensor, name, format)
        key, instead = key_of(tensor), f'give its numbers, or write ["{RANDOM}": "1"]'
        if key is None:
            raise MalformedModelError(
                f"the weight {name} cannot come from a file in the editor; {instead}", name
            )
        if key not in self._kept:
            hint = did_you_mean(key, self._kept) or f"; {instead}"
            raise MalformedModelError(f"the weight {name} asks for {key!r}, which was not kept{hint}", name)
        weight = self._kept[key]
        if (weight.desc.dtype.code, weight.desc.shape) != (tensor.data_type, tuple(tensor.dims)):
            raise MalformedModelError(
                f"the weight {name} is kept as {weight.desc}. For another type, {instead}", name
            )
        format = format if weight.desc.rank == 4 else Format.ND
        return weight if weight.desc.format is format else weight.lowered(replace(weight.desc, format=format))
