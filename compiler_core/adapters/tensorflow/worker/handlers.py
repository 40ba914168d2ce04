"""What tf2onnx needs for the models of Keras 3. Importing this file registers the two forms of GELU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from tf2onnx import utils
from tf2onnx.handler import tf_op


@tf_op("Erfc")
class Erfc:
    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        _become(graph, node, "Sub", 1, _add(graph, node, "Erf", node.input[0]))


@tf_op("TFL_GELU")
class Gelu:
    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        def op(name: str, *inputs: str | float) -> str:
            return _add(graph, node, name, *inputs)

        x = node.input[0]
        if node.get_attr_value("approximate", 0):
            cubic = op("Add", x, op("Mul", op("Pow", x, 3), 0.044715))
            curve = op("Tanh", op("Mul", cubic, math.sqrt(2 / math.pi)))
        else:
            curve = op("Erf", op("Div", x, math.sqrt(2)))
        _become(graph, node, "Mul", op("Mul", x, op("Add", curve, 1)), 0.5)


def trim_identities(graph: Any) -> None:
    """tf2onnx turns some ops into an Identity with all their inputs, and leaves those to its optimiser."""
    for node in graph.get_nodes():
        if node.type == "Identity":
            graph.replace_inputs(node, node.input[:1])
        for body in (node.get_body_graphs() or {}).values():
            trim_identities(body)


def _add(graph: Any, node: Any, op: str, *inputs: str | float) -> str:
    """An op that is a part of `node`. It gives the name of its result."""
    added = graph.make_node(op, _tensors(graph, node, inputs), name=utils.make_name(node.name))
    return str(added.output[0])


def _become(graph: Any, node: Any, op: str, *inputs: str | float) -> None:
    """The last part is the node itself, whose name and readers so stay."""
    graph.replace_inputs(node, _tensors(graph, node, inputs))
    node.type = op
    node.attr.clear()


def _tensors(graph: Any, node: Any, inputs: tuple[str | float, ...]) -> list[str]:
    dtype = utils.map_onnx_to_numpy_type(graph.get_dtype(node.output[0]))
    return [
        x
        if isinstance(x, str)
        else graph.make_const(utils.make_name(node.name), np.array(x, dtype)).output[0]
        for x in inputs
    ]
