"""Finds a small set of nodes that still fails: grow from the culprit until it does, then delta-debug."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from compiler_core.ir import Graph

T = TypeVar("T")

FEW = 12  # a culprit of this size is seldom half needless, so its nodes are tried one by one


def seeds_of(graph: Graph, names: Collection[str]) -> list[int]:
    """The operators that have, stand for, or hold a node with one of these names."""
    wanted, seeds = set(names), []
    for node in graph:
        inside = [node, *(inner for body in node.bodies.values() for inner in body.walk())]
        if any(not wanted.isdisjoint((each.name, *each.origins)) for each in inside):
            seeds += [node.id] if node.is_operator else [*node.predecessors, *graph.users[node.id][:1]]
    return [id for id in dict.fromkeys(seeds) if graph[id].is_operator]


def regions(graph: Graph, seeds: Sequence[int]) -> Iterator[list[int]]:
    """Ever larger sets of operators around the seeds, each in the graph's order. The last is all of them."""
    operators = [node.id for node in graph.operators]
    nearest = dict.fromkeys(seeds)
    waiting = list(nearest)
    for id in waiting:  # breadth first, against the edges and along them
        for other in (*graph[id].predecessors, *graph.users[id]):
            if other not in nearest:
                nearest[other] = None
                waiting.append(other)
    order = [id for id in nearest if graph[id].is_operator]
    size = len(set(seeds))
    while 0 < size < len(operators):
        region = set(order[:size])
        yield [id for id in operators if id in region]
        size = 2 * size + 2 if size < len(order) else len(operators)
    yield operators


def shrink(failing: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> list[T]:
    """A subset that fails, and from which no single node can be taken (Zeller's ddmin, on complements)."""
    nodes, chunk = list(failing), len(failing) // 2 if len(failing) > FEW else 1
    while len(nodes) > 1:
        before, end = len(nodes), len(nodes)
        while end > 0:  # from the back, as what follows a fault is least likely to matter
            start = max(end - chunk, 0)
            rest = nodes[:start] + nodes[end:]
            if rest and fails(rest):
                nodes = rest
            end = start
        if chunk == 1 and len(nodes) == before:
            break
        chunk = max(min(chunk, len(nodes)) // 2, 1)
    return nodes
