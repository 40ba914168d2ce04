"""Local functions: the body that one call stands for."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, ValueInfoProto

from ..errors import PasslensError
from .wiring import label, nested_graphs


def instantiate(function: FunctionProto, call: NodeProto) -> GraphProto:
    """The function as a graph with the call's attributes, and only the inputs and outputs that it uses."""
    for noun, given, taken in (
        ("input", call.input, function.input),
        ("output", call.output, function.output),
    ):
        if any(given[len(taken) :]):
            raise PasslensError(f"{label(call)} has {len(given)} {noun}s, but its function has {len(taken)}")
    inputs = [name for name, given in zip(function.input, call.input, strict=False) if given]
    outputs = [name for name, given in zip(function.output, call.output, strict=False) if given]
    body = GraphProto(
        name=function.name,
        node=function.node,
        input=[ValueInfoProto(name=name) for name in inputs],
        output=[ValueInfoProto(name=name) for name in outputs],
    )
    attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
    _substitute(body.node, attributes, set(function.input) - set(inputs))
    return body


def _substitute(
    nodes: Iterable[NodeProto], attributes: Mapping[str, AttributeProto], left_out: set[str]
) -> None:
    for node in nodes:
        if left_out:
            node.input[:] = ["" if name in left_out else name for name in node.input]
        for graph in nested_graphs(node):
            _substitute(graph.node, attributes, left_out - {each.name for each in graph.input})
        for attribute in [each for each in node.attribute if each.ref_attr_name]:
            if value := attributes.get(attribute.ref_attr_name):
                name = attribute.name
                attribute.CopyFrom(value)
                attribute.name = name
            else:
                node.attribute.remove(attribute)  # the op's own default applies
