"""The Memory tab's figures: buffers as rectangles of lifetime by offset, and the bytes that are live."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from compiler_core.backend.program import Buffer, TaskKind

from .base import Children
from .kernel_lookup import Outcome
from .kernel_widgets import (
    MOST_MARKS,
    Json,
    band,
    byte_unit,
    graph,
    hatching,
    outline,
    size,
    tooltip,
    unit_colour,
)
from .memory_usage import earlier_owners, end_of

BUFFERS, LIVE = "memory-figure", "live-figure"
WORKSPACE = "workspace"
MOST_OUTLINED = 12
FEW = 300  # up to so many rectangles are wide enough for a border


def buffers(outcome: Outcome, live: Sequence[int]) -> Children:
    memory, colours = outcome.memory, outcome.page.colours
    scale = byte_unit(memory.peak_bytes)[1]
    groups: dict[str, list[Buffer]] = defaultdict(list)
    for buffer in heapq.nlargest(MOST_MARKS, memory.buffers, key=lambda each: each.size):
        groups[_kind(outcome, buffer)].append(buffer)
    traces = [_rectangles(outcome, kind, own, scale) for kind, own in sorted(groups.items())]
    traces.append(_level("lower bound", memory.lower_bound_bytes / scale, len(live), colours["text"], "dash"))

    def box(buffer: Buffer, dash: str) -> Json:
        heights = buffer.offset / scale, (buffer.offset + buffer.size) / scale
        return outline(colours["text"], (buffer.first, end_of(buffer)), heights, dash)

    earlier = earlier_owners(memory, outcome.buffers[0]) if outcome.buffers else []
    layout = _layout(outcome, live)
    layout["shapes"] += [box(each, "dot") for each, _ in earlier[:MOST_OUTLINED]]
    layout["shapes"] += [box(each, "solid") for each in outcome.buffers[:MOST_OUTLINED]]
    return graph(outcome.page, BUFFERS, traces, layout)


def curve(outcome: Outcome, live: Sequence[int]) -> Children:
    memory, colours, tasks = outcome.memory, outcome.page.colours, outcome.program.tasks
    scale = byte_unit(memory.peak_bytes)[1]
    steps = {"name": "live bytes", "mode": "lines", "y": [each / scale for each in (*live, live[-1])]} | {
        "line": {"shape": "hv", "color": colours["accent"], "width": 1.5},
        "fill": "tozeroy",
        "fillcolor": f"{colours['accent']}33",
        "hoverinfo": "skip",
    }
    handles = {"x0": 0.5, "y": [each / scale for each in live], "mode": "lines", "line": {"width": 0}} | {
        "customdata": [outcome.index.by_id[task.node].name for task in tasks],
        "hovertext": [
            tooltip(task.name, f"{size(live[task.id])} live during task {task.id:,}") for task in tasks
        ],
        "hoverinfo": "text",
        "showlegend": False,
    }
    traces = [
        steps,
        handles,
        _level("lower bound", memory.lower_bound_bytes / scale, len(live), colours["text"], "dash"),
        _level("planned peak", memory.peak_bytes / scale, len(live), colours["warning"], "dot"),
    ]
    layout = _layout(outcome, live) | {"hovermode": "x"}
    return graph(outcome.page, LIVE, traces, layout)


def _kind(outcome: Outcome, buffer: Buffer) -> str:
    """What writes it first."""
    if not buffer.tensors:
        return WORKSPACE
    placement = outcome.writer(buffer).placement
    return (
        placement.unit
        if placement and outcome.program.tasks[buffer.first].kind is TaskKind.KERNEL
        else "copy"
    )


def _rectangles(outcome: Outcome, kind: str, own: Sequence[Buffer], scale: int) -> Json:
    colours = outcome.page.colours
    border = {"color": colours["surface"], "width": 1 if len(outcome.memory.buffers) <= FEW else 0.25}
    marker = {"color": colours[unit_colour(kind)], "line": border}
    return {
        "type": "bar",
        "orientation": "h",
        "name": kind,
        "base": [each.first for each in own],
        "x": [end_of(each) - each.first for each in own],
        "y": [(each.offset + each.size / 2) / scale for each in own],
        "width": [each.size / scale for each in own],
        "customdata": [outcome.writer(each).name for each in own],
        "hoverinfo": "text",
        "hovertext": [_tooltip(each, kind) for each in own],
        "meta": {"labels": [each.name for each in own], "keepEnd": True},
        "marker": marker | ({"pattern": hatching(colours)} if kind == WORKSPACE else {}),
    }


def _tooltip(buffer: Buffer, kind: str) -> str:
    return tooltip(
        buffer.name,
        f"{size(buffer.size)} at offset {buffer.offset:,}",
        f"live from task {buffer.first:,} ({kind}) to {end_of(buffer) - 1:,}",
    )


def _level(name: str, height: float, tasks: int, colour: str, dash: str) -> Json:
    line = {"color": colour, "width": 1, "dash": dash}
    return {
        "name": name,
        "mode": "lines",
        "x": [0, tasks],
        "y": [height] * 2,
        "line": line,
        "hoverinfo": "skip",
    }


def _layout(outcome: Outcome, live: Sequence[int]) -> Json:
    colours = outcome.page.colours
    unit, scale = byte_unit(outcome.memory.peak_bytes)
    peak = live.index(max(live))
    marker = {"text": "▼", "x": peak + 0.5, "y": outcome.memory.peak_bytes / scale, "yanchor": "bottom"} | {
        "showarrow": False,
        "borderpad": 0,
        "font": {"size": 9, "color": colours["text"]},
        "hovertext": "The most is live here",
    }
    whole_numbers = {"dtick": 1} if len(live) < 8 else {}
    return {
        "xaxis": {"tickprefix": "task ", "showtickprefix": "first", "showgrid": False, **whole_numbers},
        "yaxis": {"ticksuffix": f" {unit}", "range": [0, 1.1 * outcome.memory.peak_bytes / scale]}
        | {"fixedrange": True, "ticklabelstandoff": 4},
        "shapes": [band(colours["accent"], each.first, end_of(each)) for each in outcome.buffers[:1]],
        "annotations": [marker],
        "showlegend": True,
    }
