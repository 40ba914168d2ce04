"""From a kernel's work to its time.

A core cuts its share of the work into equal tiles, and each tile passes through the pipes in turn. With two
buffers between pipes, one tile loads while the last is computed, so the slowest pipe sets the pace:

    MTE2    1111 2222 3333
    VECTOR       11   22   33            time = (sum of the stages) + (tiles − 1) × (the longest stage)
    MTE3           1    2    3
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from compiler_core.target import CUBE, VECTOR

from .device import Device


class Pipe(StrEnum):
    """In the order in which a tile passes through them."""

    MTE2 = "MTE2"  # loads from global memory
    MTE1 = "MTE1"  # moves L1 to L0A and L0B
    CUBE = "CUBE"
    FIXPIPE = "FIXPIPE"  # drains L0C
    VECTOR = "VECTOR"
    SCALAR = "SCALAR"
    MTE3 = "MTE3"  # stores to global memory


@dataclass(frozen=True, eq=False)
class Kernel:
    """The work of one kernel on one set of shapes. Cycles and bytes are those of its busiest core."""

    unit: str
    cores: int
    tiles: int
    compute: Mapping[Pipe, float]  # cycles
    loaded: float  # bytes, counted as often as they are loaded
    stored: float
    reads: tuple[int, ...]  # the distinct bytes that all cores read of each input
    written: int
    flops: float = 0
    load_bursts: float = 0  # contiguous runs, in a transfer with strides
    store_bursts: float = 0
    double_buffered: bool = True
    serial_cycles: float = 0  # work that no tile overlaps, such as waiting for all cores
    workspace_bytes: int = 0
    name: str = ""  # a factory gives a suffix at most, and its own name is put in front
    calibrated: bool = True
    notes: tuple[str, ...] = field(default=(), repr=False)  # how the figures came about


class Traffic(NamedTuple):
    """The bytes that miss L2, over all cores."""

    read: float = 0
    written: float = 0


class PipeStage(NamedTuple):
    """One tile's cycles on one pipe."""

    pipe: Pipe
    busy: float
    stall: float = 0  # waiting for a bus or a buffer that another pipe holds


class TileSpan(NamedTuple):
    pipe: Pipe
    number: int
    start: float  # cycles
    cycles: float


@dataclass(frozen=True)
class Timing:
    """A kernel's time when it has the device to itself."""

    stages: tuple[PipeStage, ...]
    tiles: int
    double_buffered: bool
    latency: float  # cycles until the first load starts, and again until the last store has landed
    setup: float  # cycles outside the tiles
    dram_cycles: float  # how long its traffic would take at DRAM's full rate

    @property
    def period(self) -> float:
        """Cycles from one tile to the next."""
        lengths = [stage.busy + stage.stall for stage in self.stages]
        return max(lengths) if self.double_buffered else sum(lengths)

    @property
    def cycles(self) -> float:
        first_tile = sum(stage.busy + stage.stall for stage in self.stages)
        return self.setup + 2 * self.latency + first_tile + (self.tiles - 1) * self.period

    def expand(self) -> Iterator[TileSpan]:
        """Plays the tiles one by one, which `cycles` sums up in closed form."""
        ends: list[list[float]] = []  # of the last two tiles, by stage
        for number in range(self.tiles):
            ready = ends[-1][-1] if ends and not self.double_buffered else self.setup + self.latency
            row = []
            for index, stage in enumerate(self.stages):
                pipe_free = ends[-1][index] if ends else 0
                buffer_free = ends[0][index + 1] if len(ends) == 2 and index + 1 < len(self.stages) else 0
                start = max(ready, pipe_free, buffer_free)
                ready = start + stage.busy + stage.stall
                row.append(ready)
                yield TileSpan(stage.pipe, number, start, stage.busy + stage.stall)
            ends = [*ends[-1:], row]


def time_kernel(kernel: Kernel, device: Device, traffic: Traffic) -> Timing:
    memory = device.memory
    read_rate = memory.l2_read_bytes_per_cycle * memory.l2_efficiency
    write_rate = memory.l2_write_bytes_per_cycle * memory.l2_efficiency
    load = _transfer_cycles(kernel.loaded, traffic.read / kernel.cores, read_rate, kernel, device)
    store = _transfer_cycles(kernel.stored, traffic.written / kernel.cores, write_rate, kernel, device)
    busy = {
        **kernel.compute,
        Pipe.MTE2: kernel.compute.get(Pipe.MTE2, 0) + load + kernel.load_bursts * memory.burst_cycles,
        Pipe.MTE3: store + kernel.store_bursts * memory.burst_cycles,
    }
    tiles, slowest = kernel.tiles, max(busy, key=busy.__getitem__)
    # The first tile has no other to wait for.
    stall = (_steady_cycles(busy, kernel, device) - busy[slowest]) * (tiles - 1) / tiles
    stages = tuple(
        PipeStage(
            pipe, busy[pipe] / tiles, stall / tiles if pipe is slowest and kernel.double_buffered else 0
        )
        for pipe in Pipe
        if busy.get(pipe) or pipe is slowest
    )
    dram_cycles = sum(traffic) / device.dram_bytes_per_cycle
    setup = startup_cycles(kernel.unit, device) + kernel.serial_cycles
    return Timing(stages, tiles, kernel.double_buffered, memory.latency_cycles, setup, dram_cycles)


def startup_cycles(unit: str, device: Device) -> float:
    return device.startup_cycles + (device.cube.startup_cycles if unit == CUBE else 0)


def _transfer_cycles(moved: float, missed: float, l2_rate: float, kernel: Kernel, device: Device) -> float:
    dram_rate = min(l2_rate, device.dram_bytes_per_cycle / kernel.cores)
    return max(moved - missed, 0) / l2_rate + missed / dram_rate


def _steady_cycles(busy: Mapping[Pipe, float], kernel: Kernel, device: Device) -> float:
    """The pace once all pipes are at work. Loads and stores share one bus, so their times add up."""
    bus = busy[Pipe.MTE2] + busy[Pipe.MTE3]
    vector = max(busy.get(Pipe.VECTOR, 0), busy.get(Pipe.SCALAR, 0))
    if kernel.unit != CUBE:
        return max(bus, vector)
    matrix = max(busy.get(pipe, 0) for pipe in (Pipe.MTE1, Pipe.CUBE, Pipe.FIXPIPE))
    arithmetic = _overlapped(matrix, vector, device.cube.vector_overlap)
    return _overlapped(arithmetic, bus, device.cube.memory_overlap)


def _overlapped(a: float, b: float, overlap: float) -> float:
    return a + b - overlap * min(a, b)


def core_pools(device: Device) -> dict[str, int]:
    """Where a vector unit is part of a cube core, every kernel draws on one pool."""
    if device.vector.separate:
        return {CUBE: device.cube.cores, VECTOR: device.vector.cores}
    return {CUBE: max(device.cube.cores, device.vector.cores)}


def cores_held(kernel: Kernel, device: Device) -> dict[str, int]:
    """By pool. A cube kernel with an epilogue also holds the vector cores beside its own."""
    if not device.vector.separate:
        return {CUBE: kernel.cores}
    if kernel.unit != CUBE:
        return {VECTOR: kernel.cores}
    if not kernel.compute.get(Pipe.VECTOR):
        return {CUBE: kernel.cores}
    return {CUBE: kernel.cores, VECTOR: min(kernel.cores * device.vectors_per_cube, device.vector.cores)}


def duration_us(timing: Timing, device: Device) -> float:
    return device.launch_us + timing.cycles / device.clock_mhz
