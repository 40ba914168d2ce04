"""What a simulation found. Time 0 is when the inputs have arrived, so their copies have negative times."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from compiler_core.ir import TensorDesc
from compiler_core.ir.handles import SUBGRAPH
from compiler_core.program import MemoryPlan, TaskKind

from ..cost_model import KernelCounters
from ..device import Device
from ..links import Exchange
from ..timing import Kernel, Timing
from .exposure import LinkUse, Span, link_use

COPY, PREFETCH = "copy", "prefetch"  # the units of tasks that only move bytes


@dataclass(frozen=True)
class TaskRun:
    """One task on the timeline."""

    index: int  # in the profile's runs
    task: int  # its id in its own program
    kind: TaskKind
    name: str
    node: int
    op: str
    unit: str  # "cube", "vector", "scalar", "host", "copy", "prefetch" or "link"
    stream: int  # among its own device's
    start_us: float
    duration_us: float
    origins: tuple[str, ...] = ()
    kernel: str = ""  # its name in the registry
    cores: int = 0
    pipes_us: Mapping[str, float] = field(default_factory=dict)  # how long each pipe of a core is busy
    bound: str = ""  # a pipe, "DRAM", "L2", "launch", "host" or "link"
    flops: float = 0
    nbytes: int = 0  # read and written, each byte counted once
    dram_bytes: float = 0  # those that missed L2
    calibrated: bool = False  # whether measurements of such a kernel stand behind its time
    is_transfer: bool = False  # it copies a graph input in or an output out, which latency leaves out
    depth: int = 0  # how deep it lies in nested programs
    repeats: int = 1  # a loop's first trip stands for all of them
    inputs: tuple[TensorDesc | None, ...] = field(default=(), repr=False)
    outputs: tuple[TensorDesc | None, ...] = field(default=(), repr=False)
    devices: tuple[int, ...] = (0,)  # several for a collective
    side_stream: int = 0  # the one that the graph asked for, if it runs on it
    # What `explain` and `tiles_of` work from.
    work: Kernel | None = field(default=None, repr=False, compare=False)
    timing: Timing | None = field(default=None, repr=False, compare=False)
    exchange: Exchange | None = field(default=None, repr=False, compare=False)

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us

    @property
    def stream_name(self) -> str:
        return f"side stream {self.side_stream}" if self.side_stream else f"stream {self.stream}"


class Event(NamedTuple):
    """One run waits for another on a different stream. Both are indices of runs."""

    source: int
    target: int


@dataclass(frozen=True)
class Profile:
    device: Device
    latency_us: float
    transfer_us: float  # copying inputs in and outputs out
    runs: tuple[TaskRun, ...]  # in the order in which they were let go
    events: tuple[Event, ...]
    critical_path: tuple[int, ...]  # indices of runs, each of which held up the next
    partial: tuple[str, ...]  # what the times leave out
    memory: MemoryPlan | None
    counters: KernelCounters = field(compare=False)

    @property
    def latency_range_us(self) -> tuple[float, float] | None:
        """Where four in five measurements of unseen networks fell. None if the chip has none."""
        accuracy = self.device.accuracy
        if accuracy.low == accuracy.high:
            return None
        return accuracy.low * self.latency_us, accuracy.high * self.latency_us

    @property
    def kernels(self) -> list[TaskRun]:
        """Device kernels and host ops, without the copies."""
        kinds = TaskKind.KERNEL, TaskKind.HOST
        return [run for run in self.runs if run.kind in kinds and run.op != SUBGRAPH]

    @property
    def collectives(self) -> list[TaskRun]:
        return [run for run in self.runs if run.kind is TaskKind.LINK]

    @cached_property
    def devices(self) -> list[int]:
        return sorted(
            {device for run in self.runs if run.kind is not TaskKind.HOST for device in run.devices}
        )

    @property
    def has_several_devices(self) -> bool:
        return any(self.devices)

    @cached_property
    def links(self) -> Mapping[int, LinkUse]:
        """By device."""

        def spans(kind: TaskKind, device: int) -> list[Span]:
            own = (run for run in self.runs if run.kind is kind and device in run.devices)
            return [Span(run.start_us, run.end_us, run.repeats) for run in own]

        return {
            each: link_use(spans(TaskKind.LINK, each), spans(TaskKind.KERNEL, each)) for each in self.devices
        }

    @property
    def communication(self) -> LinkUse:
        """That of the device on which the most stays exposed."""
        return max(self.links.values(), key=lambda each: each.exposed_us, default=LinkUse())

    @property
    def task_order(self) -> list[int]:
        """The ids of the outermost program's tasks, in a legal order: that in which they started."""
        return [run.task for run in self.runs if not run.depth]

    @property
    def calibrated_share(self) -> float:
        """How much of the kernels' time rests on measurements."""
        total = sum(run.duration_us * run.repeats for run in self.kernels)
        return sum(run.duration_us * run.repeats for run in self.kernels if run.calibrated) / (total or 1)

    @cached_property
    def time_by_bound(self) -> Mapping[str, float]:
        """The kernels' time by what bounds them, the most first."""
        times: dict[str, float] = defaultdict(float)
        for run in self.kernels:
            times[run.bound] += run.duration_us * run.repeats
        return dict(sorted(times.items(), key=lambda each: -each[1]))

    def to_json(self) -> dict[str, Any]:
        plans = self.memory.by_device if self.memory else {}
        return {
            "device": self.device.name,
            "latency_us": self.latency_us,
            "latency_range_us": list(self.latency_range_us or ()) or None,
            "transfer_us": self.transfer_us,
            "kernels": [_kernel_json(run) for run in self.kernels],
            "memory": _memory_json(self.memory, "weight_bytes", "cache_bytes"),
            "partial": list(self.partial),
            **_link_json(self.communication),
            "collectives": [_collective_json(run) for run in self.collectives],
            "devices": [
                {"device": device, **_link_json(use), "memory": _memory_json(plans.get(device))}
                for device, use in self.links.items()
            ],
        }


def _kernel_json(run: TaskRun) -> dict[str, Any]:
    keys = ("name", "op", "kernel", "unit", "stream", "start_us", "duration_us", "bound", "calibrated")
    more = {"repeats": run.repeats, "origins": list(run.origins), "device": run.devices[0]}
    return {key: getattr(run, key) for key in keys} | more


def _collective_json(run: TaskRun) -> dict[str, Any]:
    keys = ("name", "op", "start_us", "duration_us", "repeats")
    more = {"bytes": run.nbytes, "origins": list(run.origins), "devices": list(run.devices)}
    return {key: getattr(run, key) for key in keys} | more


def _link_json(use: LinkUse) -> dict[str, float]:
    return {"communication_us": use.busy_us, "exposed_communication_us": use.exposed_us}


def _memory_json(plan: MemoryPlan | None, *more: str) -> dict[str, int | None]:
    keys = ("peak_bytes", "lower_bound_bytes", "no_reuse_bytes", *more)
    return {key: getattr(plan, key, None) for key in keys}
