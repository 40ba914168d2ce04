"""One kernel up close: what bounds it, its tiles on each pipe, and the arithmetic behind its time."""

from itertools import islice
from typing import NamedTuple

from ..device import Device
from ..links import Exchange
from ..timing import Pipe, Timing, duration_us, startup_cycles
from .profile import TaskRun

NOTICEABLE_US = 0.005


class TileRun(NamedTuple):
    pipe: str
    number: int
    start_us: float  # on the profile's clock
    duration_us: float


def bound_of(timing: Timing, unit: str, device: Device) -> str:
    """What the kernel spends most of its time on: a pipe, "DRAM", "L2" or "launch"."""
    busy = {stage.pipe: stage.busy * timing.tiles for stage in timing.stages}
    bus = busy.pop(Pipe.MTE2, 0) + busy.pop(Pipe.MTE3, 0)
    cycles = {
        "launch": device.launch_us * device.clock_mhz + startup_cycles(unit, device) + 2 * timing.latency,
        "DRAM" if timing.dram_cycles > bus / 2 else "L2": bus,
        **{pipe.value: each for pipe, each in busy.items()},
    }
    return max(cycles, key=cycles.__getitem__)


def tiles_of(run: TaskRun, device: Device, limit: int = 64) -> list[TileRun]:
    """The first `limit` tiles of the busiest core, on each pipe. A copy or a host op has none."""
    timing = run.timing
    if timing is None or not timing.cycles:
        return []
    start = run.start_us + device.launch_us
    scale = (run.end_us - start) / timing.cycles  # more than a cycle's length if it had to share DRAM
    tiles = islice(timing.expand(), limit * len(timing.stages))
    return [
        TileRun(tile.pipe.value, tile.number, start + tile.start * scale, tile.cycles * scale)
        for tile in tiles
    ]


def explain(run: TaskRun, device: Device) -> list[str]:
    """The arithmetic behind a run's time, a sentence to a line."""
    kernel, timing = run.work, run.timing
    if run.exchange:
        return _explain_collective(run, run.exchange, device)
    if kernel is None or timing is None:
        return [_explain_other(run, device)]
    stages = " + ".join(f"{stage.pipe} {stage.busy + stage.stall:,.0f}" for stage in timing.stages)
    first = sum(stage.busy + stage.stall for stage in timing.stages)
    alone = duration_us(timing, device)
    lines = [
        f"{kernel.name} runs on {kernel.cores} {kernel.unit} core{'s' * (kernel.cores > 1)}.",
        *kernel.notes,
        f"A core loads {kernel.loaded:,.0f} B and stores {kernel.stored:,.0f} B. "
        f"In all, {run.dram_bytes:,.0f} B miss L2.",
        f"One tile takes {stages} = {first:,.0f} cycles.",
        *(
            f"Of {stage.pipe}'s, {stage.stall:,.0f} are waits for a bus or a buffer that other pipes hold."
            for stage in timing.stages
            if stage.stall >= 0.5
        ),
    ]
    if timing.tiles > 1:
        pace = "the longest stage sets the pace" if timing.double_buffered else "one buffer, so none overlap"
        lines.append(f"{timing.tiles:,} tiles: {pace}.")
    lines.append(
        f"{timing.setup:,.0f} to set up + 2 × {timing.latency:g} of latency + {first:,.0f} "
        f"+ {timing.tiles - 1:,} × {timing.period:,.0f} = {timing.cycles:,.0f} cycles."
    )
    lines.append(
        f"{timing.cycles:,.0f} cycles at {device.clock_mhz:g} MHz + {device.launch_us:g} µs to launch "
        f"= {alone:,.2f} µs."
    )
    if run.duration_us - alone > NOTICEABLE_US:
        lines.append(f"Sharing DRAM with other tasks adds {run.duration_us - alone:,.2f} µs.")
    if not run.calibrated:
        lines.append("Uncalibrated: no measurement stands behind this kernel on this device.")
    return lines


def _explain_collective(run: TaskRun, exchange: Exchange, device: Device) -> list[str]:
    link, alone = device.link, device.launch_us + exchange.link_us + exchange.vector_us
    lines = [
        f"{run.op} holds the links of the devices {', '.join(map(str, run.devices))}, "
        f"which send {run.nbytes:,} B in all.",
        exchange.note,
        *(
            f"Round {number}: {link.latency_us:g} µs + {nbytes:,} B on the busiest link at "
            f"{link.gb_per_s:g} GB/s = {link.time_us(nbytes):,.2f} µs."
            for number, nbytes in enumerate(exchange.busiest, 1)
        ),
        f"The norm takes {exchange.vector_us:,.2f} µs of the vector cores." if exchange.vector_us else "",
        f"With {device.launch_us:g} µs to launch, that is {alone:,.2f} µs.",
    ]
    if run.duration_us - alone > NOTICEABLE_US:
        lines.append(f"Waiting for DRAM or for cores adds {run.duration_us - alone:,.2f} µs.")
    return [*filter(None, lines), "Uncalibrated: the link's figures are assumed."]


def _explain_other(run: TaskRun, device: Device) -> str:
    host = device.host
    if run.bound == "link":
        rate = f"{host.link_latency_us:g} µs + {run.nbytes:,} B at {host.link_gb_per_s:g} GB/s"
        return f"A copy over the host's link: {rate} = {run.duration_us:,.2f} µs."
    if run.bound == "DRAM":
        return f"It loads {run.nbytes:,} B of weights into L2, and shares DRAM with the kernels beside it."
    return (
        f"An estimate for the host: {host.op_us:g} µs, plus the longer of its arithmetic at "
        f"{host.gflops:g} GFLOP/s and its bytes at {host.memory_gb_per_s:g} GB/s."
    )
