"""The Memory tab's figures: buffers as rectangles of lifetime by offset, and the bytes that are live."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from dash import html

from compiler_core.metadef import Family
from compiler_core.program import ArenaBuffer, TaskKind

from ...drawing.labels import family_of
from ...session.requests import Json
from ..base import Children
from ..lowered_program import LoweredProgram
from ..widgets.formatting import brief, byte_unit, size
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
from . import overlaps
from .usage import earlier_owners, end_of, usual_height

BUFFERS, LIVE = "memory-figure", "live-figure"
WORKSPACE = "workspace"
MOST_OUTLINED = 12
HEADROOM = 1.1


def buffers(lowered: LoweredProgram, live: Sequence[int]) -> Children:
    memory, colours = lowered.memory, lowered.page.colours
    height = usual_height(memory)
    scale = byte_unit(height)[1]
    groups: dict[str, list[ArenaBuffer]] = defaultdict(list)
    for buffer in heapq.nlargest(MOST_MARKS, memory.buffers, key=lambda each: each.size):
        groups[_kind(lowered, buffer)].append(buffer)
    traces = [_rectangles(lowered, kind, own, scale) for kind, own in sorted(groups.items())]
    traces.append(_level(memory.lower_bound_bytes / scale, len(live), colours["muted"], "dash"))

    def box(buffer: ArenaBuffer, dash: str, colour: str = "text") -> Json:
        heights = buffer.offset / scale, (buffer.offset + buffer.size) / scale
        return outline(colours[colour], (buffer.first, end_of(buffer)), heights, dash)

    earlier = earlier_owners(memory, lowered.buffers[0]) if lowered.buffers else []
    layout = _layout(lowered, live, height)
    layout["meta"] = {"fitsHeight": HEADROOM * height / scale}  # for assets/features/figures.js
    layout["shapes"] += [box(each, "dot") for each, _ in earlier[:MOST_OUTLINED]]
    layout["shapes"] += [box(each, "solid") for each in lowered.buffers[:MOST_OUTLINED]]
    colliding = {name for each in overlaps.found(lowered.page) for name in (each.where, each.actual)}
    layout["shapes"] += [box(each, "solid", "error") for each in memory.buffers if each.name in colliding]
    why = "A few buffers reach far above the rest. Zoom in on them, or look at Live bytes."
    cut = html.Span("top cut off", className="warning", title=why)
    key = [
        *(
            key_entry(kind, "hatched" if kind == WORKSPACE else "square", unit_colour(kind))
            for kind in sorted(groups)
        ),
        key_entry("lower bound", "dash", "muted") if height == memory.peak_bytes else cut,
        key_entry("had its bytes", "box", "text") if earlier else None,
        key_entry("overlap", "box", "error") if colliding else None,
    ]
    return graph(lowered.page, BUFFERS, traces, layout, key)


def curve(lowered: LoweredProgram, live: Sequence[int]) -> Children:
    memory, colours, tasks = lowered.memory, lowered.page.colours, lowered.program.tasks
    scale = byte_unit(memory.peak_bytes)[1]
    heights = [each / scale for each in live]
    steps = line(
        colours["accent"], list(range(len(live) + 1)), [*heights, heights[-1]], shape="hv", width=1.25
    )
    middles = {  # unseen, and only there to be pointed at
        **line(colours["accent"], [task.id + 0.5 for task in tasks], heights, width=0),
        "customdata": [lowered.index.by_id[task.node].name for task in tasks],
        "hovertext": [
            tooltip(task.name, f"{size(live[task.id])} live during task {task.id:,}") for task in tasks
        ],
        "hoverinfo": "text",
    }
    traces = [
        steps | {"name": "live bytes", "fill": "tozeroy", "fillcolor": f"{colours['accent']}33"},
        middles,
        _level(memory.lower_bound_bytes / scale, len(live), colours["muted"], "dash"),
    ]
    key = [key_entry("live bytes", "solid", "accent"), key_entry("lower bound", "dash", "muted")]
    if memory.peak_bytes > memory.lower_bound_bytes:
        traces.append(_level(memory.peak_bytes / scale, len(live), colours["warning"], "dot"))
        key.append(key_entry("planned peak", "dot", "warning"))
    return graph(
        lowered.page, LIVE, traces, _layout(lowered, live, memory.peak_bytes) | {"hovermode": "x"}, key
    )


def _kind(lowered: LoweredProgram, buffer: ArenaBuffer) -> str:
    """What writes it first."""
    if not buffer.tensors:
        return WORKSPACE
    is_copied = lowered.program.tasks[buffer.first].kind is TaskKind.TO_DEVICE
    placement = lowered.writer(buffer).placement
    if lowered.page.compilation.is_external and placement is None and not is_copied:
        return "kernel"
    if is_copied or placement is None:
        return "copy"
    if lowered.page.compilation.is_external:  # its graph does not say, but its op does
        family = family_of(lowered.writer(buffer), lowered.page.compilation.registry)
        return "cube" if family in (Family.CONVOLUTION, Family.MATRIX, Family.ATTENTION) else "vector"
    return placement.unit


def _rectangles(lowered: LoweredProgram, kind: str, own: Sequence[ArenaBuffer], scale: int) -> Json:
    colours = lowered.page.colours
    colour = colours[unit_colour(kind)]
    rim = {"color": colour, "width": 0.5}  # so that even the smallest shows
    marker = {"color": colour, "line": rim}
    return {
        "type": "bar",
        "orientation": "h",
        "name": kind,
        "base": [each.first for each in own],
        "x": [end_of(each) - each.first for each in own],
        "y": [(each.offset + each.size / 2) / scale for each in own],
        "width": [each.size / scale for each in own],
        "customdata": [lowered.writer(each).name for each in own],
        "hoverinfo": "text",
        "hovertext": [_tooltip(each, kind) for each in own],
        "meta": {"labels": [brief(each.name) for each in own], "leastLetters": 8, "gaps": True},
        "marker": marker | ({"pattern": hatching(colours)} if kind == WORKSPACE else {}),
    }


def _tooltip(buffer: ArenaBuffer, kind: str) -> str:
    return tooltip(
        buffer.name,
        f"{size(buffer.size)} at offset {buffer.offset:,}",
        f"live from task {buffer.first:,} ({kind}) to {end_of(buffer) - 1:,}",
    )


def _level(height: float, tasks: int, colour: str, dash: str) -> Json:
    return line(colour, [0, tasks], [height, height], dash=dash)


def _layout(lowered: LoweredProgram, live: Sequence[int], height: int) -> Json:
    colours = lowered.page.colours
    unit, scale = byte_unit(height)
    peak = {
        "text": "▼",
        "x": live.index(max(live)) + 0.5,
        "y": 1,
        "yref": "paper",
        "yanchor": "top",
        "showarrow": False,
        "borderpad": 0,
        "font": {"size": 9, "color": colours["text"]},
        "hovertext": "The most is live here",
    }
    ticks = {"tickprefix": "task ", "showtickprefix": "first", "dtick": 1 if len(live) < 8 else None}
    return {
        "xaxis": {"showgrid": False, **ticks, **from_to(0, len(live))},
        "yaxis": {
            "ticksuffix": f" {unit}",
            "range": [0, HEADROOM * height / scale],
            "fixedrange": True,
            "ticklabelstandoff": 6,
        },
        "shapes": [band(colours["accent"], each.first, end_of(each)) for each in lowered.buffers[:1]],
        "annotations": [peak],
    }
