"""Finds the constant and shape subgraphs, which make up most of an exported transformer."""

from __future__ import annotations

from collections import defaultdict

from compiler_core.ir import CONSTANT, Graph, Node

SHAPE_OPS = ("Shape", "Size")


def constant_and_shape_nodes(graph: Graph) -> set[int]:
    """The operators whose results do not depend on the values of the inputs."""
    found: set[int] = set()
    for node in graph.operators:
        before = node.predecessors
        if node.op in SHAPE_OPS or (before and all(id in found or graph[id].op == CONSTANT for id in before)):
            found.add(node.id)
    return found


def clusters(nodes: list[Node]) -> list[list[Node]]:
    """Those that edges among them connect, each cluster in the given order."""
    leaders = {node.id: node.id for node in nodes}

    def leader(id: int) -> int:
        while leaders[id] != id:
            leaders[id] = leaders[leaders[id]]
            id = leaders[id]
        return id

    for node in nodes:
        for id in node.predecessors:
            if id in leaders:
                leaders[leader(id)] = leader(node.id)
    found: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        found[leader(node.id)].append(node)
    return list(found.values())
