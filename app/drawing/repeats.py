"""Divides nodes whose names say nothing: into repeated blocks, and elsewhere at the narrowest places.

    stem  a b c  a b c  a b c  head   ->   part  block  block  block  part

Each stretch is a run of a topological order, so the stretches never form a cycle.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from compiler_core.ir import Array, Node
from compiler_core.ir.graph import topological_order

SHORTEST_BLOCK = 7  # a shorter period is taken several times
PART = 40  # about how many nodes a part has
PHRASE = 6  # this many ops in a row, met again, suggest a period
PERIODS_TRIED = 12


class Stretch(NamedTuple):
    nodes: list[Node]
    is_repeated: bool


def divide(nodes: list[Node]) -> list[Stretch]:
    nodes, live = _narrowest_order(nodes)
    kinds: dict[tuple[str, int], int] = {}
    ops = np.array([kinds.setdefault((node.op, len(node.inputs)), len(kinds)) for node in nodes])
    spans, waiting = [], [(0, len(nodes))]
    while waiting:
        start, stop = waiting.pop()
        blocks = [(start + a, start + b) for a, b in _blocks(ops[start:stop], live[start:stop])]
        if blocks:
            spans += [(a, b, True) for a, b in blocks]
            ends = [start, *(end for block in blocks for end in block), stop]
            waiting += [(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True) if a < b]
        else:
            spans += [(a, b, False) for a, b in pairwise(_narrow_places(live, start, stop))]
    return [Stretch(nodes[start:stop], is_repeated) for start, stop, is_repeated in sorted(spans)]


def _narrowest_order(nodes: list[Node]) -> tuple[list[Node], Array]:
    """The file's order, unless it interleaves branches that a depth-first walk keeps together."""
    by_id = {node.id: node for node in nodes}
    before = {node.id: [id for id in node.predecessors if id in by_id] for node in nodes}
    used = {id for ids in before.values() for id in ids}
    walked = topological_order((id for id in by_id if id not in used), before.__getitem__)
    as_given, as_walked = _live(list(by_id), before), _live(walked, before)
    if 2 * as_walked.sum() < as_given.sum():
        return [by_id[id] for id in walked], as_walked
    return nodes, as_given


def _live(order: list[int], before: dict[int, list[int]]) -> Array:
    """For each position, how many results a cut in front of it would sever."""
    position = {id: index for index, id in enumerate(order)}
    last_use = {position[other]: index for index, id in enumerate(order) for other in before[id]}
    made, used = (np.fromiter(each, int) + 1 for each in (last_use.keys(), last_use.values()))
    size = len(order) + 1
    return np.cumsum(np.bincount(made, minlength=size) - np.bincount(used, minlength=size))


def _blocks(ops: Array, live: Array) -> list[tuple[int, int]]:
    """The repeats of the shortest period that covers nearly as much as any does."""
    found = [list(_repeats(ops, live, period)) for period in _likely_periods(ops)]
    covered = [sum(stop - start for start, stop in blocks) for blocks in found]
    most = max(covered, default=0)
    if most < max(3 * SHORTEST_BLOCK, len(ops) / 20):
        return []
    return next(blocks for blocks, size in zip(found, covered, strict=True) if size >= 0.85 * most)


def _likely_periods(ops: Array) -> list[int]:
    codes = ops.tolist()
    last_seen: dict[tuple[int, ...], int] = {}
    gaps: Counter[int] = Counter()
    for index, phrase in enumerate(zip(*(codes[shift:] for shift in range(PHRASE)), strict=False)):
        if phrase in last_seen:
            gaps[index - last_seen[phrase]] += 1
        last_seen[phrase] = index
    return sorted({gap * -(-SHORTEST_BLOCK // gap) for gap, _ in gaps.most_common(PERIODS_TRIED)})


def _repeats(ops: Array, live: Array, period: int) -> Iterator[tuple[int, int]]:
    """Blocks of this length that stand at least twice in a row, each begun where the graph is narrowest."""
    echoes = np.concatenate([[False], ops[:-period] == ops[period:], [False]])
    runs = np.flatnonzero(np.diff(echoes)).reshape(-1, 2)
    taken = 0
    for first, last in runs[runs[:, 1] - runs[:, 0] >= period].tolist():
        start, stop = max(first, taken), last + period
        if stop - start < 2 * period:
            continue
        shifts = range(min(period, stop - start - 2 * period + 1))
        start += int(np.argmin([live[start + period + shift] for shift in shifts]))
        cuts = range(start, stop + 1, period)
        yield from pairwise(cuts)
        taken = cuts[-1]


def _narrow_places(live: Array, start: int, stop: int) -> list[int]:
    """Positions about `PART` apart, at each of which as few tensors as possible are live."""
    cuts = [start]
    while cuts[-1] + 2 * PART < stop:
        window = range(cuts[-1] + PART // 2, cuts[-1] + PART * 3 // 2)
        cuts.append(min(reversed(window), key=live.__getitem__))
    return [*cuts, stop]
