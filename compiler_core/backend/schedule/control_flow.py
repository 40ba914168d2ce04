"""Branches, loops and calls. The host runs each, and its stream waits until the nested work is done.

    device 0    call(a) ── call(a)       a and b each have one workspace for all their calls,
    device 1    call(b)                  so the calls of a take turns, and that of b runs beside them

Each device has a stream for control flow, so that one device's call does not hold up another's.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from compiler_core.ir import Graph, Node
from compiler_core.ir.devices import devices_of, is_collective
from compiler_core.ir.handles import CALL_SUBGRAPH, SUBGRAPH


@dataclass(frozen=True)
class NestedUsage:
    """What nested work may use, at any depth."""

    subgraphs: frozenset[str] = frozenset()
    devices: frozenset[int] = frozenset()
    communicates: bool = False

    @staticmethod
    def of_all(parts: Iterable[NestedUsage]) -> NestedUsage:
        distinct = set(parts)
        return NestedUsage(
            frozenset(name for each in distinct for name in each.subgraphs),
            frozenset(device for each in distinct for device in each.devices),
            any(each.communicates for each in distinct),
        )


UsageBySubgraph = Mapping[str, NestedUsage]  # by the name of a subgraph


def is_control_flow(node: Node) -> bool:
    return node.op == CALL_SUBGRAPH or (bool(node.bodies) and node.op != SUBGRAPH)


def usage_of_subgraphs(outermost: Graph) -> UsageBySubgraph:
    known: dict[str, NestedUsage] = {}
    for node in (node for node in outermost if node.op == SUBGRAPH):  # each stands after those that it calls
        known[node.name] = NestedUsage.of_all([NestedUsage(frozenset([node.name])), usage_of(node, known)])
    return known


def usage_of(node: Node, subgraphs: UsageBySubgraph) -> NestedUsage:
    if node.op == CALL_SUBGRAPH:
        return subgraphs[node.attrs["subgraph"]]
    if node.bodies:
        inside = (each for body in node.bodies.values() for each in body.operators)
        return NestedUsage.of_all(usage_of(each, subgraphs) for each in inside)
    return NestedUsage(frozenset(), frozenset(devices_of(node)), is_collective(node))
