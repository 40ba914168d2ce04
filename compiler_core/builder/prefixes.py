"""Gives each external weight in a subgraph's body one name for each prefix that the body is called with."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from ..ir import Graph, Node
from ..ir.external_weights import ExternalWeight, prefixed
from ..ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH
from ..ir.weights import WeightPerCall
from ..support.errors import PasslensError
from .errors import BuildError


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
    _require_distinct_buffers(graph, prefixes)
    bound = {node.id: _per_call(node, tuple(prefixes[node.name])) for node in subgraphs}
    return replace(graph, nodes={**graph.nodes, **bound})


def _require_distinct_buffers(graph: Graph, prefixes: Mapping[str, Iterable[str]]) -> None:
    """Contents are kept under a prefix and a name, which must not add up to those of another buffer."""
    owners: dict[str, tuple[bool, str]] = {}
    for node in graph:
        inside = (each for body in node.bodies.values() for each in body.walk())
        for buffer in (each for each in (node, *inside) if each.op == BUFFER):
            is_inner, name = owner = node.op == SUBGRAPH, buffer.attrs["name"]
            for prefix in prefixes[node.name] if is_inner else [""]:
                if owners.setdefault(prefix + name, owner) != owner:
                    message = f"two buffers would both be named {prefix + name}; rename one, or a prefix"
                    raise PasslensError(f"{buffer.line}: {message}")


def _per_call(node: Node, prefixes: tuple[str, ...]) -> Node:
    if isinstance(weight := node.attrs.get("value"), ExternalWeight):
        return node.with_attrs(value=WeightPerCall(weight.desc, prefixes, partial(prefixed, weight)))
    bodies = {
        name: replace(body, nodes={each.id: _per_call(each, prefixes) for each in body})
        for name, body in node.bodies.items()
    }
    return node.with_attrs(**bodies) if bodies else node


def declare(declared: dict[str, ExternalWeight], weight: ExternalWeight) -> ExternalWeight:
    """The one weight of this name. It has one type, and the strictest alignment that was asked for."""
    known = declared.setdefault(weight.name, weight)
    if known.desc != weight.desc:
        raise BuildError(
            f"the weight {weight.name} is {weight.desc} here, but was declared as {known.desc} before"
        )
    known.align = max(known.align, weight.align)
    return known
