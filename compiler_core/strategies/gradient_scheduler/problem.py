"""Scheduling as a bare problem: tasks with times, and what each may run on. It knows nothing of graphs.

The terms are those of multi-mode project scheduling: a task is an activity, and each unit that can run it
gives it one mode.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from compiler_core.backend.schedule.jobs import FULL


class Mode(NamedTuple):
    """A task on one of the units that can run it."""

    time_us: float
    shares: Mapping[str, float]  # of each pool of cores, the part that it holds

    def crowds(self, other: "Mode") -> bool:
        return any(share + other.shares.get(pool, 0.0) > FULL for pool, share in self.shares.items())


class Activity(NamedTuple):
    """A task. In a problem, each stands after those that it needs."""

    needs: tuple[int, ...]
    streams: tuple[int, ...]  # those that may take it
    modes: tuple[Mode, ...]


class SchedulePlan(NamedTuple):
    order: tuple[int, ...]  # the tasks, each after those that it needs
    streams: tuple[int, ...]  # by task
    modes: tuple[int, ...]


def play(problem: Sequence[Activity], plan: SchedulePlan) -> list[float]:
    """When each task ends. As on the device, it starts once its needs, its stream and the cores allow."""
    queues: dict[int, deque[int]] = defaultdict(deque)
    for task in plan.order:
        queues[plan.streams[task]].append(task)
    urgency = {task: position for position, task in enumerate(plan.order)}
    ends: dict[int, float] = {}
    running: list[tuple[float, int]] = []
    now = 0.0

    def mode(task: int) -> Mode:
        return problem[task].modes[plan.modes[task]]

    def can_start(task: int) -> bool:
        others = [other for _, other in running]
        if task in others or any(need not in ends for need in problem[task].needs):
            return False
        return all(
            share + sum(mode(other).shares.get(pool, 0.0) for other in others) <= FULL
            for pool, share in mode(task).shares.items()
        )

    while len(ends) < len(problem):
        for task in sorted((queue[0] for queue in queues.values() if queue), key=urgency.__getitem__):
            if can_start(task):
                heapq.heappush(running, (now + mode(task).time_us, task))
        now = running[0][0]
        while running and running[0][0] == now:
            task = queues[plan.streams[heapq.heappop(running)[1]]].popleft()
            ends[task] = now
    return [ends[task] for task in range(len(problem))]


def total_time(problem: Sequence[Activity], plan: SchedulePlan) -> float:
    return max(play(problem, plan), default=0.0)


def lower_bound(problem: Sequence[Activity]) -> float:
    """No plan beats the longest chain, the work of the busiest pool, or that of the busiest streams."""
    ends: list[float] = []
    loads: dict[Hashable, float] = defaultdict(float)
    for activity in problem:
        fastest = min(mode.time_us for mode in activity.modes)
        ends.append(max((ends[need] for need in activity.needs), default=0.0) + fastest)
        loads["streams", activity.streams] += fastest / len(activity.streams)
        for pool in activity.modes[0].shares:
            loads["pool", pool] += min(mode.time_us * mode.shares.get(pool, 0.0) for mode in activity.modes)
    return max([0.0, *ends, *loads.values()])
