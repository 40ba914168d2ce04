"""Streams and events.

The tasks of one stream run in order. An event makes a task wait for one on another stream. Together they
say what is sure to have ended when a task starts, which a vector clock sums up: for each stream, the last
such task.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .jobs import Job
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

    Kernels get streams below `count`; the next two are for the host and for copies.
    """
    inputs = [job for job in jobs if job.is_transfer and job.kind is TaskKind.TO_DEVICE]
    outputs = [job for job in jobs if job.is_transfer and job.kind is TaskKind.TO_HOST]
    starts: dict[Job, float] = {}
    ends: dict[Job, float] = {}
    last: dict[int, Job] = {}  # on each stream

    def start_on(stream: int, job: Job) -> float:
        """It waits for its inputs, for its stream, and for other streams to leave it enough cores."""
        start = max((ends.get(each, 0.0) for each in (*job.needs, last.get(stream, job))), default=0.0)
        held = dict(job.shares)
        for other in sorted(last.values(), key=ends.__getitem__, reverse=True):
            held = {pool: share + other.shares.get(pool, 0.0) for pool, share in held.items()}
            if any(share > 1.001 for share in held.values()):
                return max(start, ends[other])
        return start

    for job in by_critical_path(jobs):
        job.stream = count if job.kind is TaskKind.HOST else count + 1
        if job.kind is TaskKind.KERNEL:
            near = {need.stream for need in job.needs if need.kind is TaskKind.KERNEL} or {0}
            options = [start_on(stream, job) + EVENT_US * (stream not in near) for stream in range(count)]
            job.stream = options.index(min(options))
        if not job.is_transfer:
            starts[job] = start_on(job.stream, job)
            ends[job], last[job.stream] = starts[job] + job.time_us, job
    return [*inputs, *sorted(starts, key=starts.__getitem__), *outputs]


def with_fewest_events(tasks: Sequence[Task]) -> tuple[Task, ...]:
    """The tasks without the waits that their streams, or their other waits, already imply."""
    clocks = Clocks()
    reduced = []
    for task in tasks:
        implied = clocks.at_start(task.stream, ())
        waits: list[int] = []
        for id in sorted(task.waits, reverse=True):
            if implied.get(tasks[id].stream, -1) < id:
                waits.insert(0, id)
                implied = _latest([implied, clocks.at_end[id]])
        reduced.append(replace(task, waits=tuple(waits)))
        clocks.add(reduced[-1])
    return tuple(reduced)


class Clocks:
    """What is sure to have ended before what, whichever legal order the device takes."""

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        self.at_end: list[Clock] = []
        self.streams: list[int] = []
        self._last: dict[int, Clock] = {}
        for task in tasks:
            self.add(task)

    def at_start(self, stream: int, waits: Sequence[int]) -> Clock:
        return _latest([self._last.get(stream, {}), *(self.at_end[id] for id in waits)])

    def add(self, task: Task) -> None:
        self._last[task.stream] = self.at_start(task.stream, task.waits) | {task.stream: task.id}
        self.at_end.append(self._last[task.stream])
        self.streams.append(task.stream)

    def precedes(self, first: int, second: int) -> bool:
        return first != second and self.at_end[second].get(self.streams[first], -1) >= first


def _latest(clocks: Sequence[Clock]) -> Clock:
    merged = dict(clocks[0])
    for clock in clocks[1:]:
        for stream, id in clock.items():
            merged[stream] = max(id, merged.get(stream, -1))
    return merged
