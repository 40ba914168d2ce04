"""Streams and events.

The tasks of one stream run in order. An event makes a task wait for one on another stream. Together they
say what is sure to have ended when a task starts, which a vector clock sums up: for each stream, the last
such task.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from compiler_core.program import STREAMS_EACH, Task, TaskKind

from .jobs import Job

Clock = dict[int, int]

# On each device, these follow the streams for kernels. After them come the side streams.
_AFTER_KERNELS = {
    TaskKind.HOST: 0,
    TaskKind.TO_DEVICE: 1,
    TaskKind.TO_HOST: 1,
    TaskKind.PREFETCH: 2,
    TaskKind.LINK: 3,
}


@dataclass(frozen=True)
class Streams:
    """The streams of each device."""

    count: int  # those for the kernels that ask for no side stream

    def choices(self, job: Job) -> range:
        """The streams that the job may be put on."""
        first = job.device * STREAMS_EACH
        if job.node.side_stream and (job.kind is TaskKind.KERNEL or job.usage):
            only = first + self.count + _AFTER_KERNELS[TaskKind.LINK] + job.node.side_stream
        elif job.kind is not TaskKind.KERNEL:
            only = first + self.count + _AFTER_KERNELS[job.kind]
        else:
            return range(first, first + self.count)
        return range(only, only + 1)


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
