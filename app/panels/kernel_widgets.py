"""The parts of tabs that show a figure: its frame, marks and key, and how times and sizes are written."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from dash import dcc, html

from compiler_core.backend.program import TaskKind
from device_sim import Profile, TaskRun

from ..drawing.labels import shorten
from ..page.state import Page
from ..page.theme import figure_layout
from .base import Children, goes_to

Json = dict[str, Any]

MOST_MARKS = 4000  # bars or points in a figure; each is an element that the browser must lay out
SHORT = 20  # characters of a name that is shown whole
BYTE_UNITS = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))


def is_computation(run: TaskRun) -> bool:
    return run.kind in (TaskKind.KERNEL, TaskKind.HOST)


def where_it_runs(run: TaskRun, profile: Profile) -> str:
    if run.kind is TaskKind.LINK:
        return f"devices {', '.join(map(str, run.devices))}"
    is_plain = run.kind is TaskKind.HOST or not profile.has_several_devices
    return run.stream_name if is_plain else f"device {run.devices[0]}, {run.stream_name}"


def microseconds(time_us: float) -> str:
    return f"{time_us:,.{0 if abs(time_us) >= 1000 else 1 if abs(time_us) >= 10 else 2}f} µs"


def byte_unit(nbytes: float) -> tuple[str, int]:
    return next((unit for unit in BYTE_UNITS if nbytes >= unit[1]), ("B", 1))


def size(nbytes: float) -> str:
    name, factor = byte_unit(nbytes)
    return f"{nbytes / factor:,.{0 if factor == 1 else 2 if nbytes < 10 * factor else 1}f} {name}"


def brief(name: str) -> str:
    """What tells a long path from its like: the numbers of its layers, and its end.

    /encoder/stages.2/layers.0/convolution/Conv_output_0  →  2.0/convolution/Conv
    """
    if len(name) <= SHORT:
        return name
    parts = name.removesuffix("_output_0").strip("/").split("/")
    numbers = [found[1] for part in parts[:-2] if (found := re.search(r"([0-9]+)$", part))]
    return shorten("/".join(filter(None, [".".join(numbers), *parts[-2:]])) or name, 48, keep_end=True)


def plain(text: str, longest: int = 60) -> str:
    """Plotly reads tags in its labels, and names come from the model."""
    return escape(shorten(text, longest, keep_end=True), quote=False)


def tooltip(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{plain(title)}</b>", *(plain(line, 90) for line in lines if line)])


def unit_colour(unit: str) -> str:
    """The name of the theme's colour."""
    return unit if unit in ("cube", "vector", "scalar", "host", "copy", "link") else "slate"


def graph(
    page: Page,
    id: str,
    traces: Sequence[Json],
    layout: Json,
    key: Sequence[Children],
    heights: tuple[int, int | None] = (90, None),
) -> list[Children]:
    """Dragging pans and the wheel zooms. The zoom is kept until the model changes.

    It fills the panel, within the least and the most of `heights`.
    """
    base = figure_layout(page.view.theme)
    whole = {
        **base,
        "dragmode": "pan",
        "hovermode": "closest",
        "hoverlabel": base["hoverlabel"] | {"align": "left"},
        "barmode": "overlay",
        "uirevision": f"model {page.view.model}",
        "margin": {"l": 8, "r": 18, "t": 2, "b": 20},
        "showlegend": False,  # Plotly's takes twice the height of `key`
        **layout,
        **{axis: base[axis] | layout[axis] for axis in ("xaxis", "yaxis")},
    }
    figure = dcc.Graph(
        id=id,
        figure={"data": list(traces), "layout": whole},
        config={"displayModeBar": False, "scrollZoom": True, "doubleClick": "autosize", "showTips": False},
        responsive=True,
        className="device-figure",
        style={
            "width": "auto",
            "height": "calc(100% - var(--key-height))",
            "minHeight": heights[0],
            "maxHeight": heights[1],
        },
    )
    return [html.Div(list(key), className="key"), figure]


def key_entry(text: str, mark: str, colour: str) -> html.Span:
    """`mark` is one of those under `.key` in assets/device_panels.css."""
    return html.Span(text, className=f"mark-{mark}", style={"--mark": f"var(--{colour})"})


def from_to(start: float, end: float) -> Json:
    """What an axis shows until it is zoomed."""
    return {"autorangeoptions": {"minallowed": start, "maxallowed": end}}


def line(colour: str, x: Sequence[float | None], y: Sequence[float | None], **style: Any) -> Json:
    """A trace that cannot be pointed at. None makes a gap."""
    return {
        "mode": "lines",
        "x": x,
        "y": y,
        "line": {"color": colour, "width": 1, **style},
        "hoverinfo": "skip",
    }


def hatching(colours: Mapping[str, str]) -> Json:
    return {"shape": "/", "fillmode": "overlay", "fgcolor": colours["surface"], "size": 6, "solidity": 0.2}


def outline(colour: str, x: tuple[float, float], y: tuple[float, float], dash: str = "solid") -> Json:
    border = {"color": colour, "width": 2 if dash == "solid" else 1.5, "dash": dash}
    return {"type": "rect", "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], "line": border}


def band(colour: str, start: float, end: float) -> Json:
    """Marks the selection from top to bottom, so that it shows however thin it is. Scripts pan to it."""
    across = {"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return across | {"name": "selection", "fillcolor": colour, "opacity": 0.2, "line": {"color": colour}}


def chosen(page: Page, choice: str, names: Sequence[str]) -> str:
    """The first is the default."""
    name = page.view.choices.get(choice, "")
    return name if name in names else names[0]


def switcher(page: Page, choice: str, names: Sequence[str]) -> html.Div:
    current = chosen(page, choice, names)
    return segments({name: goes_to(choices={choice: name}) for name in names}, [current])


def segments(actions: Mapping[str, Mapping[str, Any]], current: Sequence[str]) -> html.Div:
    buttons = [
        html.Button(text, className="chosen" if text in current else "", **action)
        for text, action in actions.items()
    ]
    return html.Div(buttons, className="segments")


def stat(value: str, label: str, title: str | None = None) -> html.Span:
    return html.Span([html.Strong(value), f" {label}"], className="stat", title=title)


def frame(name: str, bar: Sequence[Children], main: Children, side: Children) -> html.Div:
    """A line of figures and controls, over a figure or a table with its details beside it."""
    parts = [
        html.Div(list(bar), className="device-bar"),
        html.Div(main, id=f"{name}-main", className="device-main"),
        html.Div(side, id=f"{name}-side", className="device-side"),
    ]
    return html.Div(parts, id=name, className="device-panel")
