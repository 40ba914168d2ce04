"""Local functions: the body that one call stands for."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, ValueInfoProto

from ..support.errors import MalformedModelError
from ..support.limits import MOST_NESTING
from .opsets import domain_of
from .wiring import label, nested_graphs, walk

Key = tuple[str, str, str]  # a function's domain, name and overload


def count_nodes(graph: GraphProto, functions: Mapping[Key, FunctionProto]) -> int:
    """With each call expanded. Forty functions that each call the next twice stand for 10¹² nodes."""
    sizes: dict[Key, int] = {}

    def size_of(node: NodeProto, depth: int) -> int:
        key = domain_of(node), node.op_type, node.overload
        if key in functions and key not in sizes and depth <= MOST_NESTING:
            sizes[key] = 1  # so that one which calls itself ends here; the importer refuses it
            sizes[key] += sum(size_of(inner, depth + 1) for inner in walk(functions[key].node))
        return sizes.get(key, 1)

    return sum(size_of(node, 0) for node in walk(graph.node)) if functions else len(graph.node)


def instantiate(function: FunctionProto, call: NodeProto) -> GraphProto:
    """The function as a graph with the call's attributes, and only the inputs and outputs that it uses."""
    for noun, given, taken in (
        ("input", call.input, function.input),
        ("output", call.output, function.output),
    ):
        if any(given[len(taken) :]):
            raise MalformedModelError(
                f"{label(call)} has {len(given)} {noun}s, but its function has {len(taken)}",
                call.name,
                *call.output,
            )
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
