"""How ONNX's nodes connect: by the names of tensors, which a nested graph may take from around it."""

from collections.abc import Container, Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from ..ir.graph import CycleError, topological_order
from ..support.errors import MalformedModelError, PasslensError, RedefinedTensorError


def nested_graphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in nested_graphs(node):
            yield from walk(graph.node)


def given_names(graph: GraphProto) -> list[str]:
    """The tensors that a graph has before any node runs."""
    sparse = [each.values for each in graph.sparse_initializer]
    return [each.name for group in (graph.input, graph.initializer, sparse) for each in group]


def require_text(graph: GraphProto) -> None:
    """Protobuf hands over a name that is not UTF-8 as bytes."""
    infos = (*graph.input, *graph.output, *graph.value_info)
    names = [graph.name, *given_names(graph), *(info.name for info in infos)]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
    for name in names:
        if isinstance(name, bytes):
            raise PasslensError(f"the model is corrupted: the name {name[:60]!r} is not UTF-8 text")


def captured_names(node: NodeProto) -> list[str]:
    """The outer tensors that a node's nested graphs read."""
    captured: dict[str, None] = {}
    for graph in nested_graphs(node):
        own = {*given_names(graph), *(name for inner in graph.node for name in inner.output)}
        read = [
            *(name for inner in graph.node for name in read_names(inner)),
            *(x.name for x in graph.output),
        ]
        captured |= dict.fromkeys(name for name in read if name not in own)
    return list(captured)


def read_names(node: NodeProto) -> list[str]:
    return [*filter(None, node.input), *captured_names(node)]


def label(node: NodeProto) -> str:
    return (
        f"{node.name} ({node.op_type})"
        if node.name
        else f"the {node.op_type} that gives {[*node.output, '?'][0]}"
    )


def sort_nodes(nodes: Sequence[NodeProto], given: Container[str]) -> list[NodeProto]:
    """Each node after those that it reads."""
    producers = _producers(nodes, given)

    def predecessors(index: int) -> list[int]:
        return [producers[name] for name in read_names(nodes[index]) if name in producers]

    try:
        order = topological_order(range(len(nodes)), predecessors)
    except CycleError as error:
        cycle = [label(nodes[index]) for index in reversed(error.cycle)]
        first = nodes[error.cycle[-1]]
        shown = cycle if len(cycle) <= 6 else [*cycle[:5], "…"]
        raise MalformedModelError(
            f"the graph has a cycle: {' → '.join([*shown, cycle[0]])}", first.name, *first.output
        ) from None
    return [nodes[index] for index in order]


def _producers(nodes: Sequence[NodeProto], given: Container[str]) -> dict[str, int]:
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                first = (
                    f"by {label(nodes[producers[name]])}" if name in producers else "as an input or a weight"
                )
                raise RedefinedTensorError(
                    f"the tensor {name} is defined twice: {first}, and by {label(node)}", name
                )
            producers[name] = index
    return producers
