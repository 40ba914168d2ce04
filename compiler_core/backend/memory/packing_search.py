"""An exact search for offsets below a capacity, for the problems that first fit leaves too high.

Time is cut into sections, in each of which the same blocks are live. Blocks drop onto a skyline: at the
bottom of a valley, one of the blocks that could lie there either does, or else must rest on a block that is
not placed yet. Five things keep the search small. The first two follow MiniMalloc (Moffitt, ASPLOS 2023).

- A section is hopeless if its blocks do not fit above the lowest place that any of them can take.
- Blocks that no longer share a section are searched apart, and each answer is remembered.
- A failure names the sections to blame, and choices that did not touch them are not tried again.
- It branches where there are the fewest choices, and where it has failed most often.
- It gives up early and starts again in another order, since a bad first choice is rarely recovered from.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from compiler_core.ir import Array

SKY = 1 << 62
ROOMY = 4  # how many times less urgent a section is if it has room to spare
MOST_REMEMBERED = 200_000


class State(NamedTuple):
    """The blocks that are still to be placed."""

    ids: Array
    support: Array  # the top of what each would rest on
    least: Array  # its least offset; above `support` once it is known not to rest there

    def subset(self, chosen: Array) -> State:
        return State(self.ids[chosen], self.support[chosen], self.least[chosen])


Blame = int  # the sections that make a problem hopeless, one bit each; none if it was solved
SOLVED: Blame = 0
Steps = Generator[State, Blame, Blame]  # yields smaller problems, and is told how each ended


class _GaveUpError(Exception):
    pass


class OffsetSearch:
    def __init__(self, starts: Array, ends: Array, sizes: Array, may_spend: Callable[[int], bool]) -> None:
        # A moment matters only if a block ends before the next one starts: else the next is fuller.
        moments, stops = np.unique(starts), np.unique(ends)
        moments = moments[
            stops[np.searchsorted(stops, moments, "right")] <= np.append(moments[1:], stops[-1])
        ]
        self.first, self.stop = np.searchsorted(moments, starts), np.searchsorted(moments, ends)
        self.sizes, self.lengths = sizes, (ends - starts).astype(float)
        sections = np.arange(len(moments))[:, None]
        self.covers = (self.first <= sections) & (sections < self.stop)  # by section and block
        # The cells of that table that are set, section by section, and where each section's cells begin.
        self._sections, self._blocks = map(np.ascontiguousarray, self.covers.nonzero())
        self._rows = self._sections.searchsorted(np.arange(len(moments) + 1))
        self.offsets = np.zeros_like(sizes)
        self._may_spend = may_spend
        self._rng = np.random.default_rng(0)
        self._failures = np.ones(len(moments))
        self._priority = np.ones(len(sizes))
        self._solved: dict[bytes, Array] = {}
        self._hopeless: dict[bytes, tuple[int, Blame]] = {}  # up to which capacity, and why
        self._capacity = self._steps_left = 0

    def fits(self, capacity: int, steps: int) -> bool | None:
        """True if `offsets` now fit the capacity, False if nothing can, and None if it gave up."""
        self._capacity, self._steps_left = capacity, steps
        self._start_afresh()
        floor = np.zeros_like(self.sizes)
        stack = [self._recall_or_solve(State(np.arange(len(floor)), floor, floor))]
        answer: Blame | None = None
        while stack:  # the search is as deep as there are blocks, which Python's own stack is not
            try:
                stack.append(
                    self._recall_or_solve(next(stack[-1]) if answer is None else stack[-1].send(answer))
                )
                answer = None
            except StopIteration as done:
                answer = done.value
                stack.pop()
            except _GaveUpError:
                return None
        return answer == SOLVED

    def _start_afresh(self) -> None:
        """Draws an order in which to try blocks. No one order suits all problems."""
        rng, widths = self._rng, self.stop - self.first
        load = self.covers @ self.sizes.astype(float)
        crowding = (self.covers * (load / load.max())[:, None]).max(0)
        priority = (widths if rng.random() < 0.5 else self.lengths) * self.sizes ** rng.choice([0.0, 1.0])
        priority = priority * rng.lognormal(0, rng.choice([0.1, 0.3, 0.6]), len(widths))
        if rng.random() < 0.4:
            priority = priority * (self._failures @ self.covers) / widths
        self._priority = priority / priority.max() + crowding * rng.choice([0, 100])
        self._failures = 1 + np.sqrt(self._failures - 1)
        if len(self._solved) + len(self._hopeless) > MOST_REMEMBERED:
            self._solved, self._hopeless = {}, {}

    def _recall_or_solve(self, state: State) -> Steps:
        if not len(state.ids):
            return SOLVED
        key = hashlib.blake2b(b"".join(each.tobytes() for each in state), digest_size=16).digest()
        if key in self._hopeless and self._hopeless[key][0] >= self._capacity:
            return self._hopeless[key][1]
        if key in self._solved and (self._solved[key] + self.sizes[state.ids]).max() <= self._capacity:
            self.offsets[state.ids] = self._solved[key]
            return SOLVED
        parts = self._parts(state)
        if len(parts) == 1:
            if blame := (yield from self._branch(state)):
                self._hopeless[key] = self._capacity, blame
            return blame
        for part in parts:
            if blame := (yield part):
                return blame
        self._solved[key] = self.offsets[state.ids]
        return SOLVED

    def _parts(self, state: State) -> list[State]:
        """The groups of blocks that share no section, the most troublesome first."""
        first, stop, count = self.first[state.ids], self.stop[state.ids], len(self.covers) + 1
        straddling = np.cumsum(np.bincount(first + 1, minlength=count) - np.bincount(stop, minlength=count))
        groups = np.cumsum(straddling == 0)[first]
        if groups.min() == groups.max():
            return [state]
        masks = [groups == group for group in np.unique(groups)]
        masks.sort(key=lambda mask: -self._failures[first[mask].min() : stop[mask].max()].max())
        return [state.subset(mask) for mask in masks]

    def _branch(self, state: State) -> Steps:
        ids, support, least = state
        first, stop, sizes = self.first[ids], self.stop[ids], self.sizes[ids]
        lifted: list[
            tuple[Blame, Blame]
        ] = []  # the sections of each block that was ruled out, and why it was
        while True:
            block, blame = self._choose(State(ids, support, least), first, stop)
            if blame:
                break
            own = _sections(first[block], stop[block])
            meets = (first < stop[block]) & (first[block] < stop)
            if support[block] == least[block]:
                self.offsets[ids[block]] = least[block]
                top = least[block] + sizes[block]
                # Blocks of one lifetime can swap places, so one that failed below is not tried on top.
                same_lifetime = (first == first[block]) & (stop == stop[block]) & (support < least)
                raised = meets & (support < top)
                rest = State(
                    ids, np.where(raised & ~same_lifetime, top, support), np.maximum(least, top * raised)
                )
                blame = yield rest.subset(ids != ids[block])
                if not blame:
                    return SOLVED
                if not blame & _sections(first[raised].min(), stop[raised].max()):
                    break
            meets[block] = False
            if not meets.any():
                blame |= own
                break
            lifted.append((own, blame))
            least = least.copy()
            least[block] = (least + sizes)[meets].min()
        for own, why in reversed(lifted):
            blame |= own | why if blame & own else 0
        return blame

    def _choose(self, state: State, first: Array, stop: Array) -> tuple[int, Blame]:
        """A block at the bottom of a valley, so that no other could go beneath it. Or else the blame."""
        ids, support, least = state
        low, high = int(first.min()), int(stop.max())
        rows = self._rows[low : high + 1]
        self._steps_left -= 1
        if self._steps_left < 0 or not self._may_spend(int(rows[-1] - rows[0])):
            raise _GaveUpError
        heights, changes = np.full(len(self.sizes), SKY), np.zeros(high + 1, np.int64)
        heights[ids] = least
        np.add.at(changes, first, self.sizes[ids])
        np.subtract.at(changes, stop, self.sizes[ids])
        blocks, sections = self._blocks[rows[0] : rows[-1]], self._sections[rows[0] : rows[-1]]
        cells = heights.take(blocks)
        bottom = np.full(high + 1, SKY)
        bottom[low:high] = np.minimum.reduceat(cells, rows[:-1] - rows[0])
        room = self._capacity - bottom[low:high] - changes.cumsum()[low:high]
        if room.min() < 0:
            self._failures[low:high] += room < 0
            return -1, 1 << (low + int(room.argmin()))
        if (tops := least + self.sizes[ids]).max() > self._capacity:
            return -1, 1 << int(first[tops.argmax()])
        lowest = (cells == bottom.take(sections)).nonzero()[0]  # each block that is lowest in a section
        members, sections = ids.searchsorted(blocks[lowest]), sections[lowest] - low
        in_valley = np.bincount(members, minlength=len(ids)) == stop - first
        resting = (support == least)[members]
        choices = np.bincount(sections, resting)
        choices[room > 0] += 1  # it can afford a gap
        choices[room > 0] *= ROOMY
        choices[sections[~in_valley[members]]] = np.inf
        here = sections == (choices / self._failures[low:high]).argmin()
        candidates = members[here & resting] if (here & resting).any() else members[here]
        return int(candidates[self._priority[ids[candidates]].argmax()]), SOLVED


def _sections(first: int, stop: int) -> Blame:
    return (1 << int(stop)) - (1 << int(first))
