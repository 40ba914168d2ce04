"""Where the outputs' error comes from, and what it costs to take it back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from compiler_core.execute.metrics import number_text
from compiler_core.pipeline import IMPORT
from compiler_core.triage.repair.curve import Curve, Point
from compiler_core.triage.report import Share

from ...analysis.repair.result import Repair
from ...drawing.labels import count
from ...session.requests import Json
from ...session.state import Page
from ..base import Children
from ..widgets.formatting import size
from ..widgets.plotting import graph, key_entry, level, plain, tooltip

RANKING_FIGURE, CURVE_FIGURE = "triage-ranking", "triage-curve"
MOST_BARS = 8  # as many as the drawer shows at its usual height
ROW = 15, 34  # pixels, at least and at most


class Bar(NamedTuple):
    label: str
    share: float
    words: str
    tooltip: str
    nodes: tuple[str, ...] = ()  # none for the tail


class ErrorAxis(NamedTuple):
    """It is logarithmic where an overflow would press the tolerance flat against 0."""

    least: float  # 0 if it is linear
    most: float

    @staticmethod
    def of(errors: Sequence[float], tolerance: float) -> "ErrorAxis":
        most = 1.15 * max([tolerance, *filter(math.isfinite, errors)]) or 1
        return ErrorAxis(tolerance / 50 if most > 10 * tolerance else 0, most)

    def place(self, error: float) -> float:
        """What lies beyond the axis is drawn at its end."""
        return max(error, self.least) if math.isfinite(error) else self.most

    @property
    def layout(self) -> Json:
        if not self.least:
            return {"range": [0, self.most], "nticks": 5, "tickformat": "~g", "fixedrange": True}
        powers = [math.log10(self.least), math.log10(self.most) + 0.1]
        return {"type": "log", "range": powers, "dtick": 1, "tickformat": "~g", "fixedrange": True}


def ranking(page: Page, shares: Sequence[Share]) -> list[Children]:
    colours, bars = page.colours, _bars(shares)
    rows = list(range(len(bars)))
    fills = ["changed" if page.view.node in x.nodes else "accent" if x.nodes else "faint" for x in bars]
    along = {"type": "bar", "orientation": "h", "y": rows}
    drawn = {
        "x": [x.share for x in bars],
        "marker": {"color": [colours[x] for x in fills]},
        "hoverinfo": "skip",
    }
    # Behind each bar lies a track of full length, so that a short bar is as easy to click as a long one.
    tracks = {
        "x": [max(each.share for each in bars) or 1] * len(bars),
        "marker": {"color": colours["raised"]},
        "customdata": [{"step": IMPORT, "node": each.nodes[0]} if each.nodes else None for each in bars],
        "hovertext": [each.tooltip for each in bars],
        "hoverinfo": "text",
    }
    traces: list[Json] = [along | tracks, along | drawn, {"yaxis": "y2", "x": [], "y": []}]
    # Plotly would squeeze a bar's own text, so the words stand in a column, as the labels of a second axis.
    axis = {"tickvals": rows, "range": [len(bars) - 0.5, -0.5], "fixedrange": True, "showgrid": False}
    axis["ticklabelstandoff"] = 5
    words = {"ticktext": [x.words for x in bars], "overlaying": "y", "side": "right", "automargin": True}
    layout = {
        "xaxis": {"visible": False, "fixedrange": True},
        "yaxis": axis | {"ticktext": [x.label for x in bars], "tickfont": {"color": colours["text"]}},
        "yaxis2": axis | words | {"zeroline": False},
        "bargap": 0.3,
        "margin": {"l": 8, "r": 8, "t": 0, "b": 2},
    }
    key = ["Share of the outputs' error · why · bytes to restore it"]
    heights = ROW[0] * len(bars), ROW[1] * len(bars)
    return graph(page, RANKING_FIGURE, traces, layout, key, heights)


def _bars(shares: Sequence[Share]) -> list[Bar]:
    if len(shares) <= MOST_BARS:
        return [_bar(each) for each in shares]
    tail = shares[MOST_BARS - 1 :]
    share, cost = sum(each.share for each in tail), size(sum(each.bytes for each in tail))
    title = count(len(tail), "other region")
    about = tooltip(title, f"{share:.1%} of the error together", f"{cost} to restore them")
    return [*map(_bar, shares[: MOST_BARS - 1]), Bar(title, share, f"<b>{share:.0%}</b> · {cost}", about)]


def _bar(region: Share) -> Bar:
    name, *others = region.nodes or (region.node,)
    about = tooltip(
        name,
        f"with {count(len(others), 'other node')}" if others else "",
        f"{region.share:.1%} of the error: {region.reason}",
        f"{size(region.bytes)} to restore it",
        "" if region.is_measured else "Measured in a group, as time ran out",
    )
    words = f"<b>{region.share:.0%}</b> · {region.reason} · {size(region.bytes)}"
    return Bar(plain(name, 36), region.share, words, about, region.nodes)


def curve(page: Page, found: Curve, tolerance: float, repair: Repair | None) -> list[Children]:
    colours, points = page.colours, found.points
    axis = ErrorAxis.of([each.error for each in points], tolerance)
    trace = {
        "x": [each.bytes / found.saving if found.saving else each.regions for each in points],
        "y": [axis.place(each.error) for each in points],
        "mode": "lines+markers",
        "line": {"color": colours["accent"], "width": 1.5},
        "marker": {
            "size": 6,
            "color": [colours["accent" if x.error <= tolerance else "error"] for x in points],
        },
        "hovertext": [_about(each, found) for each in points],
        "hoverinfo": "text",
        "cliponaxis": False,
    }
    traces = [trace]
    title = "Error by saving given back" if found.saving else "Error by regions restored"
    key = [
        title if found.is_whole else f"{title}, until time ran out",
        key_entry("tolerance", "dash", "muted"),
    ]
    if repair and repair.meets and repair.given_back is not None and found.saving:
        traces.append(_repair_point(repair, axis, colours["added"]))
        key.append(key_entry("repair", "diamond", "added"))
    layout = {
        "xaxis": _saving_axis(found.saving) if found.saving else {"fixedrange": True},
        "yaxis": axis.layout,
        "shapes": [level(colours["muted"], tolerance)],
    }
    return graph(page, CURVE_FIGURE, traces, layout, key)


def _about(point: Point, found: Curve) -> str:
    share = f", {point.bytes / found.saving:.1%} of the saving" if found.saving else ""
    restored = f"{point.regions:,} of {count(found.regions, 'region')} restored"
    return tooltip(f"Error {number_text(point.error)}", restored, f"{size(point.bytes)}{share}")


def _repair_point(repair: Repair, axis: ErrorAxis, colour: str) -> Json:
    return {
        "x": [repair.given_back],
        "y": [axis.place(repair.distance)],
        "mode": "markers",
        "marker": {"symbol": "diamond", "size": 10, "color": colour},
        "hovertext": [tooltip("The repair", f"Error {number_text(repair.distance)}")],
        "hoverinfo": "text",
        "cliponaxis": False,
    }


def _saving_axis(saving: int) -> Json:
    shares = [0, 0.25, 0.5, 0.75, 1]
    labels = [f"{each:.0%}<br>{size(each * saving)}" for each in shares]
    ticks = {"tickvals": shares, "ticktext": labels, "tickangle": 0, "tickfont": {"size": 10}}
    return ticks | {"range": [-0.03, 1.03], "fixedrange": True}
