"""One node, run alone: histograms of its result, a map of the differences, and its figures."""

import math

import numpy as np
from dash import html

from compiler_core.execute.metrics import COSINE_ABOVE, DISTANCE_BELOW, KL_BELOW, Metrics, number_text
from compiler_core.ir.dims import format_shape
from compiler_core.triage.precision.single_node import Closeup, SeriesHistogram

from ...session.requests import Json
from ...session.state import Page
from ..base import Children
from ..widgets.plotting import graph, key_entry, upright

SERIES = {"source": "faint", "step": "accent", "error": "changed"}  # and their colours
FIXED = {"fixedrange": True, "showgrid": False}


def pictures(page: Page, closeup: Closeup) -> Children:
    figures = (_values(page, closeup), _magnitudes(page, closeup), _differences(page, closeup))
    return html.Div([html.Div(each) for each in figures], className="precision-pictures")


def _values(page: Page, closeup: Closeup) -> list[Children]:
    key = [
        html.Strong("Values"),
        key_entry("source", "square", "faint"),
        key_entry("this step", "thick", "accent"),
    ]
    layout = {"xaxis": FIXED | {"tickformat": "~g", "nticks": 4}, "yaxis": _counts(closeup.values)}
    return graph(page, "precision-values", _outlines(page, closeup.values), layout, key)


def _magnitudes(page: Page, closeup: Closeup) -> list[Children]:
    """The ends of the dtype's range are drawn where the values come near them."""
    edges = closeup.magnitudes.edges
    ends = [math.log10(end) for end in (closeup.smallest, closeup.total.limit) if 0 < end < math.inf]
    near = [end for end in ends if edges[0] - 4 < end < edges[-1] + 4]
    shapes = [upright(page.colours["error"], x) for x in near]
    low, high = math.floor(min([edges[0], *near]) - 0.2), math.ceil(max([edges[-1], *near]) + 0.2)
    powers = list(range(low, high + 1, -(-(high - low) // 5)))
    axis = {"range": [low, high], "tickvals": powers, "ticktext": [f"1e{x}" if x else "1" for x in powers]}
    key = [html.Strong("Magnitudes"), key_entry("errors", "thick", "changed")]
    key += [key_entry("type's limit", "dash", "error")] if near else []
    layout = {"xaxis": FIXED | axis, "yaxis": _counts(closeup.magnitudes), "shapes": shapes}
    return graph(page, "precision-magnitudes", _outlines(page, closeup.magnitudes), layout, key)


def _counts(histogram: SeriesHistogram) -> Json:
    """Logarithmic, as the few values far out are the ones that overflow."""
    most = max(1, *(max(counts) for counts in histogram.counts.values()))
    top = math.log10(most) + 0.35
    return {"type": "log", "range": [-0.4, top], "dtick": 1 + (top > 4), "fixedrange": True, "minexponent": 2}


def _outlines(page: Page, histogram: SeriesHistogram) -> list[Json]:
    edges, traces = histogram.edges, []
    for name, counts in histogram.counts.items():
        colour = page.colours[SERIES[name]]
        trace = {
            "x": [edge for index in range(len(counts)) for edge in edges[index : index + 2]],
            "y": [number or 0.01 for number in counts for _ in range(2)],  # 0 has no place on the axis
            "mode": "lines",
            "line": {"color": colour, "width": 0 if name == "source" else 1.3},
            "hovertemplate": f"{name}: %{{y:,.0f}}<extra></extra>",
        }
        traces.append(
            trace | {"fill": "tozeroy", "fillcolor": _see_through(colour)} if name == "source" else trace
        )
    return traces


def _see_through(colour: str) -> str:
    return "rgba({}, {}, {}, 0.45)".format(*bytes.fromhex(colour[1:]))


def _differences(page: Page, closeup: Closeup) -> list[Children]:
    colours, found = page.colours, closeup.differences
    lost = np.isinf(found.cells)
    largest = float(found.cells[~lost].max(initial=0))
    cells = {"type": "heatmap", "x": found.columns, "y": found.rows, "showscale": False, "hoverongaps": False}
    cells |= {"xgap": 1, "ygap": 1} if found.cells.size < 200 else {}
    place = "row %{y}, column %{x}"
    finite = {
        "z": np.where(lost, np.nan, found.cells).tolist(),
        "zmin": 0,
        "zmax": largest or 1,
        "colorscale": [[0, colours["raised"]], [1, colours["changed"]]],
        "hovertemplate": place + "<br>up to %{z:.2~e}<extra></extra>",
    }
    not_finite = {
        "z": np.where(lost, 1, np.nan).tolist(),
        "colorscale": [[0, colours["error"]], [1, colours["error"]]],
        "hovertemplate": place + "<br>NaN or inf<extra></extra>",
    }
    rows, columns = (
        format_shape(x or (1,)) for x in (closeup.shape[: found.split], closeup.shape[found.split :])
    )
    key: list[Children] = [html.Strong(f"Differences, {rows} by {columns}")]
    if largest:
        key.append(key_entry(f"to {number_text(largest)}", "square", "changed"))
    elif not lost.all():
        key.append(key_entry("none", "square", "raised"))
    key += [key_entry("NaN, inf", "square", "error")] if lost.any() else []
    layout = {"xaxis": _indices(found.columns), "yaxis": _indices(found.rows) | {"autorange": "reversed"}}
    traces = [cells | finite, *([cells | not_finite] if lost.any() else [])]
    return graph(page, "precision-differences", traces, layout, key)


def _indices(starts: list[int]) -> Json:
    return FIXED | ({"tickvals": starts} if len(starts) <= 8 else {"nticks": 5})


def figures(metrics: Metrics, own: float, inherited: float | None = None) -> html.Dl:
    """A figure that fails its pass mark says so."""

    def marked(text: str, passes: bool, mark: str) -> Children:
        return text if passes else html.Span(f"{text} ✕", className="fails", title=f"It passes {mark}.")

    def pair(most: float, mean: float) -> str:
        return f"max {number_text(most)}, mean {number_text(mean)}"

    actual, expected = metrics.actual, metrics.expected
    apart = marked(
        number_text(metrics.distance), metrics.distance < DISTANCE_BELOW, f"below {DISTANCE_BELOW}"
    )
    cosine = marked(f"{metrics.cosine:.6f}", metrics.cosine > COSINE_ABOVE, f"above {COSINE_ABOVE}")
    span = f"{number_text(expected.low)} to {number_text(expected.high)}"
    limit = f" of ±{number_text(metrics.limit)}" if metrics.limit < math.inf else ""
    rows: dict[str, Children] = {"Distance": apart, "Its own": number_text(own)}
    if inherited is not None:
        rows["Inherited"] = number_text(inherited)
    if not metrics.mismatched:  # or these, which are of the finite rest, would look well
        kl = marked(number_text(metrics.kl), metrics.kl < KL_BELOW, f"below {KL_BELOW}")
        rows["Cosine, KL"] = [cosine, ", ", kl]
        rows["Absolute"] = pair(metrics.max_absolute, metrics.mean_absolute)
        rows["Relative"] = pair(metrics.max_relative, metrics.mean_relative)
    rows["Range"] = html.Span(
        span + limit,
        title="The source's values, and what this type holds",
        className="fails" if metrics.range_used > 1 else "",
    )
    rows["Counts"] = f"{actual.nan:,} NaN, {actual.inf:,} inf, {metrics.flushed:,} flushed"
    parts = [part for name, value in rows.items() for part in (html.Dt(name), html.Dd(value))]
    return html.Dl(parts, className="precision-figures")
