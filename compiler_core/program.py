"""What the compiler hands to a device: tasks on streams, and a place in memory for each tensor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from .ir import Graph, Ref

STREAMS_EACH = 10_000  # each device numbers its own streams: 20_001 is device 2's stream 1


class TaskKind(StrEnum):
    KERNEL = "kernel"
    HOST = "host"  # a node that falls back to the host, or one that runs nested graphs
    TO_DEVICE = "to device"
    TO_HOST = "to host"
    PREFETCH = "prefetch"  # a weight, into L2
    LINK = "link"  # a collective, which moves tensors between devices


@dataclass(frozen=True)
class Task:
    """It starts once the task before it on its stream, and those that it waits for, have ended."""

    id: int  # its index in the program's tasks
    kind: TaskKind
    name: str
    node: int  # the node that it runs; for a copy the tensor's producer, for a prefetch the weight's user
    stream: int
    waits: tuple[int, ...] = ()  # events: tasks on other streams
    tensor: Ref | None = None  # what a copy or prefetch moves
    nbytes: int = 0  # how much it moves; 0 where the size depends on values
    is_transfer: bool = False  # it copies a graph input in or an output out, which latency leaves out
    bodies: Mapping[str, Program] = field(default_factory=dict)  # their buffers lie in this task's workspace

    @property
    def device(self) -> int:
        """For a collective, the first of those that take part."""
        return self.stream // STREAMS_EACH


@dataclass(frozen=True)
class ArenaBuffer:
    """A block of the arena. Views and in-place results share the buffer of their input."""

    id: int
    name: str
    tensors: tuple[Ref, ...]  # empty for a kernel's workspace
    size: int  # with padding and alignment
    offset: int
    first: int  # the task that first writes it
    users: tuple[int, ...]  # every task that reads or writes it
    device: int = 0  # whose arena it lies in
    later_writers: tuple[int, ...] = ()  # if it is a Concat's: the tasks that write the other parts


@dataclass(frozen=True)
class MemoryPlan:
    """Activations and workspaces. Weights and a KV cache live elsewhere."""

    buffers: tuple[ArenaBuffer, ...]
    peak_bytes: int
    lower_bound_bytes: int  # the most that is live at once when the tasks run one by one, in their order
    no_reuse_bytes: int
    devices: Mapping[int, MemoryPlan] = field(default_factory=dict)  # if several: the plans that this sums
    weight_bytes: int = 0  # of the whole program, like the next
    cache_bytes: int = 0  # a decoder's keys and values, after a run
    is_checked: bool = True  # for overlaps; another compiler may not say enough for that

    @property
    def by_device(self) -> Mapping[int, MemoryPlan]:
        return self.devices or {0: self}


@dataclass(frozen=True)
class Program:
    graph: Graph
    tasks: tuple[Task, ...]  # in an order that respects every stream and event
    memory: MemoryPlan | None = None  # None until `plan_memory`
    partial: tuple[str, ...] = ()  # why times and sizes leave something out, as for value-dependent shapes

    def on(self, graph: Graph) -> Program:
        """The same program for a later version of its graph, in which only placements have changed."""
        tasks = tuple(
            replace(
                task,
                bodies={name: body.on(graph[task.node].attrs[name]) for name, body in task.bodies.items()},
            )
            if task.bodies
            else task
            for task in self.tasks
        )
        return replace(self, graph=graph, tasks=tasks)
