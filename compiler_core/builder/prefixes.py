"""Gives each external weight in a subgraph's body one name for each prefix that the body is called with."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from ..ir import Graph, Node
from ..ir.handles import CALL_SUBGRAPH, SUBGRAPH
from ..ir.weights import WeightPerCall
from .external import ExternalWeight, prefixed


def with_prefixes(graph: Graph) -> Graph:
    subgraphs = [node for node in graph if node.op == SUBGRAPH]
    prefixes: dict[str, dict[str, None]] = defaultdict(dict)  # by subgraph; those of nested calls are joined

    def note_calls(nodes: list[Node], outer: list[str]) -> None:
        for node in nodes:
            if node.op == CALL_SUBGRAPH:
                prefixes[node.attrs["subgraph"]] |= {each + node.attrs["prefix"]: None for each in outer}
            for body in node.bodies.values():
                note_calls(list(body), outer)

    note_calls([node for node in graph if node.op != SUBGRAPH], [""])
    for node in reversed(subgraphs):  # each stands after those that it calls
        note_calls([node], list(prefixes[node.name]))
    bound = {node.id: _per_call(node, tuple(prefixes[node.name])) for node in subgraphs}
    return replace(graph, nodes={**graph.nodes, **bound})


def _per_call(node: Node, prefixes: tuple[str, ...]) -> Node:
    if isinstance(weight := node.attrs.get("value"), ExternalWeight):
        return node.with_attrs(value=WeightPerCall(weight.desc, prefixes, partial(prefixed, weight)))
    bodies = {
        name: replace(body, nodes={each.id: _per_call(each, prefixes) for each in body})
        for name, body in node.bodies.items()
    }
    return node.with_attrs(**bodies) if bodies else node
