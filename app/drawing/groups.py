"""Folds a large graph into nested groups: by scope, and by cuts where names say nothing.

Both are taken from the imported graph, so a group keeps its key, and stays open, from step to step.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from compiler_core.ir import CONSTANT, Graph, Node

DRAWN_IN_FULL = 300  # a graph of up to this many nodes has no groups
CROWDED = 120  # a level of more items than this is cut into parts
SMALLEST = 4  # fewer nodes are not worth a group
LONG_RUN = 16
PART = 60  # about how many nodes a part has
DEEPEST = 12  # scopes below this level are ignored


@dataclass(frozen=True, eq=False)
class Group:
    key: str
    title: str
    items: tuple[Item, ...]

    @cached_property
    def members(self) -> list[Node]:
        return [node for item in self.items for node in members(item)]


Item = Node | Group


def members(item: Item) -> list[Node]:
    return item.members if isinstance(item, Group) else [item]


def groups_in(items: tuple[Item, ...]) -> Iterator[Group]:
    """Outer groups come before those inside them."""
    for item in items:
        if isinstance(item, Group):
            yield item
            yield from groups_in(item.items)


class Grouper:
    """Groups the graphs of any step of one model."""

    def __init__(self, imported: Graph) -> None:
        nodes = [node for node in imported.walk() if node.op != CONSTANT]
        self._scopes = {node.id: node.scope for node in nodes}
        self._positions = {node.name: position for position, node in enumerate(nodes)}
        self._cuts = _narrow_places(nodes)

    def position(self, node: Node) -> int:
        """Where the node, or the first that it stands for, comes in the source."""
        known = [self._positions[name] for name in node.origins if name in self._positions]
        return min(known) if known else self._positions.get(node.name, 0)

    def group(self, graph: Graph, key: str = "") -> tuple[Item, ...]:
        nodes = [node for node in graph if node.op != CONSTANT]
        if len(nodes) <= DRAWN_IN_FULL:
            return tuple(nodes)
        operators = self._by_scope([node for node in nodes if node.is_operator], 0, key, len(nodes))
        inputs, outputs = graph.input_nodes, graph.output_nodes
        return (
            *self._sliced(list(inputs), f"{key}/#inputs", "inputs"),
            *self._cut(_without_long_runs(operators), key),
            *self._sliced(list(outputs), f"{key}/#outputs", "outputs"),
        )

    def _scope(self, node: Node) -> tuple[str, ...]:
        return self._scopes.get(node.id, node.scope)[:DEEPEST]

    def _by_scope(self, nodes: list[Node], level: int, key: str, total: int) -> list[Item]:
        inside: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if len(scope := self._scope(node)) > level:
                inside[scope[level]].append(node)
        items: list[Item] = []
        for node in nodes:
            scope = self._scope(node)
            found = inside[scope[level]] if len(scope) > level else []
            if len(found) < SMALLEST:
                items.append(node)
            elif node is found[0]:
                items += self._scoped(found, level, f"{key}/{scope[level]}", total)
        return items

    def _scoped(self, nodes: list[Node], level: int, key: str, total: int) -> list[Item]:
        """A scope that is nearly all of the level around it, as "model" and "encoder" are, gets no box."""
        if len(nodes) == total or (len(nodes) > DRAWN_IN_FULL and len(nodes) > 0.6 * total):
            return self._by_scope(nodes, level + 1, key, total)
        inner = self._by_scope(nodes, level + 1, key, len(nodes))
        return [Group(key, self._scope(nodes[0])[level], tuple(self._cut(inner, key)))]

    def _cut(self, items: list[Item], key: str) -> list[Item]:
        """Gathers the items between neighbouring cuts, then the parts themselves, until few are left."""
        span = 1
        while len(items) > CROWDED:
            parts: dict[int, list[Item]] = defaultdict(list)
            for item in items:
                parts[bisect_right(self._cuts, self.position(members(item)[0])) // span].append(item)
            word = "part" if span == 1 else "section"
            items = [
                each
                for number, part in sorted(parts.items())
                for each in self._boxed(part, f"{key}/#{span}.{number}", f"{word} {number + 1}")
            ]
            span *= 30
        return items

    def _boxed(self, items: list[Item], key: str, title: str) -> list[Item]:
        return [Group(key, title, tuple(self._sliced(items, key, title)))] if len(items) > 1 else items

    def _sliced(self, items: list[Item], key: str, title: str) -> list[Item]:
        """The last resort, for items that the source does not tell apart."""
        while len(items) > CROWDED:
            key += "#"
            items = [
                Group(f"{key}{start}", f"{title} · {start // PART + 1}", tuple(items[start : start + PART]))
                for start in range(0, len(items), PART)
            ]
        return items


def _without_long_runs(items: list[Item]) -> list[Item]:
    """Boxes a long run of loose nodes before a group, such as those that build a transformer's mask."""
    tidied: list[Item] = []
    run: list[Item] = []
    for item in items:
        if isinstance(item, Node):
            run.append(item)
            continue
        if LONG_RUN <= len(run) <= CROWDED:
            run = [Group(f"{item.key}/#before", f"before {item.title}", tuple(run))]
        tidied += [*run, item]
        run = []
    return tidied + run


def _narrow_places(nodes: list[Node]) -> list[int]:
    """Positions about `PART` apart, at each of which as few tensors as possible are live."""
    positions = {node.id: position for position, node in enumerate(nodes)}
    last_use = {
        positions[id]: position
        for position, node in enumerate(nodes)
        for id in node.predecessors
        if id in positions
    }
    change = Counter(made + 1 for made in last_use)
    change.subtract(used + 1 for used in last_use.values())
    live = list(accumulate(change[position] for position in range(len(nodes))))
    cuts = [0]
    while cuts[-1] + PART * 3 // 2 < len(nodes):
        window = range(cuts[-1] + PART // 2, cuts[-1] + PART * 3 // 2)
        cuts.append(min(reversed(window), key=live.__getitem__))
    return cuts[1:]
