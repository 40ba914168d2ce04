"""The timeline's figure: a lane for each stream and unit, a bar for each task, an arrow for each event."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from compiler_core.backend.program import TaskKind
from device_sim import MeasuredKernel, TaskRun
from device_sim.profile import Event

from ..drawing.labels import fused_ops, is_kernel, title_of
from .base import Children
from .kernel_lookup import Outcome
from .kernel_widgets import (
    MOST_MARKS,
    Json,
    band,
    graph,
    hatching,
    is_computation,
    microseconds,
    outline,
    tooltip,
    unit_colour,
)
from .timeline_files import Measurement

GRAPH = "timeline-figure"
UNITS = ("cube", "vector", "scalar", "host", "copy", "prefetch")
HALF = 0.34  # of a bar's thickness, where lanes lie 1 apart
FEWEST_LANES = 4  # fewer leave the rest of the height empty, so that bars stay slim
LANE_PIXELS = 15


class Lane(NamedTuple):
    """In the order in which lanes stand."""

    is_measured: bool
    is_aside: bool  # the host and the copies come after the kernels
    stream: int
    unit: int

    @staticmethod
    def of(task: TaskRun | MeasuredKernel) -> Lane:
        unit = UNITS.index(task.unit)
        return Lane(isinstance(task, MeasuredKernel), unit >= UNITS.index("host"), task.stream, unit)

    @property
    def label(self) -> str:
        return f"{'measured' if self.is_measured else 'stream'} {self.stream} · {UNITS[self.unit]}"


class Bar(NamedTuple):
    lane: Lane
    start_us: float
    duration_us: float
    label: str
    tooltip: str
    node: str  # the name that a click selects
    is_doubtful: bool
    is_selected: bool


Rows = Mapping[Lane, int]


def draw(outcome: Outcome, measurement: Measurement | None) -> Children:
    profile, colours = outcome.profile, outcome.page.colours
    bars = [*_simulated(outcome), *(_measured(outcome, measurement) if measurement else ())]
    rows = {lane: row for row, lane in enumerate(sorted({bar.lane for bar in bars}))}
    own = {run.index for run in outcome.runs}
    events = _arrows(profile.runs, profile.events[:MOST_MARKS], rows, colours["faint"], 0.75)
    own_events = [event for event in profile.events if own.intersection(event)]
    traces = [
        *_bar_traces(bars, rows, colours),
        _critical_path([profile.runs[index] for index in profile.critical_path], rows, colours["text"]),
        events | {"name": "event", "showlegend": bool(profile.events)},
        _arrows(profile.runs, own_events, rows, colours["accent"], 1.5) | {"name": "selected events"},
    ]
    layout = {
        "xaxis": {"ticksuffix": " µs", "tickformat": ",~f", "hoverformat": ",.1f"},
        "yaxis": _lane_axis(rows),
        "shapes": [*_dividers(rows, colours), *_selection(bars, rows, colours)],
        "showlegend": True,
    }
    return graph(outcome.page, GRAPH, traces, layout, 44 + LANE_PIXELS * len(rows))


def _lane_axis(rows: Rows) -> Json:
    ends = [max(len(rows), FEWEST_LANES) - 0.45, -0.55]
    return {"tickvals": list(rows.values()), "ticktext": [lane.label for lane in rows], "range": ends} | {
        "fixedrange": True,
        "showgrid": False,
        "ticklabelstandoff": 6,
    }


def _simulated(outcome: Outcome) -> Iterable[Bar]:
    own, critical = {run.index for run in outcome.runs}, set(outcome.profile.critical_path)
    for run in _longest(outcome.profile.runs, own):
        label = _label(outcome, run)
        notes = {
            "on the critical path": run.index in critical,
            "uncalibrated": is_computation(run) and not run.calibrated,
            "not part of the latency": run.is_transfer,
            f"the first of {run.repeats:,} trips": run.repeats > 1,
        }
        text = tooltip(
            run.name,
            " · ".join(filter(None, (label, run.kernel))),
            f"{microseconds(run.duration_us)} from {microseconds(run.start_us)}, bound by {run.bound}",
            ", ".join(note for note, holds in notes.items() if holds),
        )
        where = Lane.of(run), run.start_us, run.duration_us
        yield Bar(*where, label, text, outcome.node_name(run), notes["uncalibrated"], run.index in own)


def _longest(runs: Sequence[TaskRun], own: set[int]) -> list[TaskRun]:
    kept = heapq.nlargest(MOST_MARKS, runs, key=lambda run: (run.index in own, run.duration_us))
    return sorted(kept, key=lambda run: run.start_us)


def _label(outcome: Outcome, run: TaskRun) -> str:
    if not is_computation(run):
        return "weights" if run.kind is TaskKind.PREFETCH else run.kind
    node = outcome.index.by_id[run.node]
    inner = fused_ops(node) if is_kernel(node, outcome.page.compilation.registry) else [node]
    return " › ".join(map(title_of, inner[:4])) + " …" * (len(inner) > 4)


def _measured(outcome: Outcome, measurement: Measurement) -> Iterable[Bar]:
    for kernel, node in zip(measurement.kernels[:MOST_MARKS], measurement.nodes(outcome), strict=False):
        text = tooltip(
            kernel.name,
            f"{kernel.op} {kernel.input_shapes}".strip(),
            f"{microseconds(kernel.duration_us)} from {microseconds(kernel.start_us)}, measured",
        )
        where = Lane.of(kernel), kernel.start_us, kernel.duration_us
        is_selected = node is not None and node is outcome.selected
        yield Bar(*where, kernel.op or kernel.name, text, node.name if node else "", False, is_selected)


def _bar_traces(bars: Sequence[Bar], rows: Rows, colours: Mapping[str, str]) -> list[Json]:
    """One for each unit, and another for its uncalibrated bars. Every other bar of a lane is paler."""
    groups: dict[tuple[str, bool], list[tuple[Bar, float]]] = defaultdict(list)
    seen = dict.fromkeys(rows, 0)
    for bar in bars:
        groups[UNITS[bar.lane.unit], bar.is_doubtful].append((bar, 0.8 if seen[bar.lane] % 2 else 1))
        seen[bar.lane] += 1
    traces = []
    for (unit, is_doubtful), shaded in groups.items():
        own, shades = zip(*shaded, strict=True)
        marker = {"color": colours[unit_colour(unit)], "opacity": shades, "line": {"width": 0}}
        traces.append(
            {"type": "bar", "orientation": "h", "name": unit, "showlegend": False, "width": 2 * HALF}
            | {
                "base": [round(bar.start_us, 3) for bar in own],
                "x": [round(bar.duration_us, 3) for bar in own],
            }
            | {"y": [rows[bar.lane] for bar in own], "customdata": [bar.node for bar in own]}
            | {"hoverinfo": "text", "hovertext": [bar.tooltip for bar in own]}
            | {
                "meta": {"labels": [bar.label for bar in own]}
            }  # assets/device_figures.js writes those that fit
            | {"marker": marker | ({"pattern": hatching(colours)} if is_doubtful else {})}
        )
    if any(bar.is_doubtful for bar in bars):
        key = {"color": colours["grey"], "pattern": hatching(colours)}
        traces.append({"type": "bar", "orientation": "h", "name": "uncalibrated", "x": [None], "marker": key})
    return traces


def _critical_path(path: Sequence[TaskRun], rows: Rows, colour: str) -> Json:
    """A line under the bars that are on it."""
    x: list[float | None] = []
    y: list[float | None] = []
    for run in (run for run in path if Lane.of(run) in rows):
        row, start, end = rows[Lane.of(run)] + HALF + 0.08, round(run.start_us, 3), round(run.end_us, 3)
        if x[-2:] == [start, None] and y[-2] == row:
            x[-2] = end
        else:
            x += [start, end, None]
            y += [row, row, None]
    line = {"color": colour, "width": 2}
    return {"name": "critical path", "mode": "lines", "x": x, "y": y, "line": line, "hoverinfo": "skip"}


def _arrows(runs: Sequence[TaskRun], events: Iterable[Event], rows: Rows, colour: str, width: float) -> Json:
    """From the end of the task that is waited for to the start of the one that waits."""
    x: list[float | None] = []
    y: list[float | None] = []
    for source, target in ((runs[event.source], runs[event.target]) for event in events):
        if Lane.of(source) in rows and Lane.of(target) in rows:
            above, below = rows[Lane.of(source)], rows[Lane.of(target)]
            edge = HALF if above < below else -HALF
            x += [round(source.end_us, 3), round(target.start_us, 3), None]
            y += [above + edge, below - edge, None]
    heads = {"symbol": "arrow", "angleref": "previous", "size": [0, 5 + 2 * width, 0] * (len(x) // 3)}
    return {"mode": "lines+markers", "x": x, "y": y, "hoverinfo": "skip", "showlegend": False} | {
        "line": {"color": colour, "width": width},
        "marker": heads | {"color": colour, "opacity": 1, "line": {"width": 0}},
    }


def _dividers(rows: Rows, colours: Mapping[str, str]) -> list[Json]:
    """The measured lanes lie on a ground of their own."""
    measured = [row for lane, row in rows.items() if lane.is_measured]
    if not measured:
        return []
    ground = {
        "type": "rect",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": measured[0] - 0.5,
        "y1": measured[-1] + 0.5,
    }
    return [ground | {"fillcolor": colours["raised"], "line": {"width": 0}, "layer": "below"}]


def _selection(bars: Sequence[Bar], rows: Rows, colours: Mapping[str, str]) -> list[Json]:
    own = sorted((bar for bar in bars if bar.is_selected), key=lambda bar: bar.lane)[:20]
    spans = [(bar.start_us, bar.start_us + bar.duration_us) for bar in own]
    boxes = [
        outline(colours["text"], span, (rows[bar.lane] - HALF, rows[bar.lane] + HALF))
        for bar, span in zip(own, spans, strict=True)
    ]
    return [band(colours["accent"], *spans[0]), *boxes] if own else []
