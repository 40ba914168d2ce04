"""Streams and events.

The tasks of one stream run in order. An event makes a task wait for one on another stream. Together they
say what is sure to have ended when a task starts, which a vector clock sums up: for each stream, the last
such task.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .jobs import Job, unit_of
from .program import Task, TaskKind

EVENT_US = 2.0  # a kernel leaves its inputs' stream only if it then starts at least this much sooner

Clock = dict[int, int]


def by_critical_path(jobs: Sequence[Job]) -> list[Job]:
    """Of the jobs that are ready, the next is always that with the longest way to the end of the graph."""
    users: dict[Job, list[int]] = defaultdict(list)
    way = [0.0] * len(jobs)
    for index, job in reversed(list(enumerate(jobs))):
        way[index] = job.time_us + max((way[user] for user in users[job]), default=0.0)
        for need in job.needs:
            users[need].append(index)
    missing = [len(job.needs) for job in jobs]
    ready = sorted((-way[index], index) for index, count in enumerate(missing) if not count)
    order = []
    while ready:
        order.append(jobs[heapq.heappop(ready)[1]])
        for user in users[order[-1]]:
            missing[user] -= 1
            if not missing[user]:
                heapq.heappush(ready, (-way[user], user))
    return order


def spread_over_streams(jobs: Sequence[Job], count: int) -> list[Job]:
    """Gives each job a stream, and sorts them by when they should start.

    Kernels get streams below `count`; the next two are for the host and for copies. Kernels on one unit
    take turns, so only those on different units gain from different streams.
    """
    inputs = [job for job in jobs if job.is_transfer and job.kind is TaskKind.TO_DEVICE]
    outputs = [job for job in jobs if job.is_transfer and job.kind is TaskKind.TO_HOST]
    starts: dict[Job, float] = {}
    stream_free: dict[int, float] = defaultdict(float)
    unit_free: dict[str, float] = defaultdict(float)
    for job in by_critical_path(jobs):
        job.stream = count if job.kind is TaskKind.HOST else count + 1
        if job.is_transfer:
            continue
        needs = [need for need in job.needs if not need.is_transfer]
        ready = max([unit_free[unit_of(job)], *(starts[need] + need.time_us for need in needs)])
        if job.kind is TaskKind.KERNEL:
            near = {need.stream for need in needs if need.kind is TaskKind.KERNEL} or {0}
            delays = [max(ready, stream_free[each]) + EVENT_US * (each not in near) for each in range(count)]
            job.stream = delays.index(min(delays))
        starts[job] = max(ready, stream_free[job.stream])
        stream_free[job.stream] = unit_free[unit_of(job)] = starts[job] + job.time_us
    return [*inputs, *sorted(starts, key=starts.__getitem__), *outputs]


def fewest_events(jobs: Sequence[Job]) -> list[tuple[int, ...]]:
    """For each job, those to wait for. What its stream or another event already implies is left out."""
    ids = {job: id for id, job in enumerate(jobs)}
    clocks = Clocks()
    for job in jobs:
        implied = clocks.at_start(job.stream, ())
        waits = []
        for id in sorted((ids[need] for need in job.needs), reverse=True):
            if implied.get(jobs[id].stream, -1) < id:
                waits.append(id)
                implied = _latest([implied, clocks.at_end[id]])
        clocks.add(job.stream, tuple(reversed(waits)))
    return clocks.waits


class Clocks:
    """What is sure to have ended before what, whichever legal order the device takes."""

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        self.at_end: list[Clock] = []
        self.streams: list[int] = []
        self.waits: list[tuple[int, ...]] = []
        self._last: dict[int, Clock] = {}
        for task in tasks:
            self.add(task.stream, task.waits)

    def at_start(self, stream: int, waits: Sequence[int]) -> Clock:
        return _latest([self._last.get(stream, {}), *(self.at_end[id] for id in waits)])

    def add(self, stream: int, waits: tuple[int, ...]) -> None:
        self._last[stream] = self.at_start(stream, waits) | {stream: len(self.at_end)}
        self.at_end.append(self._last[stream])
        self.streams.append(stream)
        self.waits.append(waits)

    def precedes(self, first: int, second: int) -> bool:
        return first != second and self.at_end[second].get(self.streams[first], -1) >= first


def _latest(clocks: Sequence[Clock]) -> Clock:
    merged = dict(clocks[0])
    for clock in clocks[1:]:
        for stream, id in clock.items():
            merged[stream] = max(id, merged.get(stream, -1))
    return merged
