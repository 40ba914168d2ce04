"""Offsets for blocks of known lifetime and size, so that those live at the same time lie apart.

No plan can be lower than the most that is live at once, and finding the lowest is NP-hard. Networks nearly
always reach that bound with a simple rule: take the blocks in some order, and put each into the lowest
gap that it fits. Blocks that stick out above the bound go earlier in the next round.
"""

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import CancelToken

EFFORT = 3_000_000  # pairs of blocks to compare; a count and not a time, so that plans can be repeated
MOST_ROUNDS = 200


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
    return max((offset + block.size for block, offset in zip(blocks, offsets, strict=True)), default=0)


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


def pack(blocks: Sequence[Block], cancel: CancelToken | None = None) -> list[int]:
    neighbours, bound = neighbours_of(blocks), most_live(blocks)
    priority = [float(block.size) for block in blocks]
    dice = random.Random(0)
    best: list[int] = []
    for _ in range(min(MOST_ROUNDS, 1 + EFFORT // (1 + len(blocks) + sum(map(len, neighbours))))):
        if cancel:
            cancel.check()
        offsets = first_fit(
            blocks, neighbours, sorted(range(len(blocks)), key=lambda index: -priority[index])
        )
        if not best or peak(blocks, offsets) < peak(blocks, best):
            best = offsets
        if peak(blocks, best) <= bound:
            break
        for index, block in enumerate(blocks):
            if offsets[index] + block.size > bound:
                priority[index] *= 1 + dice.random()
    return best
