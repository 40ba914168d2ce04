"""Folds a large graph into nested groups: by scope, and by structure where names say nothing."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from compiler_core.ir import Graph, Node

from .constant_subgraphs import SHAPE_OPS, clusters, constant_and_shape_nodes
from .repeats import divide

DRAWN_IN_FULL = 300  # a graph of up to this many nodes has no groups
CROWDED = 120  # a level of more items than this is divided
MOST_GROUPS = 64  # on one level, before they are gathered in tens
SMALLEST = 4  # fewer nodes are not worth a group
LONG_RUN = 16
DEEPEST = 12  # scopes below this level are ignored
FIRST_VIEW = 70  # how many nodes the groups that are open at first may add


@dataclass(frozen=True, eq=False)
class Group:
    key: str
    title: str
    items: tuple[Item, ...]
    is_constant: bool = False  # a constant or shape subgraph
    starts_open: bool = False

    @cached_property
    def members(self) -> list[Node]:
        return [node for item in self.items for node in members(item)]


Item = Node | Group


def members(item: Item) -> list[Node]:
    return item.members if isinstance(item, Group) else [item]


def groups_in(items: Sequence[Item]) -> Iterator[Group]:
    """Outer groups come before those inside them."""
    for item in items:
        if isinstance(item, Group):
            yield item
            yield from groups_in(item.items)


def fold(graph: Graph, key: str) -> list[Item]:
    operators, divider = graph.operators, _Divider(constant_and_shape_nodes(graph))
    return [
        *_boundary(graph.input_nodes, f"{key}/#inputs", "inputs"),
        *divider.uncrowded(_without_long_runs(divider.by_scope(operators, 0, key, len(operators))), key),
        *_boundary(graph.output_nodes, f"{key}/#outputs", "outputs"),
    ]


def first_view(items: Sequence[Item]) -> set[str]:
    """The groups to open for a newcomer: one of those that most of the model repeats, down to its ops."""
    groups = [item for item in items if isinstance(item, Group) and not item.is_constant]
    weights: Counter[str] = Counter()
    for group in groups:
        weights[_kind(group)] += len(group.members)
    if not groups or 2 * (len(items) - len(groups)) > weights.total():
        return set()  # much of the graph is in plain sight already
    typical = next(group for group in groups if _kind(group) == weights.most_common(1)[0][0])
    opened, room, waiting = set(), FIRST_VIEW, [typical]
    while waiting:
        group = waiting.pop(0)
        if len(group.items) <= room or group is typical:
            opened.add(group.key)
            room -= len(group.items)
            inner = [item for item in group.items if isinstance(item, Group) and not item.is_constant]
            waiting += [
                each for index, each in enumerate(inner) if _kind(each) not in map(_kind, inner[:index])
            ]
    return opened


def in_tens(items: Sequence[Item], key: str) -> list[Item]:
    """Gathers neighbours by tens, hundreds and so on, until a dozen or so are left."""
    size = 10
    while len(items) > 16 * size:
        size *= 10
    return _gathered(items, key, 0, size)


def _gathered(items: Sequence[Item], key: str, offset: int, size: int) -> list[Item]:
    if size == 1:
        return list(items)
    gathered: list[Item] = []
    for start in range(0, len(items), size):
        some = items[start : start + size]
        inner = _gathered(some, key, offset + start, size // 10)
        own_key = f"{key}/#{offset + start}+{size}"
        gathered += [Group(own_key, _range_of(some), tuple(inner))] if len(inner) > 1 else inner
    return gathered


def _range_of(items: Sequence[Item]) -> str:
    named = [item.title for item in items if isinstance(item, Group)]
    titles = named if len(named) > 1 else [members(item)[0].name.rpartition("/")[2] for item in items]
    return f"{titles[0]} – {titles[-1]}"


def _kind(group: Group) -> str:
    return re.sub(r"\d+", "", group.title)


def _boundary(nodes: list[Node], key: str, title: str) -> Sequence[Item]:
    if len(nodes) <= LONG_RUN:
        return nodes
    return [Group(key, title, tuple(in_tens(nodes, key) if len(nodes) > MOST_GROUPS else nodes))]


@dataclass(frozen=True)
class _Divider:
    constant_ids: set[int]  # the nodes of constant and shape subgraphs

    def by_scope(self, nodes: list[Node], level: int, key: str, total: int) -> list[Item]:
        inside: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if level < min(len(node.scope), DEEPEST):
                inside[node.scope[level]].append(node)
        items: list[Item] = []
        for node in nodes:
            found = inside[node.scope[level]] if level < len(node.scope) else []
            if len(found) < SMALLEST:
                items.append(node)
            elif node is found[0]:
                items += self._scoped(found, level, f"{key}/{node.scope[level]}", total)
        return items

    def uncrowded(self, items: list[Item], key: str) -> list[Item]:
        if len(tidied := self._with_constants_grouped(items, key)) <= CROWDED:
            items = tidied
        else:
            numbers: Counter[str] = Counter()
            items = [each for run in _runs(items) for each in self._by_structure(run, key, numbers)]
        is_crowded = len(items) > CROWDED or sum(isinstance(item, Group) for item in items) > MOST_GROUPS
        return in_tens(items, key) if is_crowded else items

    def _scoped(self, nodes: list[Node], level: int, key: str, total: int) -> list[Item]:
        """A scope that is nearly all of the level around it, as "model" and "encoder" are, gets no box."""
        if len(nodes) == total or (len(nodes) > DRAWN_IN_FULL and len(nodes) > 0.6 * total):
            return self.by_scope(nodes, level + 1, key, total)
        inner = self.by_scope(nodes, level + 1, key, len(nodes))
        return [Group(key, nodes[0].scope[level], tuple(self.uncrowded(inner, key)))]

    def _by_structure(self, run: list[Item], key: str, numbers: Counter[str]) -> Iterator[Item]:
        if isinstance(run[0], Group) or len(run) < LONG_RUN:
            yield from run
            return
        for nodes, is_repeated in divide([node for item in run for node in members(item)]):
            if len(nodes) < SMALLEST:
                yield from nodes
                continue
            word = "block" if is_repeated else "part"
            numbers[word] += 1
            own_key = f"{key}/#{word}{numbers[word]}"
            yield Group(own_key, f"{word} {numbers[word]}", tuple(self.uncrowded(list(nodes), own_key)))

    def _with_constants_grouped(self, items: list[Item], key: str) -> list[Item]:
        """Groups each constant or shape subgraph, which leaves the path of the data in plain sight."""
        constants = [item for item in items if isinstance(item, Node) and item.id in self.constant_ids]
        if len(constants) == len(items):
            return items
        boxes: dict[int, Group] = {}
        for number, nodes in enumerate(clusters(constants)):
            if SMALLEST <= len(nodes) <= DRAWN_IN_FULL:
                title = "sizes" if any(node.op in SHAPE_OPS for node in nodes) else "constants"
                box = Group(f"{key}/#{title}{number}", title, tuple(nodes), is_constant=True)
                boxes |= {node.id: box for node in nodes}
        boxed = (boxes.get(item.id, item) if isinstance(item, Node) else item for item in items)
        return list({id(item): item for item in boxed}.values())


def _runs(items: list[Item]) -> list[list[Item]]:
    """Loose nodes and groups, in turn."""
    return [list(run) for _, run in groupby(items, key=type)]


def _without_long_runs(items: list[Item]) -> list[Item]:
    """Boxes a long run of loose nodes before a group, such as those that build a transformer's mask."""
    runs = _runs(items)
    for index, run in enumerate(runs[:-1]):
        if isinstance(after := runs[index + 1][0], Group) and LONG_RUN <= len(run) <= CROWDED:
            runs[index] = [Group(f"{after.key}/#before", f"before {after.title}", tuple(run))]
    return [item for run in runs for item in run]
