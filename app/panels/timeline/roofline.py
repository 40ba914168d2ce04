"""The roofline: each kernel's speed against its arithmetic per byte, under what the device can reach."""

import heapq
import math
from collections.abc import Mapping, Sequence

from dash import html

from device_sim import Device
from device_sim.profiles.profile import TaskRun

from ...drawing.labels import count
from ...session.requests import Json
from ..base import Children
from ..lowered_program import LoweredProgram
from ..widgets.elements import empty
from ..widgets.formatting import microseconds
from ..widgets.plotting import MOST_MARKS, graph, key_entry, line, tooltip, unit_colour

GRAPH = "roofline-figure"
SYMBOLS = {"cube": "square", "vector": "circle", "scalar": "diamond"}  # so that colour is not all
DASHES = {"DRAM": "solid", "L2": "dot"}


def intensity(run: TaskRun) -> float:
    return run.flops / run.nbytes


def speed(run: TaskRun) -> float:
    """In FLOP/s."""
    return run.flops / run.duration_us * 1e6


def draw(lowered: LoweredProgram) -> Children:
    kernels, colours, device = lowered.profile.kernels, lowered.page.colours, lowered.profile.device
    working = [run for run in kernels if run.flops and run.nbytes and run.duration_us]
    if not working:
        return empty("No kernel on the device does arithmetic, so the roofline has no points.")
    shown = heapq.nlargest(MOST_MARKS, working, key=lambda run: run.duration_us)
    units = [unit for unit in SYMBOLS if any(run.unit == unit for run in shown)]
    traces = [
        *_roofs(device, working, colours["faint"]),
        *(_points(lowered, unit, shown) for unit in units),
        _ring([run for run in working if lowered.runs and run is lowered.runs[0]], colours["text"]),
    ]
    layout = {
        "xaxis": {"type": "log", "dtick": 1, "tickformat": "~g", "ticksuffix": " FLOP/B"},
        "yaxis": {"type": "log", "tickformat": "~s", "ticksuffix": "FLOP/s", "ticklabelstandoff": 6},
        "margin": {"l": 8, "r": 18, "t": 10, "b": 20},  # room for the highest roof's name
    }
    idle, slopes = len(kernels) - len(working), _bandwidths(device)
    left_out = f"{count(idle, 'kernel')} with no arithmetic on the device cannot be drawn"
    key = [
        html.Span(f"{idle:,} with no arithmetic", title=left_out) if idle else None,
        *(key_entry(unit, SYMBOLS[unit], unit_colour(unit)) for unit in units),
        *(key_entry(f"{name} {slopes[name] / 1e9:,.0f} GB/s", DASHES[name], "faint") for name in slopes),
    ]
    return graph(lowered.page, GRAPH, traces, layout, key)


def _ring(runs: Sequence[TaskRun], colour: str) -> Json:
    return {
        "name": "selection",
        "mode": "markers",
        "x": list(map(intensity, runs)),
        "y": list(map(speed, runs)),
        "marker": {"symbol": "circle-open", "size": 20, "color": colour, "line": {"width": 2}},
        "hoverinfo": "skip",
        "cliponaxis": False,
    }


def _points(lowered: LoweredProgram, unit: str, longest_first: Sequence[TaskRun]) -> Json:
    """A point grows with its time, so the eye goes to the kernels that matter."""
    runs = [run for run in longest_first if run.unit == unit]
    colours = lowered.page.colours
    sizes = [4 + 7 * math.sqrt(run.duration_us / longest_first[0].duration_us) for run in runs]
    return {
        "name": unit,
        "mode": "markers",
        "x": list(map(intensity, runs)),
        "y": list(map(speed, runs)),
        "customdata": list(map(lowered.node_name, runs)),
        "hoverinfo": "text",
        "hovertext": list(map(_tooltip, runs)),
        "marker": {
            "symbol": SYMBOLS[unit],
            "size": sizes,
            "color": colours[unit_colour(unit)],
            "opacity": 0.85,
            "line": {"color": colours["muted"], "width": 0.5},
        },
    }


def _tooltip(run: TaskRun) -> str:
    return tooltip(
        run.name,
        f"{run.kernel} · {microseconds(run.duration_us)} · bound by {run.bound}",
        f"{speed(run) / 1e9:,.2f} GFLOP/s at {intensity(run):,.2f} FLOP per byte",
    )


def _bandwidths(device: Device) -> Mapping[str, float]:
    """In bytes a second. A kernel whose operands are in L2 may rise above DRAM's slope."""
    cores = max(device.cube.cores, device.vector.cores)
    l2 = cores * device.memory.l2_read_bytes_per_cycle * device.clock_mhz * 1e6
    return {"DRAM": device.memory.dram_gb_per_s * 1e9, "L2": l2}


def _roofs(device: Device, runs: Sequence[TaskRun], colour: str) -> list[Json]:
    """A slope for each memory, and a ceiling for each unit."""
    peaks = {"cube": device.peak_tflops * 1e12, "vector": device.peak_vector_tflops * 1e12}
    slopes, top = _bandwidths(device), max(peaks.values())
    fastest = max(slopes.values())
    left = min(peaks["vector"] / fastest, *map(intensity, runs)) / 1.5
    right = max(top / min(slopes.values()), *map(intensity, runs)) * 5
    roofs = [
        line(colour, [left, top / rate], [left * rate, top], dash=DASHES[name])
        for name, rate in slopes.items()
    ]
    for unit, peak in peaks.items():
        label = {
            "mode": "lines+markers+text",
            "text": ["", f"{unit} {peak / 1e12:.3g} TFLOP/s"],
            "textposition": "top left" if peak == top else "bottom left",
            "textfont": {"size": 10},
            "marker": {"size": 6, "opacity": 0},  # it keeps the words off the line
            "cliponaxis": False,
        }
        roofs.append(line(colour, [peak / fastest, right], [peak, peak]) | label)
    return roofs
