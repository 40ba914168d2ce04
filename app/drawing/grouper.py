"""Gives every step the groups of the imported graph, so that they keep their keys and stay open."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from compiler_core.ir import CONSTANT, Graph, Node

from .groups import DRAWN_IN_FULL, SMALLEST, Group, Item, first_view, fold, groups_in, in_tens, members

FEW = 30  # a graph that has shrunk to this many nodes loses its groups
TOP = ""


class Grouper:
    """Groups the graphs of any step of one model. A nested graph's key is its node's name and its own."""

    def __init__(self, imported: Graph) -> None:
        self._positions: dict[str, int] = {}
        self._imported = {TOP: imported}
        self._groupings: dict[str, list[_Grouping]] = {}
        for position, node in enumerate(imported.walk()):
            self._positions[node.name] = position
            self._imported |= {f"{node.name}/{name}": body for name, body in node.bodies.items()}

    def position(self, node: Node) -> int:
        """Where the node, or the first that it stands for, comes in the source."""
        known = [self._positions[name] for name in node.origins if name in self._positions]
        return min(known) if known else self._positions.get(node.name, 0)

    def group(self, graph: Graph, key: str = TOP) -> tuple[Item, ...]:
        nodes = _drawn(graph)
        if len(nodes) <= FEW:
            return tuple(nodes)
        if key not in self._groupings:
            source = self._imported.get(key)
            self._groupings[key] = (
                [_Grouping(source, key)] if source and len(_drawn(source)) > DRAWN_IN_FULL else []
            )
        groupings = self._groupings[key]
        grouping = next((grouping for grouping in groupings if grouping.fits(nodes)), None)
        if len(nodes) <= DRAWN_IN_FULL and not (grouping and grouping.graph is self._imported.get(key)):
            return tuple(nodes)
        if grouping is None:  # as after calls were inlined
            groupings.append(grouping := _Grouping(graph, key))
        return grouping.applied(nodes)


class _Grouping:
    """The groups of one graph, and which of them each of its nodes is in."""

    def __init__(self, graph: Graph, key: str) -> None:
        self.graph = graph
        top = Group(key, "", tuple(fold(graph, key)))
        self._key, self._open = key, first_view(top.items)
        self._groups: dict[str, Group] = {}
        self._parents: dict[str, str] = {}
        self._by_id: dict[int, str] = {}
        self._by_origin: dict[str, str] = {}
        for group in groups_in([top]):
            self._groups[group.key] = group
            for item in group.items:
                if isinstance(item, Group):
                    self._parents[item.key] = group.key
                else:
                    self._by_id[item.id] = group.key
                    self._by_origin |= dict.fromkeys(item.origins, group.key)

    def fits(self, nodes: list[Node]) -> bool:
        known = sum(self._home(node) is not None for node in nodes)
        return len(nodes) <= 2 * min(known, len(self._by_id))

    def applied(self, nodes: list[Node]) -> tuple[Item, ...]:
        homes: dict[int, str] = {}
        inside: dict[str, list[Node | str]] = defaultdict(list)
        for node in nodes:
            if (key := self._home(node)) is None:  # a new node joins what it reads
                key = next((homes[id] for id in node.predecessors if id in homes), self._key)
            homes[node.id] = key
            inside[key].append(node)
            while len(inside[key]) == 1 and key != self._key:  # a group stands where its first node does
                inside[self._parents[key]].append(key)
                key = self._parents[key]
        return self._items(self._key, inside)

    def _home(self, node: Node) -> str | None:
        if node.id in self._by_id:
            return self._by_id[node.id]
        return next((self._by_origin[name] for name in node.origins if name in self._by_origin), None)

    def _items(self, key: str, inside: dict[str, list[Node | str]]) -> tuple[Item, ...]:
        """A group that has shrunk to a few nodes is dissolved."""
        items: list[Item] = []
        for each in inside[key]:
            if isinstance(each, Node):
                items.append(each)
                continue
            group = replace(
                self._groups[each], items=self._items(each, inside), starts_open=each in self._open
            )
            items += [group] if len(members(group)) >= SMALLEST else group.items
        return tuple(in_tens(items, f"{key}/#") if len(items) > DRAWN_IN_FULL else items)


def _drawn(graph: Graph) -> list[Node]:
    return [node for node in graph if node.op != CONSTANT]
