"""Plotly figures that look alike: their frame, key, marks and tooltips."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from dash import dcc, html

from ...drawing.labels import shorten
from ...drawing.theme import figure_layout
from ...session.requests import Json
from ...session.state import Page
from ..base import Children

MOST_MARKS = 4000  # bars or points in a figure; each is an element that the browser must lay out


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
        className="frame-figure",
        style={
            "width": "auto",
            "height": "calc(100% - var(--key-height))",
            "minHeight": heights[0],
            "maxHeight": heights[1],
        },
    )
    return [html.Div(list(key), className="key"), figure]


def key_entry(text: str, mark: str, colour: str) -> html.Span:
    """`mark` is one of those under `.key` in assets/css/frames.css."""
    return html.Span(text, className=f"mark-{mark}", style={"--mark": f"var(--{colour})"})


def plain(text: str, longest: int = 60) -> str:
    """Plotly reads tags in its labels, and names come from the model."""
    return escape(shorten(text, longest, keep_end=True), quote=False)


def tooltip(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{plain(title)}</b>", *(plain(line, 90) for line in lines if line)])


def unit_colour(unit: str) -> str:
    """The name of the theme's colour."""
    return unit if unit in ("cube", "vector", "scalar", "host", "copy", "link") else "slate"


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


def level(colour: str, y: float) -> Json:
    """A dashed line across the whole figure, over its grid and behind its points."""
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "layer": "between"}
    return across | {"line": {"color": colour, "width": 1, "dash": "dash"}}


def upright(colour: str, x: float, dash: str = "dash") -> Json:
    """A line from the top of the figure to its bottom."""
    down = {"type": "line", "yref": "paper", "x0": x, "x1": x, "y0": 0, "y1": 1}
    return down | {"line": {"color": colour, "width": 2 if dash == "solid" else 1, "dash": dash}}


def hatching(colours: Mapping[str, str]) -> Json:
    return {"shape": "/", "fillmode": "overlay", "fgcolor": colours["surface"], "size": 6, "solidity": 0.2}


def outline(colour: str, x: tuple[float, float], y: tuple[float, float], dash: str = "solid") -> Json:
    border = {"color": colour, "width": 2 if dash == "solid" else 1.5, "dash": dash}
    return {"type": "rect", "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], "line": border}


def band(colour: str, start: float, end: float) -> Json:
    """Marks the selection from top to bottom, so that it shows however thin it is. Scripts pan to it."""
    across = {"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return across | {"name": "selection", "fillcolor": colour, "opacity": 0.2, "line": {"color": colour}}
