"""A step's graph as a tree of things that open: groups, and nodes with nested graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from compiler_core.ir import CONSTANT, Graph, Node

from .grouper import Grouper
from .groups import Group, Item
from .wiring import Level, wire_level

MOST_NODES = 450  # beyond this, opening a group closes those that were opened first
MOST_NEIGHBOURS = 80


def key_of(item: Item) -> str:
    """Names a node on the canvas, and a group in the view's list of open ones."""
    return f"group:{item.key}" if isinstance(item, Group) else node_key(item.name)


def node_key(name: str) -> str:
    return f"node:{name}"


@dataclass(frozen=True)
class Contents:
    items: tuple[Item, ...]
    graph: Graph
    position: Callable[[Node], int]
    caption: str = ""  # tells the bodies of one node apart

    @cached_property
    def level(self) -> Level:
        return wire_level(self.items, self.graph, self.position)


class Outline:
    """Of a whole graph, or of the part of it that `tops` holds."""

    def __init__(self, graph: Graph, grouper: Grouper, tops: list[Contents] | None = None) -> None:
        self.graph, self.grouper = graph, grouper
        self.tops = tops or [Contents(grouper.group(graph), graph, grouper.position)]
        self.items: dict[str, Item] = {}
        self.parents: dict[str, str] = {}
        self.contents: dict[str, list[Contents]] = {}  # an If has two
        self._entered: dict[str, Outline] = {}
        waiting: list[tuple[str | None, Contents]] = [(None, top) for top in self.tops]
        while waiting:
            parent, contents = waiting.pop()
            for item in contents.items:
                key = key_of(item)
                self.items[key] = item
                if parent:
                    self.parents[key] = parent
                if inside := self._inside(item, contents.graph):
                    self.contents[key] = inside
                    waiting += [(key, each) for each in inside]

    @cached_property
    def open_at_first(self) -> list[str]:
        """Outer groups come first."""
        return [
            key for key in self.contents if isinstance(item := self.items[key], Group) and item.starts_open
        ]

    def entered(self, key: str) -> Outline:
        """What is in one group or body, alone."""
        if key not in self._entered:
            self._entered = {key: Outline(self.graph, self.grouper, self.contents[key])}
        return self._entered[key]

    def near(self, node: Node, graph: Graph, hops: int) -> Outline:
        """The nodes that lead to this one or follow from it, within so many edges, whatever their groups."""
        found = {node.id}
        above, below = [node.id], [node.id]
        for _ in range(hops):
            above = _take((other for id in above for other in graph[id].predecessors), found, graph)
            below = _take((other for id in below for other in graph.users[id]), found, graph)
        items = tuple(graph[id] for id in graph.nodes if id in found)
        return Outline(self.graph, self.grouper, [Contents(items, graph, self.grouper.position)])

    def around(self, key: str) -> list[str]:
        """What must be open for this to be seen, outermost first."""
        found: list[str] = []
        while key in self.parents:
            key = self.parents[key]
            found.append(key)
        return found[::-1]

    def shown_as(self, key: str, opened: frozenset[str]) -> str | None:
        """The item itself, or the closed group that hides it."""
        if key not in self.items:
            return None
        return next((outer for outer in self.around(key) if outer not in opened), key)

    def groups_to_open(self, wanted: Iterable[str], needed: Iterable[str]) -> frozenset[str]:
        """All that are `needed`, and of the `wanted`, in turn, as many as the canvas can take."""
        opened = set(needed)
        wanted = [key for key in wanted if key in self.contents]
        allowed = opened.union(wanted)
        count = sum(len(top.items) for top in self.tops) + sum(map(self._size, opened))
        for key in wanted:
            more = {*self.around(key), key} - opened
            extra = sum(map(self._size, more))
            if more <= allowed and (count + extra <= MOST_NODES or key == wanted[0]):
                opened |= more
                count += extra
        return frozenset(opened)

    def _size(self, key: str) -> int:
        return sum(len(each.items) for each in self.contents[key])

    def _inside(self, item: Item, graph: Graph) -> list[Contents]:
        position = self.grouper.position
        if isinstance(item, Group):
            return [Contents(item.items, graph, position)]
        bodies = item.bodies
        return [
            Contents(
                self.grouper.group(body, f"{item.name}/{name}"), body, position, name * (len(bodies) > 1)
            )
            for name, body in bodies.items()
        ]


def _take(ids: Iterable[int], found: set[int], graph: Graph) -> list[int]:
    """Adds new nodes to those found, but leaves half of the remaining room to others."""
    new = [id for id in dict.fromkeys(ids) if id not in found and graph[id].op != CONSTANT]
    taken = new[: (MOST_NEIGHBOURS - len(found)) // 2]
    found.update(taken)
    return taken
