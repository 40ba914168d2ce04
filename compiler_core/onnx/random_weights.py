"""Weights that ONNX text asks for without listing their numbers: `float[64,3,3,3] w = ["random": "1"]`.

ONNX's parser reads the brackets as the place of external data, so the text stays ONNX text.
"""

from collections.abc import Iterator
from math import prod

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from ..ir import DType
from ..ir.dtypes import FLOATS
from ..support.errors import MalformedModelError

RANDOM = "random"
MOST_ELEMENTS = 1 << 24  # in one text


def tensors_in(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Every dense tensor that a model holds, with the name that nodes read it by."""
    yield from _in_graph(model.graph)
    for function in model.functions:
        for attribute in function.attribute_proto:
            yield from _in_attribute(attribute, attribute.name)
        for node in function.node:
            yield from _in_node(node)


def _in_graph(graph: GraphProto) -> Iterator[tuple[str, TensorProto]]:
    yield from ((each.name, each) for each in graph.initializer)
    for node in graph.node:
        yield from _in_node(node)


def _in_node(node: NodeProto) -> Iterator[tuple[str, TensorProto]]:
    for attribute in node.attribute:
        yield from _in_attribute(attribute, next(iter(node.output), node.name))


def _in_attribute(attribute: AttributeProto, name: str) -> Iterator[tuple[str, TensorProto]]:
    if attribute.HasField("t"):
        yield name, attribute.t
    yield from ((name, each) for each in attribute.tensors)
    if attribute.HasField("g"):
        yield from _in_graph(attribute.g)


def fill_random_weights(model: ModelProto) -> ModelProto:
    """Fills them in, in place. Each row has a length of about 1, so that values keep their size."""
    elements = 0
    for name, tensor in tensors_in(model):
        if [entry.key for entry in tensor.external_data] != [RANDOM]:
            continue
        seed, shape = tensor.external_data[0].value, tuple(tensor.dims)
        dtype = next((each for each in FLOATS if each.code == tensor.data_type), None)
        if dtype is None or not (seed.isascii() and seed.isdigit()) or min(shape, default=0) < 0:
            raise MalformedModelError(
                f'the weight {name} must be of floats, with a seed as in ["{RANDOM}": "1"]', name
            )
        elements += prod(max(size, 1) for size in shape)
        if elements > MOST_ELEMENTS:
            raise MalformedModelError(
                f"the weight {name} is too large: a text may draw {MOST_ELEMENTS:,} numbers", name
            )
        tensor.CopyFrom(_random_tensor(tensor.name, dtype, shape, int(seed[:18])))
    return model


def _random_tensor(name: str, dtype: DType, shape: tuple[int, ...], seed: int) -> TensorProto:
    rng = np.random.default_rng(seed)
    if len(shape) < 2:  # positive, so that it serves as a scale or a variance too
        values = rng.uniform(0.5, 1.5, shape)
    else:
        values = rng.standard_normal(shape, np.float32) / np.sqrt(prod(shape[1:]) or 1)
    return numpy_helper.from_array(np.asarray(values).astype(dtype.numpy), name)
