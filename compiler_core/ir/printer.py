"""A graph as text, one line a node: `y: f32 1×8 = Relu(x)`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .dims import format_shape
from .graph import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref
from .weights import Weight

SHOWN_ELEMENTS = 8


def print_graph(graph: Graph, details: bool = True) -> str:
    """With `details`, each line ends with the node's name and where it runs."""
    return "\n".join(_lines(graph, details)) + "\n"


def print_node(graph: Graph, node: Node) -> str:
    """Its line in `print_graph`."""
    return _line(graph, node) + (_details(node) if node.is_operator else "")


def format_attribute(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(format_attribute, value))}]"
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    if isinstance(value, Weight):
        few = value.desc.value is not None and value.desc.elements <= SHOWN_ELEMENTS
        if not few:
            return f"<{value.desc}>"
        array = value.load()
        elements = format_attribute(tuple(array.ravel().tolist()) if array.ndim else array.item())
        return f"{format_shape(array.shape)} {elements}" if array.ndim > 1 else elements
    if isinstance(value, Graph):
        return f"graph of {len(value.operators)} operators"
    return str(value)


def tensor_name(graph: Graph, ref: Ref) -> str:
    return graph[ref.node].tensor_names[ref.output]


def _lines(graph: Graph, details: bool) -> Iterator[str]:
    for node in graph:
        if node.op == CONSTANT:
            continue  # shown where it is used
        yield _line(graph, node) + (_details(node) if details and node.is_operator else "")
        for name, body in node.bodies.items():
            yield f"  {name}:"
            yield from (f"    {line}" for line in _lines(body, details))


def _line(graph: Graph, node: Node) -> str:
    arguments = [_argument(graph, ref) for ref in node.inputs]
    if node.op == OUTPUT:
        return f"output {node.attrs['name']} = {arguments[0]}"
    descs = node.outputs or ["not inferred"] * len(node.tensor_names)
    results = ", ".join(
        f"{name}: {desc}" if name else "_" for name, desc in zip(node.tensor_names, descs, strict=True)
    )
    if node.op == INPUT:
        return f"input {results}"
    attrs = sorted(node.attrs.items())
    arguments += [f"{key}={format_attribute(value)}" for key, value in attrs if not isinstance(value, Graph)]
    return f"{results} = {node.op}({', '.join(arguments)})"


def _argument(graph: Graph, ref: Ref | None) -> str:
    if ref is None:
        return "_"
    producer = graph[ref.node]
    return format_attribute(producer.weight) if producer.op == CONSTANT else tensor_name(graph, ref)


def _details(node: Node) -> str:
    place = f" on {node.placement.unit}" if node.placement else ""
    return f"  # {node.name}{place}"
