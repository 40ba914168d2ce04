"""A smooth estimate of a schedule's total time, and its gradient.

A schedule's choices are discrete, so each is relaxed to real numbers:

    stream, unit    logits, which a softmax turns into the chance of each
    priority        a delay: a task starts this long after the last of its needs has ended

Tasks may now overlap where the device would make them take turns. Each such pair costs the time that it
would take to pull them apart, times the chance that they share a stream or crowd a pool of cores:

    estimate = the last end + weight × Σ chance of a clash × overlap

Every maximum is a log-sum-exp of some `softness`, so that a gradient flows to the near misses too. Arrays
have a leading axis of attempts, which descend side by side from different starts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .problem import Activity

Reals = NDArray[np.float64]
Indices = NDArray[np.intp]

WINDOW = 48  # tasks further apart than this in the given order are taken never to meet


class Parameters(NamedTuple):
    streams: Reals  # attempt × task × stream
    modes: Reals  # attempt × task × mode
    delays: Reals  # attempt × task


class SmoothEstimate(NamedTuple):
    time: Reals  # by attempt
    gradient: Parameters
    middles: Reals  # of each task's run; sorted by them, tasks are in a legal order


class _Level(NamedTuple):
    """Tasks whose needs all lie in earlier levels, so that they can be timed together."""

    tasks: Indices
    needs: Indices  # task × need, padded with an index one past the last task


class Relaxation:
    """Times are counted in mean task lengths, so that one step size suits every graph."""

    def __init__(self, problem: Sequence[Activity]) -> None:
        self.unit_us = float(np.mean([activity.modes[0].time_us for activity in problem])) or 1.0
        self.times = _padded(
            [[mode.time_us / self.unit_us for mode in activity.modes] for activity in problem], 0.0
        )
        self._has_mode = _padded([[True] * len(activity.modes) for activity in problem], False)
        self._has_stream = _padded([[True] * len(activity.streams) for activity in problem], False)
        self._levels = _levels(problem)
        pairs = [(a, b) for a, b in _unordered_pairs(problem) if _may_clash(problem[a], problem[b])]
        self._first, self._second = np.array(pairs, np.intp).reshape(-1, 2).T
        from scipy.sparse import csr_array  # slow to import, and few commands descend

        tasks = np.concatenate([self._first, self._second])
        self._incidence = csr_array(
            (np.ones(len(tasks)), (tasks, np.arange(len(tasks)))), shape=(len(problem), len(tasks))
        )
        streams = _padded([activity.streams for activity in problem], -1)
        self._same_stream = (streams[self._first, :, None] == streams[self._second, None, :]).astype(float)
        self._crowded = np.zeros((len(pairs), self.times.shape[1], self.times.shape[1]))
        for table, (a, b) in zip(self._crowded, pairs, strict=True):
            crowded = [[mine.crowds(theirs) for theirs in problem[b].modes] for mine in problem[a].modes]
            table[: len(crowded), : len(crowded[0])] = crowded

    def neutral(self, attempts: int) -> Parameters:
        """No delays and no preferences. What a task cannot choose has a logit of minus infinity."""
        streams, modes = (np.where(has, 0.0, -np.inf) for has in (self._has_stream, self._has_mode))
        each = streams, modes, np.zeros(len(modes))
        return Parameters(*(np.repeat(array[None], attempts, axis=0) for array in each))

    def estimate(self, at: Parameters, softness: float, weight: float) -> SmoothEstimate:
        """The forward pass, and then each of its steps backwards. `d_x` is the estimate's gradient by x."""
        streams, modes = _soft_max(at.streams, 1.0)[1], _soft_max(at.modes, 1.0)[1]
        lengths = (modes * self.times).sum(axis=-1)
        ends, waited_for = self._ends(lengths + at.delays, softness)
        starts = ends - lengths
        last, d_ends = _soft_max(ends, softness)

        a, b = self._first, self._second
        same, by_stream_a, by_stream_b = _chance(self._same_stream, streams[:, a], streams[:, b])
        crowded, by_mode_a, by_mode_b = _chance(self._crowded, modes[:, a], modes[:, b])
        clash = weight * (same + crowded - same * crowded)
        overlap, if_a_first, if_b_first = _overlap(
            ends[:, a] - starts[:, b], ends[:, b] - starts[:, a], softness
        )

        d_ends += self._by_task(clash * if_a_first, clash * if_b_first)
        d_starts = -self._by_task(clash * if_b_first, clash * if_a_first)
        d_delays = self._back_through_needs(d_ends + d_starts, waited_for)
        d_same, d_crowded = (weight * (overlap * (1 - other))[..., None] for other in (crowded, same))
        d_streams = self._by_task(d_same * by_stream_a, d_same * by_stream_b)
        d_modes = self._by_task(d_crowded * by_mode_a, d_crowded * by_mode_b)
        d_modes += (d_delays - d_starts)[..., None] * self.times
        gradient = Parameters(
            _back_through_softmax(streams, d_streams), _back_through_softmax(modes, d_modes), d_delays
        )
        return SmoothEstimate(last + (clash * overlap).sum(axis=-1), gradient, ends - lengths / 2)

    def _ends(self, spans: Reals, softness: float) -> tuple[Reals, list[Reals]]:
        """When each task ends and, for each level, how much its tasks waited for each of their needs."""
        ends = _with_last(spans, -np.inf)
        waited_for = []
        for tasks, needs in self._levels:
            ready, shares = _soft_max(ends[:, needs], softness)
            ends[:, tasks] += ready
            waited_for.append(shares)
        return ends[:, :-1], waited_for

    def _back_through_needs(self, d_ends: Reals, waited_for: list[Reals]) -> Reals:
        total = _with_last(d_ends, 0.0)
        for (tasks, needs), shares in zip(reversed(self._levels), reversed(waited_for), strict=True):
            _add_by_task(total, needs, total[:, tasks, None] * shares)
        return total[:, :-1]

    def _by_task(self, of_first: Reals, of_second: Reals) -> Reals:
        """Sums what each pair has for its two tasks."""
        by_pair = np.concatenate([of_first.swapaxes(0, 1), of_second.swapaxes(0, 1)])
        rest = by_pair.shape[1:]
        total: Reals = self._incidence @ by_pair.reshape(len(by_pair), prod(rest))
        return total.reshape(-1, *rest).swapaxes(0, 1)


