import itertools
import random

import pytest

from compiler_core.backend.memory import packing
from compiler_core.backend.memory.packing import Block, first_fit, most_live, neighbours_of, pack, peak


def budget(calls):
    counter = itertools.count()
    return lambda _: next(counter) < calls


def assert_apart(blocks, offsets):
    assert min(offsets, default=0) >= 0
    for (a, low), (b, high) in itertools.combinations(zip(blocks, offsets, strict=True), 2):
        at_once = max(a.start, b.start) < min(a.end, b.end)
        assert not (at_once and max(low, high) < min(low + a.size, high + b.size)), (a, b)


def jigsaw(seed, pieces):
    """A 100×100 square cut into rectangles, which therefore fit a capacity of 100 with no gap."""
    dice, blocks = random.Random(seed), [Block(0, 100, 100)]
    while len(blocks) < pieces:
        start, end, size = blocks.pop(dice.randrange(len(blocks)))
        if dice.random() < 0.5 and size > 1:
            cut = dice.randrange(1, size)
            blocks += [Block(start, end, cut), Block(start, end, size - cut)]
        else:
            cut = dice.randrange(start, end)
            blocks += (
                [Block(start, cut, size), Block(cut, end, size)] if cut > start else [Block(start, end, size)]
            )
    return blocks


def test_the_search_solves_jigsaws_that_first_fit_cannot(monkeypatch):
    monkeypatch.setattr(packing, "ROUNDS_BEFORE_SEARCH", 1)
    hard = 0
    for seed in range(12):
        blocks = jigsaw(seed, 40)
        hard += peak(blocks, pack(blocks, budget(0))) > 100
        offsets = pack(blocks, budget(20_000))
        assert_apart(blocks, offsets)
        assert peak(blocks, offsets) == most_live(blocks) == 100
    assert hard >= 4


def test_the_search_ends_at_the_optimum_where_the_bound_is_out_of_reach():
    spans = [(0, 1, 3), (0, 3, 1), (1, 2, 2), (1, 4, 1), (2, 3, 1), (2, 5, 1), (3, 4, 2), (4, 5, 3)]
    blocks = [Block(*each) for each in spans]
    offsets = pack(blocks, lambda _: True)
    assert_apart(blocks, offsets)
    assert (most_live(blocks), peak(blocks, offsets)) == (4, 5)


@pytest.mark.parametrize("seed", range(3))
def test_small_problems_equal_brute_force(seed, monkeypatch):
    """Some order of first fit is optimal: that of the offsets in an optimal plan."""
    monkeypatch.setattr(packing, "ROUNDS_BEFORE_SEARCH", 1)
    dice = random.Random(seed)
    for _ in range(25):
        blocks = [
            Block(at := dice.randrange(5), at + dice.randint(1, 3), dice.randint(1, 5)) for _ in range(6)
        ]
        neighbours = neighbours_of(blocks)
        best = min(
            peak(blocks, first_fit(blocks, neighbours, order)) for order in itertools.permutations(range(6))
        )
        offsets = pack(blocks, lambda _: True)
        assert_apart(blocks, offsets)
        assert peak(blocks, offsets) == best, blocks


def test_blocks_that_take_no_room_or_no_time():
    assert pack([], budget(0)) == []
    blocks = [Block(0, 4, 0), Block(2, 2, 100), Block(0, 4, 8), Block(4, 5, 8)]
    assert pack(blocks, budget(0)) == [0, 0, 0, 0]
    assert peak(blocks, [0] * 4) == most_live(blocks) == 8


def test_more_blocks_than_the_search_takes():
    dice = random.Random(0)
    blocks = [
        Block(at, at + dice.randint(1, 9), dice.randint(1, 99)) for at in range(packing.MOST_SEARCHED + 1)
    ]
    offsets = pack(blocks, budget(30))
    assert_apart(blocks, offsets)
    assert peak(blocks, offsets) < peak(blocks, pack(blocks, budget(0)))


def test_too_many_pairs_for_first_fit(monkeypatch):
    monkeypatch.setattr(packing, "MOST_PAIRS", 0)
    monkeypatch.setattr(packing, "MOST_SEARCHED", 0)
    for seed in range(5):
        blocks = jigsaw(seed, 100)
        assert_apart(blocks, pack(blocks, budget(0)))
    assert pack([Block(0, 1, 2), Block(0, 2, 3), Block(0, 3, 1), Block(2, 3, 5)], budget(0)) == [0, 2, 5, 0]
