"""The timeline's figure: its lanes, a bar for each task, and an arrow for each event."""

from __future__ import annotations

import heapq
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from compiler_core.program import TaskKind
from device_sim.profiles.profile import Event, Profile, TaskRun

from ...analysis.measured import MatchedProfile
from ...drawing.labels import fused_ops, is_kernel, title_of
from ...session.requests import Json
from ...session.state import Page
from ..base import Children
from ..lowered_program import LoweredProgram, is_computation
from ..widgets.formatting import microseconds, with_brief_paths
from ..widgets.plotting import (
    MOST_MARKS,
    band,
    from_to,
    graph,
    hatching,
    key_entry,
    line,
    outline,
    tooltip,
    unit_colour,
)
from .rows import Lane, lane_of, lanes_of, link_lane

GRAPH = "timeline-figure"
COPIES = {TaskKind.TO_DEVICE: "in", TaskKind.TO_HOST: "out", TaskKind.PREFETCH: "weight"}
HALF = 0.34  # of a bar's thickness, where lanes lie 1 apart
FEWEST_LANES = 4  # fewer leave the rest of the height empty, so that bars stay slim
LANE_PIXELS = (15, 40)  # at least and at most
AXIS_PIXELS = 24


class Bar(NamedTuple):
    lane: Lane
    start_us: float
    duration_us: float
    unit: str
    label: str
    tooltip: str
    node: str  # the name that a click selects
    is_uncalibrated: bool
    is_selected: bool


Rows = Mapping[Lane, int]


def draw(lowered: LoweredProgram, matched: MatchedProfile | None) -> Children:
    profile, colours = lowered.profile, lowered.page.colours
    bars = [*_simulated(lowered), *(_measured(lowered.page, matched) if matched else ())]
    rows = _rows(bars)
    own = {run.index for run in lowered.runs}
    events = _arrows(profile, profile.events[:MOST_MARKS], rows, colours["faint"], 1)
    own_events = [event for event in profile.events if own.intersection(event)]
    traces = [
        *([_exposed(profile, rows, colours["error"])] if profile.collectives else []),
        _critical_path(profile, rows, colours["text"]),
        events | {"name": "events"},
        _arrows(profile, own_events, rows, colours["accent"], 1.5) | {"name": "selected events"},
    ]
    key = [
        key_entry("uncalibrated", "hatched", "grey") if any(bar.is_uncalibrated for bar in bars) else None,
        key_entry("exposed", "thick", "error") if profile.collectives else None,
        key_entry("critical path", "thick", "text"),
        key_entry("event", "arrow", "faint") if profile.events else None,
    ]
    return _figure(lowered.page, bars, traces, key)


def draw_measured(page: Page, matched: MatchedProfile) -> Children:
    return _figure(page, list(_measured(page, matched)), [], [])


def _rows(bars: Sequence[Bar]) -> Rows:
    return {lane: row for row, lane in enumerate(sorted({bar.lane for bar in bars}))}


def _figure(page: Page, bars: Sequence[Bar], marks: Sequence[Json], key: list[Children]) -> Children:
    rows, colours = _rows(bars), page.colours
    whole = from_to(min(bar.start_us for bar in bars), max(bar.start_us + bar.duration_us for bar in bars))
    layout = {
        "xaxis": {"ticksuffix": " µs", "tickformat": ",~f", **whole},
        "yaxis": _lane_axis(rows),
        "shapes": [*_backgrounds(rows, colours), *_selection(bars, rows, colours)],
    }
    least, most = (AXIS_PIXELS + each * max(len(rows), FEWEST_LANES) for each in LANE_PIXELS)
    return graph(page, GRAPH, [*_bar_traces(bars, rows, colours), *marks], layout, key, (least, most))


def _lane_axis(rows: Rows) -> Json:
    return {
        "tickvals": list(rows.values()),
        "ticktext": [lane.label for lane in rows],
        "ticklabelstandoff": 6,
        "range": [max(len(rows), FEWEST_LANES) - 0.45, -0.5],
        "fixedrange": True,
        "showgrid": False,
    }


