"""The roofline: each kernel's speed against its arithmetic per byte, under what the device can reach."""

import heapq
import math
from collections.abc import Sequence

from device_sim import Device, TaskRun

from ..drawing.labels import count
from .base import Children
from .kernel_lookup import Outcome
from .kernel_widgets import MOST_MARKS, Json, graph, microseconds, tooltip, unit_colour
from .widgets import empty

GRAPH = "roofline-figure"
SYMBOLS = {"cube": "square", "vector": "circle", "scalar": "diamond"}  # so that colour is not all


def intensity(run: TaskRun) -> float:
    return run.flops / run.nbytes


def gflops(run: TaskRun) -> float:
    return run.flops / run.duration_us / 1000


def draw(outcome: Outcome) -> Children:
    kernels, colours = outcome.profile.kernels, outcome.page.colours
    working = [run for run in kernels if run.flops and run.nbytes and run.duration_us]
    if not working:
        return empty(
            "No kernel on the device does arithmetic, so there is nothing to put under the roofline."
        )
    selected = [run for run in working if outcome.runs and run is outcome.runs[0]]
    shown = heapq.nlargest(MOST_MARKS, working, key=lambda run: run.duration_us)
    traces = [
        *_roofs(outcome.profile.device, working, colours),
        *(_points(outcome, unit, shown) for unit in SYMBOLS if any(run.unit == unit for run in shown)),
        {"x": list(map(intensity, selected)), "y": list(map(gflops, selected)), "mode": "markers"}
        | {"marker": {"symbol": "circle-open", "size": 22, "color": colours["text"], "line": {"width": 2}}}
        | {"name": "selection", "hoverinfo": "skip", "showlegend": False},
    ]
    idle = len(kernels) - len(working)
    left_out = f" ({count(idle, 'kernel')} without arithmetic on the device left out)" if idle else ""
    axis = {"type": "log", "dtick": 1, "exponentformat": "SI"}
    layout = {
        "xaxis": axis | {"title": _title(f"FLOP per byte{left_out}"), "exponentformat": "none"},
        "yaxis": axis | {"title": _title("GFLOP/s")},
    }
    return graph(outcome.page, GRAPH, traces, layout)


def _title(text: str) -> Json:
    return {"text": text, "standoff": 4, "font": {"size": 10.5}}


def _points(outcome: Outcome, unit: str, longest_first: Sequence[TaskRun]) -> Json:
    """A point grows with its time, so the eye goes to the kernels that matter."""
    runs = [run for run in longest_first if run.unit == unit]
    colours = outcome.page.colours
    sizes = [5 + 8 * math.sqrt(run.duration_us / longest_first[0].duration_us) for run in runs]
    return {
        "name": unit,
        "mode": "markers",
        "x": list(map(intensity, runs)),
        "y": list(map(gflops, runs)),
        "customdata": list(map(outcome.node_name, runs)),
        "hoverinfo": "text",
        "hovertext": list(map(_tooltip, runs)),
        "marker": {
            "symbol": SYMBOLS[unit],
            "size": sizes,
            "color": colours[unit_colour(unit)],
            "opacity": 0.85,
        }
        | {"line": {"color": colours["surface"], "width": 0.5}},
    }


def _tooltip(run: TaskRun) -> str:
    return tooltip(
        run.name,
        f"{run.kernel} · {microseconds(run.duration_us)} · bound by {run.bound}",
        f"{gflops(run):,.1f} GFLOP/s at {intensity(run):,.2f} FLOP per byte",
    )


def _roofs(device: Device, runs: Sequence[TaskRun], colours: dict[str, str]) -> list[Json]:
    """A kernel whose operands are in L2 may rise above DRAM's slope, so L2 has one too."""
    cube, vector = device.peak_tflops * 1000, device.peak_vector_tflops * 1000
    dram = device.memory.dram_gb_per_s
    cores = max(device.cube.cores, device.vector.cores)
    l2 = cores * device.memory.l2_read_bytes_per_cycle * device.clock_mhz / 1000
    left = min(vector / l2, *map(intensity, runs)) / 2
    right = max(cube / dram, *map(intensity, runs)) * 3

    def roof(label: str, x: tuple[float, float], y: tuple[float, float], dash: str, place: str) -> Json:
        line = {"color": colours["faint"], "width": 1.25, "dash": dash}
        return {"x": x, "y": y, "mode": "lines+text", "line": line, "cliponaxis": False} | {
            "text": ["", label],
            "textposition": place,
            "textfont": {"size": 10},
            "hoverinfo": "skip",
            "showlegend": False,
        }

    def slope(name: str, gb_per_s: float, dash: str) -> Json:
        line = roof("", (left, cube / gb_per_s), (left * gb_per_s, cube), dash, "top left")
        return line | {"name": f"{name} {gb_per_s:,.0f} GB/s", "mode": "lines", "showlegend": True}

    fastest = max(l2, dram)
    return [
        slope("DRAM", dram, "solid"),
        slope("L2", l2, "dot"),
        roof(
            f"cube {cube / 1000:.3g} TFLOP/s", (cube / fastest, right), (cube, cube), "solid", "bottom left"
        ),
        roof(
            f"vector {vector / 1000:.3g}", (vector / fastest, right), (vector, vector), "dash", "bottom left"
        ),
    ]
