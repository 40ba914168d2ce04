"""What a pass did and what it refused to do, and the replay of the former."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from ..ir import INPUT, OUTPUT, Graph, Node
from ..ir.graph import in_order

Path = tuple[tuple[int, str], ...]  # the way into a nested graph: (node id, attribute) for each level


@dataclass(frozen=True, slots=True)
class Rewrite:
    """One change to a graph. Applying a step's rewrites in turn gives the step's graph."""

    rule: str
    source: str  # the rule's file and line
    removed: tuple[Node, ...]
    added: tuple[Node, ...]  # with them, a replacement that keeps its root's id
    updated: tuple[Node, ...]  # survivors with new inputs, descriptors or placements
    root: int | None = None  # the node that now stands for the removed ones
    path: Path = ()
    reason: str = ""  # why it was made here, where the rule's summary cannot say


class Reason(StrEnum):
    """Why a rule that matched, or nearly matched, was not applied."""

    NEAR_MISS = "near-miss"  # most of the pattern is there
    NOT_CONSTANT = "not-constant"
    WRONG_VALUE = "wrong-value"
    WRONG_ATTRIBUTE = "wrong-attribute"
    WRONG_SHAPE = "wrong-shape"
    WRONG_DTYPE = "wrong-dtype"
    TOO_LARGE = "too-large"
    NO_KERNEL = "no-kernel"
    NO_GAIN = "no-gain"
    # The driver's own.
    SHARED = "shared"
    GRAPH_OUTPUT = "graph-output"
    CYCLE = "cycle"
    EFFECT = "effect"
    ELSEWHERE = "elsewhere"  # on another device or side stream
    CHANGES_DESCRIPTOR = "changes-descriptor"
    INVALID = "invalid"


@dataclass(frozen=True, slots=True)
class Refusal:
    rule: str
    reason: Reason
    message: str
    root: int
    at: int  # the node at fault
    nodes: tuple[int, ...] = ()  # all that matched


def replay(graph: Graph, rewrites: Iterable[Rewrite]) -> Graph:
    return _apply(graph, list(rewrites), depth=0)


def _apply(graph: Graph, rewrites: list[Rewrite], depth: int) -> Graph:
    nodes = dict(graph.nodes)
    for rewrite in rewrites:
        if len(rewrite.path) > depth:
            id, name = rewrite.path[depth]
            nodes[id] = nodes[id].with_attrs(**{name: _apply(nodes[id].attrs[name], [rewrite], depth + 1)})
            continue
        for node in rewrite.removed:
            del nodes[node.id]
        nodes |= {node.id: node for node in (*rewrite.added, *rewrite.updated)}
    inputs, outputs = _ends(graph.inputs, INPUT, nodes), _ends(graph.outputs, OUTPUT, nodes)
    return replace(graph, nodes=in_order(nodes), inputs=inputs, outputs=outputs)


def _ends(known: tuple[int, ...], op: str, nodes: dict[int, Node]) -> tuple[int, ...]:
    """Another compiler's step may drop or add an input or an output."""
    ids = [*known, *(node.id for node in nodes.values() if node.op == op)]
    return tuple(id for id in dict.fromkeys(ids) if id in nodes)