def _simulated(lowered: LoweredProgram) -> Iterable[Bar]:
    own, critical = {run.index for run in lowered.runs}, set(lowered.profile.critical_path)
    for run in _longest(lowered.profile.runs, own):
        label = _label(lowered, run)
        notes = {
            "on the critical path": run.index in critical,
            "uncalibrated": is_computation(run) and not run.calibrated,
            "not part of the latency": run.is_transfer,
            f"the first of {run.repeats:,} trips": run.repeats > 1,
        }
        text = tooltip(
            run.name,
            " · ".join(filter(None, (label, run.kernel))) if run.kind not in COPIES else "",
            f"{microseconds(run.duration_us)} from {microseconds(run.start_us)}, bound by {run.bound}",
            ", ".join(note for note, holds in notes.items() if holds),
        )
        for lane in lanes_of(run, lowered.profile):
            where = lane, run.start_us, run.duration_us, run.unit
            yield Bar(*where, label, text, lowered.node_name(run), notes["uncalibrated"], run.index in own)


def _longest(runs: Sequence[TaskRun], own: set[int]) -> list[TaskRun]:
    kept = heapq.nlargest(MOST_MARKS, runs, key=lambda run: (run.index in own, run.duration_us))
    return sorted(kept, key=lambda run: run.start_us)


def _label(lowered: LoweredProgram, run: TaskRun) -> str:
    if run.kind in COPIES:
        return COPIES[run.kind]
    if run.kind is TaskKind.LINK:  # the start of a name is often all that fits
        return run.op.removeprefix("Distributed").removeprefix("Expert")
    node = lowered.index.by_id[run.node]
    inner = fused_ops(node) if is_kernel(node, lowered.page.compilation.registry) else [node]
    return " › ".join(title_of(each).removeprefix("Fused") for each in inner[:4]) + " …" * (len(inner) > 4)


def _measured(page: Page, matched: MatchedProfile) -> Iterable[Bar]:
    selected = matched.kernels_of(page.selected)
    longest = heapq.nlargest(MOST_MARKS, matched.kernels, key=lambda each: each.kernel.duration_us)
    for each in sorted(longest, key=lambda each: each.kernel.start_us):
        kernel, why = each.kernel, matched.conversions.get(each.kernel.name, "")
        text = tooltip(
            kernel.name,
            f"{kernel.op} {kernel.input_shapes}".strip(),
            f"{microseconds(kernel.duration_us)} from {microseconds(kernel.start_us)}, measured",
            *textwrap.wrap(with_brief_paths(why), 70),
        )
        where = lane_of(kernel), kernel.start_us, kernel.duration_us, kernel.unit
        yield Bar(*where, kernel.op or kernel.name, text, each.node, False, kernel.name in selected)


def _bar_traces(bars: Sequence[Bar], rows: Rows, colours: Mapping[str, str]) -> list[Json]:
    """One for each unit, and another for its uncalibrated bars. Every other bar of a lane is paler."""
    groups: dict[tuple[str, bool], list[tuple[Bar, float]]] = defaultdict(list)
    shades = {lane: cycle((1, 0.8)) for lane in rows}
    for bar in bars:
        groups[bar.unit, bar.is_uncalibrated].append((bar, next(shades[bar.lane])))
    return [_bar_trace(shaded, rows, colours) for shaded in groups.values()]


def _bar_trace(shaded: Sequence[tuple[Bar, float]], rows: Rows, colours: Mapping[str, str]) -> Json:
    bars, shades = zip(*shaded, strict=True)
    unit = bars[0].unit
    pattern = hatching(colours) if bars[0].is_uncalibrated else {}
    return {
        "type": "bar",
        "orientation": "h",
        "name": unit,
        "base": [round(bar.start_us, 3) for bar in bars],
        "x": [round(bar.duration_us, 3) for bar in bars],
        "y": [rows[bar.lane] for bar in bars],
        "width": 2 * HALF,
        "customdata": [bar.node for bar in bars],
        "hoverinfo": "text",
        "hovertext": [bar.tooltip for bar in bars],
        "meta": {"labels": [bar.label for bar in bars]},  # assets/features/figures.js writes those that fit
        "marker": {
            "color": colours[unit_colour(unit)],
            "opacity": shades,
            "pattern": pattern,
            "line": {"width": 0},
        },
    }


