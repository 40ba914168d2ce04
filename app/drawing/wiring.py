"""The lines of one level of the picture: tensors lifted from nodes to the groups that hold them.

A tensor that crosses the level's border ends at a port. So does one that would need a very long line, or
very many, as an attention mask does: each user gets a port of its own.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from compiler_core.ir import CONSTANT, Graph, Node, Ref
from compiler_core.ir.diff import is_inserted

from .groups import Item, members
from .layout import Link, depths

MOST_USERS = 6  # of one item, before the far ones get ports
MOST_PORTS = 10  # on one side of a level, before they become one
MOST_RANKS = 900  # that a level's lines may cross in all, since `dot` pays for each
EFFECT = -1  # in place of an output's index: the line only orders two nodes


@dataclass(frozen=True)
class Port:
    key: str
    tensors: tuple[Ref, ...]


@dataclass(frozen=True)
class Wire:
    source: int  # an index into the level's items, and then its ports
    target: int
    tensors: tuple[Ref, ...]


@dataclass(frozen=True)
class Level:
    ports: list[Port]
    wires: list[Wire]  # those of one source from left to right


def wire_level(items: tuple[Item, ...], graph: Graph, position: Callable[[Node], int]) -> Level:
    home = {node.id: index for index, item in enumerate(items) for node in members(item)}
    inner: dict[tuple[int, int], dict[Ref, None]] = defaultdict(dict)
    entering: dict[Ref, dict[int, None]] = defaultdict(dict)
    for id, index in home.items():
        for ref in _reads(graph[id], graph):
            if ref.node not in home:
                entering[ref][index] = None
            elif home[ref.node] != index:
                inner[home[ref.node], index][ref] = None
    outside = dict.fromkeys(user for id in home for user in graph.users[id] if user not in home)
    read_outside = (ref for user in outside for ref in graph[user].inputs if ref and ref.node in home)
    leaving = {ref: {home[ref.node]: None} for ref in read_outside}

    level = Level([], [])
    far = _far_pairs(len(items), list(inner))
    for (source, target), tensors in inner.items():
        if (source, target) in far:
            key = f"{graph[next(iter(tensors)).node].name}>{members(items[target])[0].name}"
            level.ports.append(Port(key, tuple(tensors)))
            source = len(items) + len(level.ports) - 1
        level.wires.append(Wire(source, target, tuple(tensors)))
    _add_border(level, len(items), entering, graph, is_output=False)
    _add_border(level, len(items), leaving, graph, is_output=True)
    sides = _sides(items, list(inner), position)
    level.wires.sort(key=lambda wire: (wire.source, sides.get(wire.target, float("inf")), wire.target))
    return level


def _reads(node: Node, graph: Graph) -> list[Ref]:
    tensors = [ref for ref in node.inputs if ref and graph[ref.node].op != CONSTANT]
    return tensors + [Ref(id, EFFECT) for id in node.after]


def _add_border(
    level: Level, item_count: int, crossing: dict[Ref, dict[int, None]], graph: Graph, is_output: bool
) -> None:
    bundles = [(ref,) for ref in crossing] if len(crossing) <= MOST_PORTS else [tuple(crossing)]
    for tensors in bundles:
        key = f"{graph[tensors[0].node].name}:{tensors[0].output}"
        carried: dict[int, list[Ref]] = defaultdict(list)
        for ref in tensors:
            for item in crossing[ref]:
                carried[item].append(ref)
        is_shared = len(carried) <= MOST_USERS
        if is_shared:
            level.ports.append(Port(key, tensors))
        for number, (item, refs) in enumerate(carried.items()):
            if not is_shared:
                level.ports.append(Port(f"{key}#{number}", tuple(refs)))
            port = item_count + len(level.ports) - 1
            level.wires.append(Wire(item, port, tuple(refs)) if is_output else Wire(port, item, tuple(refs)))


def _far_pairs(count: int, pairs: list[tuple[int, int]]) -> set[tuple[int, int]]:
    depth = depths(count, tuple(Link(*pair) for pair in pairs))
    span = {(source, target): abs(depth[target] - depth[source]) for source, target in pairs}
    users = Counter(source for source, _ in pairs)
    nearest = {
        source: (source, target) for source, target in sorted(pairs, key=span.__getitem__, reverse=True)
    }
    far = {pair for pair in pairs if users[pair[0]] > MOST_USERS and span[pair] > span[nearest[pair[0]]]}
    crossed = 0
    for pair in sorted(span.keys() - far, key=lambda pair: (span[pair], pair)):
        crossed += span[pair] - 1
        if crossed > MOST_RANKS:
            far.add(pair)
    return far


def _sides(
    items: tuple[Item, ...], pairs: list[tuple[int, int]], position: Callable[[Node], int]
) -> dict[int, int]:
    """An order for branches that no pass changes: that of the source. A conversion goes with its users."""
    sides = {index: position(members(item)[0]) for index, item in enumerate(items)}
    inserted = {index for index, item in enumerate(items) if isinstance(item, Node) and is_inserted(item)}
    first_user: dict[int, int] = {}
    for source, target in sorted(pairs, reverse=True):
        if source in inserted:
            sides[source] = first_user[source] = min(first_user.get(source, sides[target]), sides[target])
    return sides
