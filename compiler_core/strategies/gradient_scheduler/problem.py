"""Scheduling as a bare problem: tasks with times, and what each may run on. It knows nothing of graphs."""

import heapq
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from compiler_core.backend.schedule.jobs import FULL


class Way(NamedTuple):
    """A task on one of the units that can run it."""

    time_us: float
    shares: Mapping[str, float]  # of each pool of cores, the part that it holds

    def crowds(self, other: "Way") -> bool:
        return any(share + other.shares.get(pool, 0.0) > FULL for pool, share in self.shares.items())


class Work(NamedTuple):
    """A task. In a problem, each stands after those that it needs."""

    needs: tuple[int, ...]
    streams: tuple[int, ...]  # those that may take it
    ways: tuple[Way, ...]


class SchedulePlan(NamedTuple):
    order: tuple[int, ...]  # the tasks, each after those that it needs
    streams: tuple[int, ...]  # by task
    ways: tuple[int, ...]


def play(problem: Sequence[Work], plan: SchedulePlan) -> list[float]:
    """When each task ends. As on the device, it starts once its needs, its stream and the cores allow."""
    queues: dict[int, deque[int]] = defaultdict(deque)
    for task in plan.order:
        queues[plan.streams[task]].append(task)
    urgency = {task: position for position, task in enumerate(plan.order)}
    ends: dict[int, float] = {}
    running: list[tuple[float, int]] = []
    now = 0.0

    def way(task: int) -> Way:
        return problem[task].ways[plan.ways[task]]

    def can_start(task: int) -> bool:
        others = [other for _, other in running]
        if task in others or any(need not in ends for need in problem[task].needs):
            return False
        return all(
            share + sum(way(other).shares.get(pool, 0.0) for other in others) <= FULL
            for pool, share in way(task).shares.items()
        )

    while len(ends) < len(problem):
        for task in sorted((queue[0] for queue in queues.values() if queue), key=urgency.__getitem__):
            if can_start(task):
                heapq.heappush(running, (now + way(task).time_us, task))
        now = running[0][0]
        while running and running[0][0] == now:
            task = queues[plan.streams[heapq.heappop(running)[1]]].popleft()
            ends[task] = now
    return [ends[task] for task in range(len(problem))]


def total_time(problem: Sequence[Work], plan: SchedulePlan) -> float:
    return max(play(problem, plan), default=0.0)


def lower_bound(problem: Sequence[Work]) -> float:
    """No plan beats the longest chain, the work of the busiest pool, or that of the busiest streams."""
    ends: list[float] = []
    loads: dict[Hashable, float] = defaultdict(float)
    for work in problem:
        fastest = min(way.time_us for way in work.ways)
        ends.append(max((ends[need] for need in work.needs), default=0.0) + fastest)
        loads["streams", work.streams] += fastest / len(work.streams)
        for pool in work.ways[0].shares:
            loads["pool", pool] += min(way.time_us * way.shares.get(pool, 0.0) for way in work.ways)
    return max([0.0, *ends, *loads.values()])
