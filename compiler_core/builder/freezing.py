"""From graphs that are being built to the IR's, and graphs inside graphs."""

from collections.abc import Sequence

from .. import ir
from ..ir import CONSTANT, INPUT, Node
from ..ir.graph import in_order
from ..metadef import Op
from ..support.errors import PasslensError
from .effects import with_effect_edges
from .graph import Graph
from .prefixes import with_prefixes
from .value import Value


def freeze(graph: Graph, captures: Sequence[Node] = ()) -> ir.Graph:
    """The finished graph. `captures` are the Input nodes that follow its own."""
    if graph._outputs is None:
        raise PasslensError(f"the graph {graph.name} cannot run yet: end it with output()")
    used = {id for node in graph._nodes.values() for id in node.predecessors}
    nodes = {id: node for id, node in graph._nodes.items() if node.op != CONSTANT or id in used}
    inputs = (*(each.ref.node for each in graph.inputs), *(node.id for node in captures))
    nodes |= {node.id: node for node in captures}
    nodes = in_order(with_effect_edges(nodes), [*inputs, *nodes])
    return with_prefixes(ir.Graph(graph.name, nodes, inputs, graph._outputs))


def own_ops(graph: Graph) -> list[type[Op]]:
    """The op classes that this graph, and those that it calls, gave to `custom`."""
    called = {use.subgraph for use in graph._shared.subgraphs}
    return [*graph._shared.ops, *(op for each in called for op in own_ops(each))]


def nested(parent: Graph, name: str) -> Graph:
    """A graph for a branch or a body. Its ops may read the values of those around it."""
    body = Graph(name)
    body._parent, body._shared = parent, parent._shared
    return body


def close(bodies: Sequence[Graph]) -> tuple[list[ir.Graph], list[Value]]:
    """The finished bodies of one node, and the outer values that any of them reads: each takes them all."""
    outer = {
        key: value
        for body in bodies
        for key, (value, ref) in body._captures.items()
        if body._nodes[ref.node].op == INPUT
    }
    graphs = [freeze(body, [_stand_in(body, value) for value in outer.values()]) for body in bodies]
    return graphs, list(outer.values())


def _stand_in(body: Graph, value: Value) -> Node:
    if known := body._captures.get((value.graph, value.ref)):
        return body._nodes[known[1].node]
    unread = nested(value.graph, body.name)
    ref = unread._ref(value)
    return unread._nodes[ref.node]