def _exposed(profile: Profile, rows: Rows, colour: str) -> Json:
    """A line over a link's bars, wherever its device computes nothing beside them."""
    x: list[float | None] = []
    y: list[float | None] = []
    for device, use in profile.links.items():
        for span in use.exposed[:MOST_MARKS] if link_lane(device) in rows else ():
            x += [round(span.start_us, 3), round(span.end_us, 3), None]
            y += [rows[link_lane(device)] - HALF] * 2 + [None]
    return line(colour, x, y, width=3) | {"name": "exposed"}


def _critical_path(profile: Profile, rows: Rows, colour: str) -> Json:
    """A line under the bars that are on it."""
    x: list[float | None] = []
    y: list[float | None] = []
    path = (profile.runs[index] for index in profile.critical_path)
    bars = [(run, lane) for run in path for lane in lanes_of(run, profile) if lane in rows]
    for run, lane in bars:
        row, start, end = rows[lane] + HALF + 0.08, round(run.start_us, 3), round(run.end_us, 3)
        if x[-2:] == [start, None] and y[-2] == row:
            x[-2] = end
        else:
            x += [start, end, None]
            y += [row, row, None]
    return line(colour, x, y, width=2) | {"name": "critical path"}


def _arrows(profile: Profile, events: Iterable[Event], rows: Rows, colour: str, width: float) -> Json:
    """From the end of the task that is waited for to the start of the one that waits."""
    x: list[float | None] = []
    y: list[float | None] = []
    for source, target in ((profile.runs[event.source], profile.runs[event.target]) for event in events):
        ends = _nearest_lane(source, target, profile), _nearest_lane(target, source, profile)
        if ends[0] in rows and ends[1] in rows and ends[0] != ends[1]:
            above, below = rows[ends[0]], rows[ends[1]]
            edge = HALF if above < below else -HALF
            x += [round(source.end_us, 3), round(target.start_us, 3), None]
            y += [above + edge, below - edge, None]
    # As markers, the heads would cost more than all the bars. assets/features/figures.js draws the arrows.
    return line(colour, x, y, width=width) | {"mode": "none", "meta": {"arrows": True}}


def _nearest_lane(run: TaskRun, other: TaskRun, profile: Profile) -> Lane:
    """A collective has a bar on each of its devices' links."""
    return min(lanes_of(run, profile), key=lambda lane: lane.device not in other.devices)


def _backgrounds(rows: Rows, colours: Mapping[str, str]) -> list[Json]:
    """Shades the measured lanes, and those of every other device."""
    shaded: dict[tuple[bool, int], list[int]] = defaultdict(list)
    for lane, row in rows.items():
        if lane.is_measured or lane.device % 2:
            shaded[lane.is_measured, lane.device].append(row)
    fill = {"xref": "paper", "fillcolor": colours["raised"], "line": {"width": 0}, "layer": "below"}
    return [
        outline(colours["border"], (0, 1), (own[0] - 0.5, own[-1] + 0.5)) | fill for own in shaded.values()
    ]


def _selection(bars: Sequence[Bar], rows: Rows, colours: Mapping[str, str]) -> list[Json]:
    own = sorted((bar for bar in bars if bar.is_selected), key=lambda bar: bar.lane)[:20]
    spans = [(bar.start_us, bar.start_us + bar.duration_us) for bar in own]
    boxes = [
        outline(colours["text"], span, (rows[bar.lane] - HALF, rows[bar.lane] + HALF))
        for bar, span in zip(own, spans, strict=True)
    ]
    return [band(colours["accent"], *spans[0]), *boxes] if own else []
