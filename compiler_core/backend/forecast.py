"""Chooses each job's stream, and the order of the jobs, by a forecast of when each could start."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .jobs import Job
from .program import TaskKind
from .streams import Streams

EVENT_US = 2.0  # a kernel leaves its inputs' stream only if it then starts at least this much sooner


@dataclass
class Forecast:
    """The jobs that have been given a stream so far, and when they should run."""

    streams: Streams
    starts: dict[Job, float] = field(default_factory=dict)
    ends: dict[Job, float] = field(default_factory=dict)
    _last: dict[int, Job] = field(default_factory=dict)  # on each stream

    def start_on(self, stream: int, job: Job) -> float:
        """It waits for its inputs, for its stream, and for other streams to leave it its cores or links."""
        start = max(self.ends.get(each, 0.0) for each in (*job.needs, self._last.get(stream, job)))
        held = dict(job.shares)
        for other in sorted(self._last.values(), key=self.ends.__getitem__, reverse=True):
            held = {pool: share + other.shares.get(pool, 0.0) for pool, share in held.items()}
            if any(share > 1.001 for share in held.values()):
                return max(start, self.ends[other])
        return start

    def best_stream(self, job: Job) -> int:
        choices = self.streams.choices(job)
        if len(choices) == 1:
            return choices[0]
        near = {need.stream for need in job.needs if need.stream in choices} or {choices[0]}
        return min(choices, key=lambda each: self.start_on(each, job) + EVENT_US * (each not in near))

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

    Of the jobs that are ready, the next is that with the longest way to the end of the graph. But where
    links or side streams are to run beside the rest, it is that which can start soonest, and the way only
    breaks ties: a stream that took the more urgent job would stand idle until that job's input arrived.

    The longest way interleaves independent batches, so that all reach the links late and together. With
    links, the order in which the graph was written is therefore tried as well.
    """
    urgencies = [_ways(jobs)]
    if any(job.kind is TaskKind.LINK for job in jobs):
        urgencies.append([-float(index) for index in range(len(jobs))])
        urgencies.sort(key=lambda each: max(_forecast(jobs, streams, each).ends.values()))
    return _forecast(jobs, streams, urgencies[0]).in_order(jobs)


def _forecast(jobs: Sequence[Job], streams: Streams, ways: Sequence[float]) -> Forecast:
    forecast, users = Forecast(streams), _users(jobs)
    fills_gaps = any(job.kind is TaskKind.LINK or job.node.side_stream for job in jobs)
    missing = [len(job.needs) for job in jobs]
    ready = sorted((0.0, -ways[index], index) for index, count in enumerate(missing) if not count)
    while ready:
        assumed, urgency, index = heapq.heappop(ready)
        job = jobs[index]
        stream = forecast.best_stream(job)
        if fills_gaps and (start := forecast.start_on(stream, job)) > assumed:
            heapq.heappush(ready, (start, urgency, index))
            continue
        forecast.add(job, stream)
        for user in users[job]:
            missing[user] -= 1
            if not missing[user]:
                heapq.heappush(ready, (0.0, -ways[user], user))
    return forecast


def _users(jobs: Sequence[Job]) -> dict[Job, list[int]]:
    users: dict[Job, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        for need in job.needs:
            users[need].append(index)
    return users


def _ways(jobs: Sequence[Job]) -> list[float]:
    """From the start of each job to the end of the graph."""
    after: dict[Job, float] = defaultdict(float)
    for job in reversed(jobs):
        for need in job.needs:
            after[need] = max(after[need], job.time_us + after[job])
    return [job.time_us + after[job] for job in jobs]
