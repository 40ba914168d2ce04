"""Wraps one node in an ONNX model of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from ..ir import CONSTANT, Array, Graph, Node, Ref, Sym, TensorDesc
from ..metadef.onnx_types import ir_version_for, make_node, size_name, write_attribute, write_type
from ..metadef.schema import Primitive, Schema

STANDARD_OPSET = 21  # for the standard ops around, or inside, a node of another domain


@dataclass(frozen=True, eq=False)
class HostDefinition:
    primitive: Primitive
    schema: Schema
    opset: int
    is_standard: bool  # ONNX defines it, and not only ONNX Runtime


def input_name(index: int) -> str:
    return f"input{index}"


def one_node_model(
    definition: HostDefinition,
    node: Node,
    inputs: Sequence[TensorDesc | None],
    constants: Mapping[int, Array],
    name_size: Callable[[Sym], str | None] = size_name,
) -> ModelProto:
    """Tensors are named by position, so that like nodes give the same bytes and can share a session."""
    names = [input_name(index) if desc else "" for index, desc in enumerate(inputs)]
    own = len(names) - node.captures
    outputs = [f"output{index}" if name else "" for index, name in enumerate(node.tensor_names)]
    proto = make_node(node.op, names[:own], outputs)
    opsets = {"": STANDARD_OPSET, proto.domain: definition.opset}
    _add_attributes(proto, node, definition.schema, names[own:], opsets)
    for name, each in definition.schema.attributes.items():
        # Where onnx infers through an op's function body, it leaves out a default that is a list.
        if definition.is_standard and each.is_list and each.default and name not in node.attrs:
            proto.attribute.append(write_attribute(name, each.default, each))
    fed = [(index, desc) for index, desc in enumerate(inputs) if desc and index not in constants]
    graph = helper.make_graph(
        [proto],
        "host",
        [helper.make_value_info(names[index], write_type(desc, name_size)) for index, desc in fed],
        [ValueInfoProto(name=name) for name in outputs if name],
        [numpy_helper.from_array(array, names[index]) for index, array in constants.items()],
    )
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return ModelProto(graph=graph, opset_import=imports, ir_version=ir_version_for(opsets[""]))


def _add_attributes(
    proto: NodeProto, node: Node, schema: Schema | None, captures: Sequence[str], opsets: dict[str, int]
) -> None:
    for name, value in sorted(node.attrs.items()):
        if isinstance(value, Graph):
            proto.attribute.append(helper.make_attribute(name, _body(value, captures, opsets)))
        elif not name.startswith("_"):
            proto.attribute.append(
                write_attribute(name, value, schema.attributes.get(name) if schema else None)
            )


def _body(graph: Graph, captures: Sequence[str], opsets: dict[str, int]) -> GraphProto:
    """The nested graph of a host op. It is sealed, so its nodes still have the model's opsets."""
    own = graph.input_nodes[: len(graph.inputs) - len(captures)]
    outer = {Ref(id): name for id, name in zip(graph.inputs[len(own) :], captures, strict=True)}

    def name(ref: Ref | None) -> str:
        return "" if ref is None else outer.get(ref) or graph[ref.node].tensor_names[ref.output]

    def declare(node: Node) -> ValueInfoProto:
        desc = node.attrs.get("desc")
        return ValueInfoProto(name=node.tensor_names[0], type=desc and write_type(desc))

    protos = []
    for node in graph:
        if node.is_operator or node.op == CONSTANT:
            inputs, count = list(map(name, node.inputs)), len(node.inputs) - node.captures
            protos.append(make_node(node.op, inputs[:count], list(node.tensor_names)))
            _add_attributes(protos[-1], node, None, inputs[count:], opsets)
            if node.opset:
                opsets[protos[-1].domain] = node.opset
    results = [f"result{node.id}" for node in graph.output_nodes]
    protos += [make_node("Identity", [name(ref)], [x]) for ref, x in zip(graph.results, results, strict=True)]
    return helper.make_graph(
        protos, graph.name or "body", list(map(declare, own)), [ValueInfoProto(name=x) for x in results]
    )
