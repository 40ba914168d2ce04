"""The list scheduler: chooses the order of the jobs, and each one's stream, by when it could start."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from compiler_core.program import TaskKind

from .jobs import FULL, Job
from .streams import Streams


@dataclass
class ListScheduler:
    """The jobs that have been given a stream so far, and when they should run."""

    streams: Streams
    starts: dict[Job, float] = field(default_factory=dict)
    ends: dict[Job, float] = field(default_factory=dict)
    _last: dict[int, Job] = field(default_factory=dict)  # on each stream

    def inputs_ready(self, job: Job) -> float:
        return max((self.ends.get(need, 0.0) for need in job.needs), default=0.0)

    def start_on(self, stream: int, job: Job) -> float:
        """It waits for its inputs, for its stream, and for other streams to leave it its cores or links."""
        start = max(self.inputs_ready(job), self.ends[self._last[stream]] if stream in self._last else 0.0)
        held = dict(job.shares)
        for other in sorted(self._last.values(), key=self.ends.__getitem__, reverse=True):
            held = {pool: share + other.shares.get(pool, 0.0) for pool, share in held.items()}
            if any(share > FULL for share in held.values()):
                return max(start, self.ends[other])
        return start

    def best_stream(self, job: Job) -> int:
        """That on which it starts soonest. A tie goes to a stream of its inputs, which saves an event."""
        choices = self.streams.choices(job)
        if len(choices) == 1:
            return choices[0]
        near = {need.stream for need in job.needs}
        return min(choices, key=lambda each: (self.start_on(each, job), each not in near))

    def add(self, job: Job, stream: int) -> None:
        """Puts a job at the end of a stream. All that it needs must have been added."""
        job.stream = stream
        if not job.is_transfer:
            self.starts[job] = self.start_on(stream, job)
            self.ends[job], self._last[stream] = self.starts[job] + job.time_us, job

    def in_order(self, jobs: Sequence[Job]) -> list[Job]:
        """The copies of the graph's inputs, then the work by its start, then the copies of the outputs."""
        inputs = [job for job in jobs if job.is_transfer and job.kind is TaskKind.TO_DEVICE]
        outputs = [job for job in jobs if job.is_transfer and job.kind is TaskKind.TO_HOST]
        return [*inputs, *sorted(self.starts, key=self.starts.__getitem__), *outputs]


def spread_over_streams(jobs: Sequence[Job], streams: Streams) -> list[Job]:
    """Gives each job a stream, and sorts them by when they should start.

    Of the jobs that are ready, the next is the one with the longest critical path. But where
    links or side streams are to run beside the rest, it is that which can start soonest, and the path only
    breaks ties: a stream that took the more urgent job would stand idle until that job's input arrived.

    The critical path interleaves independent batches, so that all reach the links late and together. With
    links, the order in which the graph was written is therefore tried as well.
    """
    orders = [[-length for length in _critical_path_lengths(jobs)]]
    if any(job.kind is TaskKind.LINK for job in jobs):
        orders.append(list(range(len(jobs))))
        orders.sort(key=lambda ranks: max(_list_schedule(jobs, streams, ranks).ends.values()))
    return _list_schedule(jobs, streams, orders[0]).in_order(jobs)


def _list_schedule(jobs: Sequence[Job], streams: Streams, ranks: Sequence[float]) -> ListScheduler:
    """The job of the lowest rank is the most urgent."""
    scheduler, users, ready = ListScheduler(streams), _users(jobs), _Ready()
    fills_gaps = any(job.kind is TaskKind.LINK or job.node.side_stream for job in jobs)
    missing = [len(job.needs) for job in jobs]
    for index in (index for index, count in enumerate(missing) if not count):
        ready.push(0.0, _Entry(ranks[index], index))
    while ready.heap:
        assumed, entry = heapq.heappop(ready.heap)
        job = jobs[entry.job]
        stream = scheduler.best_stream(job)
        if fills_gaps:
            start, wants = scheduler.start_on(stream, job), (streams.choices(job), *job.shares.items())
            if start > assumed:
                ready.push(start, entry, wants if start > scheduler.inputs_ready(job) else None)
                continue
            ready.leave(start, entry, wants)
        scheduler.add(job, stream)
        for user in users[job]:
            missing[user] -= 1
            if not missing[user]:
                ready.push(0.0, _Entry(ranks[user], user))
    return scheduler


class _Entry(NamedTuple):
    rank: float
    job: int


class _Ready:
    """The jobs whose needs have been added, by the soonest that each might start, and then by rank.

    Jobs that wait only for the same streams and cores would all start at once. They stand in line, and only
    the first is in the heap: timing each again whenever one of them starts would take quadratic time.
    """

    def __init__(self) -> None:
        self.heap: list[tuple[float, _Entry]] = []
        self._first: dict[Hashable, _Entry] = {}
        self._behind: dict[Hashable, list[_Entry]] = defaultdict(list)

    def push(self, start: float, entry: _Entry, line: Hashable = None) -> None:
        if line and self._first.get(line, entry) < entry:
            heapq.heappush(self._behind[line], entry)
            return
        if line:
            self._first[line] = entry
        heapq.heappush(self.heap, (start, entry))

    def leave(self, start: float, entry: _Entry, line: Hashable) -> None:
        """If the job was the first in its line, the next takes its place."""
        if self._first.get(line) == entry:
            del self._first[line]
            if self._behind[line]:
                self.push(start, heapq.heappop(self._behind[line]), line)


def _users(jobs: Sequence[Job]) -> dict[Job, list[int]]:
    users: dict[Job, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        for need in job.needs:
            users[need].append(index)
    return users


def _critical_path_lengths(jobs: Sequence[Job]) -> list[float]:
    """The longest time from the start of each job to the end of the graph."""
    after: dict[Job, float] = defaultdict(float)
    for job in reversed(jobs):
        for need in job.needs:
            after[need] = max(after[need], job.time_us + after[job])
    return [job.time_us + after[job] for job in jobs]
