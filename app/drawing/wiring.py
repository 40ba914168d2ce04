"""The lines of one level of the picture: tensors lifted from nodes to the groups that hold them.

A tensor that crosses the level's border ends at a port. So does one that would need a very long line, or
very many, as an attention mask does: each user gets a port of its own.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from compiler_core.ir import CONSTANT, Graph, Node, Ref
from compiler_core.ir.diff import is_inserted

from .groups import Item, members
from .layout import Link, depths

MOST_USERS = 6  # of one item, before the far ones get ports
MOST_GROUPS = 3  # likewise, of users that are groups: lines around those are wide
NEAR = 3  # ranks; the first user of a tensor gets a line if it is no further away
MOST_PORTS = 10  # on one side of a level, before they become one
MOST_RANKS = 900  # that a level's lines may cross in all, since `dot` pays for each
MOST_EXTRA_LINES = 60  # on a level, besides one into and one out of each item
UNWIRED = (CONSTANT, "Subgraph")  # their users' labels and inspectors name them
EFFECT = -1  # in place of an output's index: the line only orders two nodes


@dataclass(frozen=True)
class Port:
    key: str
    tensors: tuple[Ref, ...]
    leads_to: int  # the node at the other end
    is_border: bool = False


@dataclass(frozen=True)
class Wire:
    source: int  # an index into the level's items, and then its ports
    target: int
    tensors: tuple[Ref, ...]


@dataclass(frozen=True)
class Level:
    ports: list[Port]
    wires: list[Wire]  # those of one source from left to right

    def around_frames(self, frames: set[int], item_count: int) -> Level:
        """Without the border's lines to these open items, whose own ports would only repeat them."""

        def is_repeated(wire: Wire) -> bool:
            item, port = sorted((wire.source, wire.target))
            return item in frames and port >= item_count and self.ports[port - item_count].is_border

        wires = [wire for wire in self.wires if not is_repeated(wire)]
        used = sorted({end for wire in wires for end in (wire.source, wire.target) if end >= item_count})
        moved = {end: item_count + index for index, end in enumerate(used)}
        return Level(
            [self.ports[end - item_count] for end in used],
            [Wire(moved.get(x.source, x.source), moved.get(x.target, x.target), x.tensors) for x in wires],
        )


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
    readers = {
        ref: user for user in reversed(outside) for ref in _reads(graph[user], graph) if ref.node in home
    }
    leaving = {ref: {home[ref.node]: None} for ref in sorted(readers)}

    far = _far_pairs(items, inner)
    level = Level([], [Wire(*pair, _data(refs)) for pair, refs in inner.items() if pair not in far])
    from_afar: dict[int, list[tuple[Ref, ...]]] = defaultdict(list)
    for source, target in sorted(far):
        from_afar[target].append(_data(inner[source, target]))
    for target, bundles in from_afar.items():
        for tensors in bundles if len(bundles) <= 2 else [tuple(ref for each in bundles for ref in each)]:
            key = f"{graph[tensors[0].node].name}>{members(items[target])[0].name}"
            level.wires.append(Wire(len(items) + len(level.ports), target, tensors))
            level.ports.append(Port(key, tensors, tensors[0].node))
    _add_border(level, len(items), entering, graph, {})
    _add_border(level, len(items), leaving, graph, readers)
    sides = _sides(items, list(inner), position)
    level.wires.sort(key=lambda wire: (wire.source, sides.get(wire.target, float("inf")), wire.target))
    return level


def _reads(node: Node, graph: Graph) -> list[Ref]:
    tensors = [ref for ref in node.inputs if ref and graph[ref.node].op not in UNWIRED]
    return tensors + [Ref(id, EFFECT) for id in node.after]


def _data(refs: Iterable[Ref]) -> tuple[Ref, ...]:
    """Tensors before effects, since a line is styled by the first thing that it carries."""
    return tuple(sorted(refs, key=lambda ref: ref.output == EFFECT))


def _add_border(
    level: Level, item_count: int, crossing: dict[Ref, dict[int, None]], graph: Graph, readers: dict[Ref, int]
) -> None:
    """Tensors that have `readers` outside leave the level, and the others enter it."""

    def add_port(key: str, tensors: tuple[Ref, ...]) -> None:
        level.ports.append(Port(key, tensors, readers.get(tensors[0], tensors[0].node), is_border=True))

    bundles = [(ref,) for ref in crossing] if len(crossing) <= MOST_PORTS else [tuple(crossing)]
    for tensors in bundles:
        key = f"{graph[tensors[0].node].name}:{tensors[0].output}"
        carried: dict[int, list[Ref]] = defaultdict(list)
        for ref in tensors:
            for item in crossing[ref]:
                carried[item].append(ref)
        is_shared = len(carried) <= MOST_USERS
        if is_shared:
            add_port(key, tensors)
        for number, (item, refs) in enumerate(carried.items()):
            if not is_shared:
                add_port(f"{key}#{number}", tuple(refs))
            port = item_count + len(level.ports) - 1
            level.wires.append(Wire(item, port, tuple(refs)) if readers else Wire(port, item, tuple(refs)))


def _far_pairs(
    items: tuple[Item, ...], pairs: Mapping[tuple[int, int], Iterable[Ref]]
) -> set[tuple[int, int]]:
    depth = depths(len(items), tuple(Link(*pair) for pair in pairs))
    span = {(source, target): abs(depth[target] - depth[source]) for source, target in pairs}
    users = Counter(source for source, _ in pairs)
    groups = Counter(source for source, target in pairs if not isinstance(items[target], Node))
    busy = {source for source in users if users[source] > MOST_USERS or groups[source] > MOST_GROUPS}
    longest_first = sorted(pairs, key=span.__getitem__, reverse=True)
    nearest = {pair[0]: span[pair] for pair in longest_first}
    first_uses = {ref: pair for pair in longest_first for ref in pairs[pair]}.values()
    far = {pair for pair in pairs if pair[0] in busy and span[pair] > nearest[pair[0]]}
    far -= {pair for pair in first_uses if span[pair] <= NEAR}
    far |= {(source, target) for source, target in pairs if source > target and (target, source) in span}
    crossed = extra = 0
    sources, targets = set(), set()
    for pair in sorted(span.keys() - far, key=lambda pair: (span[pair], pair)):
        crossed += span[pair] - 1
        is_extra = pair[0] in sources and pair[1] in targets
        extra += is_extra
        if crossed > MOST_RANKS or (is_extra and extra > MOST_EXTRA_LINES):
            far.add(pair)
        sources.add(pair[0])
        targets.add(pair[1])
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
