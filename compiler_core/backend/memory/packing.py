"""Offsets for blocks of known lifetime and size, so that those live at the same time lie apart.

No plan can be lower than the most that is live at once, and finding the lowest is NP-hard. Networks nearly
always reach that bound with a simple rule: take the blocks in some order, and put each into the lowest
gap that it fits. Blocks that stick out above the bound go earlier in the next round. What is still too high
after some rounds goes to an exact search.
"""

import bisect
import heapq
import itertools
import math
import random
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# Told how much work has been done since it was last asked, and says whether to go on. A unit of work is one
# cell of the search's table of sections and blocks.
Budget = Callable[[int], bool]
PAIR_WORK, STEP_WORK = 10, 5000

ROUNDS_BEFORE_SEARCH = 10
MOST_PAIRS = 1_000_000  # of blocks that are live together, which first fit must compare
MOST_SEARCHED = 1000  # blocks; a step of the search takes time in the square of this


class Block(NamedTuple):
    """Live from `start` up to, but not at, `end`."""

    start: int
    end: int
    size: int


def most_live(blocks: Sequence[Block]) -> int:
    changes = sorted(
        change for b in blocks if b.start < b.end for change in ((b.start, b.size), (b.end, -b.size))
    )
    return max(itertools.accumulate(change for _, change in changes), default=0)


def peak(blocks: Sequence[Block], offsets: Sequence[int]) -> int:
    placed = zip(blocks, offsets, strict=True)
    return max((offset + block.size for block, offset in placed if block.start < block.end), default=0)


def neighbours_of(blocks: Sequence[Block]) -> list[list[int]]:
    """For each block, those that are live at some time when it is."""
    neighbours: list[list[int]] = [[] for _ in blocks]
    live: list[int] = []
    for index in sorted(range(len(blocks)), key=blocks.__getitem__):
        if blocks[index].start < blocks[index].end:
            live = [other for other in live if blocks[other].end > blocks[index].start]
            neighbours[index] += live
            for other in live:
                neighbours[other].append(index)
            live.append(index)
    return neighbours


def first_fit(
    blocks: Sequence[Block], neighbours: Sequence[Sequence[int]], order: Sequence[int]
) -> list[int]:
    offsets = [-1] * len(blocks)
    for index in order:
        offset, size = 0, blocks[index].size
        for start, length in sorted(
            (offsets[i], blocks[i].size) for i in neighbours[index] if offsets[i] >= 0
        ):
            if start >= offset + size:
                break
            offset = max(offset, start + length)
        offsets[index] = offset
    return offsets


def as_they_come(blocks: Sequence[Block]) -> tuple[list[int], int]:
    """Offsets as a run-time allocator would give them, and how many pairs of blocks are live together.

    It knows nothing of the future, but stays fast when thousands of blocks are live at once.
    """
    offsets, pairs = [0] * len(blocks), 0
    gaps = [(0, sys.maxsize)]  # the start and end of each, in order
    live: list[tuple[int, int]] = []
    for index in sorted(range(len(blocks)), key=blocks.__getitem__):
        while live and live[0][0] <= blocks[index].start:
            dead = heapq.heappop(live)[1]
            _release(gaps, offsets[dead], offsets[dead] + blocks[dead].size)
        size = blocks[index].size
        at = next(at for at, (start, end) in enumerate(gaps) if end - start >= size)
        offsets[index], end = gaps[at]
        gaps[at : at + 1] = [(offsets[index] + size, end)] if offsets[index] + size < end else []
        pairs += len(live)
        heapq.heappush(live, (blocks[index].end, index))
    return offsets, pairs


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    at = bisect.bisect(gaps, (start, end))
    if gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        gaps[at - 1] = (gaps[at - 1][0], end)
    else:
        gaps.insert(at, (start, end))


def pack(blocks: Sequence[Block], may_spend: Budget) -> list[int]:
    """The lowest offsets that are found before the budget ends."""
    unit = math.gcd(*(block.size for block in blocks)) or 1
    real = {index: block for index, block in enumerate(blocks) if block.size and block.start < block.end}
    scaled = [block._replace(size=block.size // unit) for block in real.values()]
    offsets, pairs = as_they_come(scaled)
    searchable = len(scaled) <= MOST_SEARCHED
    if pairs <= MOST_PAIRS:
        offsets = _by_first_fit(
            scaled, offsets, ROUNDS_BEFORE_SEARCH if searchable else sys.maxsize, may_spend
        )
    if searchable and peak(scaled, offsets) > most_live(scaled):
        offsets = _by_search(scaled, offsets, may_spend)
    found = dict(zip(real, offsets, strict=True))
    return [found.get(index, 0) * unit for index in range(len(blocks))]


def _by_first_fit(blocks: Sequence[Block], best: list[int], rounds: int, may_spend: Budget) -> list[int]:
    neighbours, bound = neighbours_of(blocks), most_live(blocks)
    work = PAIR_WORK * (len(blocks) + sum(map(len, neighbours)))
    priority = [math.log(block.size) for block in blocks]
    rng = random.Random(0)
    for _ in range(rounds):
        offsets = first_fit(
            blocks, neighbours, sorted(range(len(blocks)), key=lambda index: -priority[index])
        )
        if peak(blocks, offsets) <= peak(blocks, best):
            best = offsets
        if peak(blocks, best) <= bound or not may_spend(work):
            break
        for index, block in enumerate(blocks):
            if offsets[index] + block.size > bound:
                priority[index] += rng.random()
    return best


def _by_search(blocks: Sequence[Block], best: list[int], may_spend: Budget) -> list[int]:
    """Halves the gap to the bound for as long as that is easy. Then it aims in turn at the bound itself,
    where pruning is sharpest, and at some way below the best so far."""
    from .packing_search import OffsetSearch  # which few graphs need

    starts, ends, sizes = np.array(blocks, np.int64).T
    search = OffsetSearch(starts, ends, sizes, lambda cells: may_spend(cells + STEP_WORK))
    bound, rng, misses = most_live(blocks), random.Random(0), 0
    while (gap := peak(blocks, best) - bound) > 0 and may_spend(0):
        share = 0.5 if misses < 3 else 0 if misses % 2 else rng.uniform(0.3, 0.9)
        turn = 1 + misses // 2
        patience = (turn & -turn).bit_length()  # 1, 2, 1, 3, 1, 2, 1, 4, ...
        capacity = bound + int(gap * share)
        fits = search.fits(capacity, steps=(2 * patience - 1) * len(blocks) + len(blocks) // 2 + 10)
        if fits:
            best = search.offsets.tolist()
        elif fits is None:
            misses += 1
        else:
            bound = capacity + 1
    return best