def _soft_max(values: Reals, softness: float) -> tuple[Reals, Reals]:
    """A smooth maximum over the last axis, and its gradient, which is the softmax."""
    top = values.max(axis=-1)
    powers = np.exp((values - top[..., None]) / softness)
    total = powers.sum(axis=-1)
    return top + softness * np.log(total), powers / total[..., None]


def _soft_max_of_two(a: Reals, b: Reals | float, softness: float) -> tuple[Reals, Reals, Reals]:
    """The same, with the gradient by each. NumPy is many times slower over an axis of two."""
    top = np.maximum(a, b)
    of_a, of_b = np.exp((a - top) / softness), np.exp((b - top) / softness)
    total = of_a + of_b
    return top + softness * np.log(total), of_a / total, of_b / total


def _back_through_softmax(chances: Reals, d_chances: Reals) -> Reals:
    return np.asarray(chances * (d_chances - (chances * d_chances).sum(axis=-1, keepdims=True)))


def _chance(table: Reals, first: Reals, second: Reals) -> tuple[Reals, Reals, Reals]:
    """That two tasks' choices meet at a 1 of their table, and its gradient by the chances of each."""
    by_first = (second.swapaxes(0, 1) @ table.mT).swapaxes(0, 1)  # one product for each pair
    by_second = (first.swapaxes(0, 1) @ table).swapaxes(0, 1)
    return (first * by_first).sum(axis=-1), by_first, by_second


def _overlap(one_way: Reals, other_way: Reals, softness: float) -> tuple[Reals, Reals, Reals]:
    """max(0, min(one_way, other_way)), smoothly, and its gradient by each."""
    negated, by_one, by_other = _soft_max_of_two(-one_way, -other_way, softness)
    overlap, slope, _ = _soft_max_of_two(-negated, 0.0, softness)
    return overlap, slope * by_one, slope * by_other


def _levels(problem: Sequence[Activity]) -> list[_Level]:
    """Those of the tasks that have needs."""
    depths: list[int] = []
    by_depth = defaultdict(list)
    for task, activity in enumerate(problem):
        depths.append(1 + max((depths[need] for need in activity.needs), default=-1))
        by_depth[depths[-1]].append(task)
    levels = (tasks for depth, tasks in sorted(by_depth.items()) if depth)
    return [
        _Level(np.array(tasks), _padded([problem[x].needs for x in tasks], len(problem))) for tasks in levels
    ]


def _unordered_pairs(problem: Sequence[Activity]) -> Iterator[tuple[int, int]]:
    """Nearby tasks of which neither waits for the other."""
    ancestors: list[set[int]] = []
    for task, activity in enumerate(problem):
        near = range(max(0, task - WINDOW), task)
        ancestors.append(
            {each for need in activity.needs for each in (need, *ancestors[need]) if each in near}
        )
        yield from ((other, task) for other in near if other not in ancestors[task])


def _may_clash(a: Activity, b: Activity) -> bool:
    return bool(set(a.streams) & set(b.streams)) or any(x.crowds(y) for x in a.modes for y in b.modes)


def _padded(rows: Sequence[Sequence[float]], filler: float) -> NDArray[Any]:
    width = max(map(len, rows))
    return np.array([[*row, *[filler] * (width - len(row))] for row in rows])


def _with_last(values: Reals, filler: float) -> Reals:
    """Adds the task that pads a level's needs."""
    return np.concatenate([values, np.full((len(values), 1), filler)], axis=1)


def _add_by_task(total: Reals, tasks: Indices, amounts: Reals) -> None:
    """`total[:, tasks] += amounts`, where a task that is named twice gets both."""
    every_attempt: Any = slice(None), tasks
    np.add.at(total, every_attempt, amounts)
