"""Follows a wrong output back to the node at which two runs of a program part.

A node of the new graph that has a counterpart is right or wrong by its tensors. The search goes from the
outputs through wrong nodes and new ones, and stops at right ones, so it never meets a harmless difference.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from compiler_core.ir import Graph, Node
from compiler_core.metadef import Value

Runs = Sequence[Sequence[Value]]  # each time that a node has run, its tensors


@dataclass
class Tracer:
    """The records are by the nodes' ids, as text."""

    old: Mapping[str, Runs]
    new: Mapping[str, Runs]
    is_near: Callable[[Value, Value], bool]

    def first_wrong(self, graph: Graph) -> Node | None:
        """In a loop, one wrong node soon makes all others wrong, so the earliest trip counts."""
        found = list(self._wrong_in(graph))
        return min(found, key=lambda each: each[0])[1] if found else None

    def _wrong_in(self, graph: Graph) -> Iterator[tuple[int, Node]]:
        """With the run in which each is first wrong. They come in order, a node after those nested in it."""
        reached, trips = set(graph.outputs), dict[int, int | None]()
        for node in reversed(list(graph)):
            if node.id in reached:
                trips[node.id] = self._first_wrong_run(node)
                is_right = trips[node.id] is None and self._has_counterpart(node)
                reached.update(() if is_right else node.predecessors)
        for node in (each for each in graph.operators if each.id in trips):
            if trips[node.id] is not None or not self._has_counterpart(node):
                inner = [each for body in node.bodies.values() for each in self._wrong_in(body)]
                trip = trips[node.id]
                if inner:
                    first, culprit = min(inner, key=lambda each: each[0])
                    yield first if trip is None else trip, culprit
                elif trip is not None:
                    yield trip, node

    def _has_counterpart(self, node: Node) -> bool:
        return node.is_operator and str(node.id) in self.old and str(node.id) in self.new

    def _first_wrong_run(self, node: Node) -> int | None:
        if not self._has_counterpart(node):
            return None
        for trip, (was, now) in enumerate(zip(self.old[str(node.id)], self.new[str(node.id)], strict=False)):
            pairs = (
                (a, b) for a, b in zip(now, was, strict=False) if (a.dtype, a.shape) == (b.dtype, b.shape)
            )
            if not all(self.is_near(a, b) for a, b in pairs):
                return trip
        return None


def replaced_by(node: Node, old: Graph, new: Graph) -> list[Node]:
    """The old nodes whose work it does: its counterpart, after those before it that it no longer needs."""
    before, after = ({each.id: each for each in graph.walk()} for graph in (old, new))
    needed = _ancestors(node, after, lambda each: True)
    replaced = _ancestors(before[node.id], before, lambda each: each.is_operator and each.id not in needed)
    return [each for each in before.values() if each.id in replaced]


def _ancestors(node: Node, nodes: Mapping[int, Node], passes: Callable[[Node], bool]) -> set[int]:
    found, waiting = {node.id}, [node]
    while waiting:
        new = [nodes[id] for id in waiting.pop().predecessors if id not in found and passes(nodes[id])]
        found.update(each.id for each in new)
        waiting += new
    return found
