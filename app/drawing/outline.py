"""A step's graph as a tree of things that open: groups, and nodes with nested graphs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from compiler_core.ir import Graph, Node

from .groups import Group, Grouper, Item, groups_in

MOST_CARDS = 450  # beyond this, opening a group closes those that were opened first


def key_of(item: Item) -> str:
    """Names a card on the canvas, and a group in the view's list of open ones."""
    return f"group:{item.key}" if isinstance(item, Group) else f"node:{item.name}"


@dataclass(frozen=True)
class Contents:
    items: tuple[Item, ...]
    graph: Graph


class Outline:
    def __init__(self, graph: Graph, grouper: Grouper) -> None:
        self.grouper = grouper
        self.top = Contents(grouper.group(graph), graph)
        self.items: dict[str, Item] = {}
        self.parents: dict[str, str] = {}
        self.contents: dict[str, list[Contents]] = {}  # an If has two
        waiting: list[tuple[str | None, Contents]] = [(None, self.top)]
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

    @property
    def groups(self) -> list[Group]:
        return list(groups_in(self.top.items))

    def around(self, key: str) -> list[str]:
        """What must be open for this to be seen, outermost first."""
        found: list[str] = []
        while key in self.parents:
            key = self.parents[key]
            found.insert(0, key)
        return found

    def shown_as(self, key: str, opened: frozenset[str]) -> str | None:
        """The card itself, or the closed group that hides it."""
        if key not in self.items:
            return None
        return next((outer for outer in self.around(key) if outer not in opened), key)

    def affordable(self, wishes: Iterable[str], needed: Iterable[str]) -> frozenset[str]:
        """All that are `needed`, and of the `wishes`, in turn, as many as the canvas can take."""
        opened = set(needed)
        wishes = [key for key in wishes if key in self.contents]
        allowed = opened.union(wishes)
        cards = len(self.top.items) + sum(map(self._size, opened))
        for key in wishes:
            more = {*self.around(key), key} - opened
            extra = sum(map(self._size, more))
            if more <= allowed and (cards + extra <= MOST_CARDS or key == wishes[0]):
                opened |= more
                cards += extra
        return frozenset(opened)

    def _size(self, key: str) -> int:
        return sum(len(each.items) for each in self.contents[key])

    def _inside(self, item: Item, graph: Graph) -> list[Contents]:
        if isinstance(item, Node):
            bodies = item.bodies.items()
            return [Contents(self.grouper.group(body, f"{item.name}/{name}"), body) for name, body in bodies]
        return [Contents(item.items, graph)]
