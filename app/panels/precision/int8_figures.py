"""The figures of the int8 tab: the ranking, its table, the search's trials, and one layer's histogram."""

import math

import numpy as np

from compiler_core.ir import Array
from compiler_core.passes.int8.evidence import Evidence
from compiler_core.passes.int8.layers import Layer
from compiler_core.passes.int8.ranges import CalibrationHistogram

from ...session.requests import Json
from ...session.state import Page
from ..base import Children
from ..widgets.elements import empty
from ..widgets.formatting import brief
from ..widgets.plotting import band, graph, key_entry, level, tooltip, upright
from ..widgets.tables import grid, names, number

RANKING_FIGURE = "int8-ranking"
METHOD_COLOURS = {"mse": "added", "percentile": "removed", "minmax": "muted"}
MOST_BARS = 96
SHARES = {"tickformat": "~%", "rangemode": "tozero", "fixedrange": True, "nticks": 5}


def percent(share: float) -> str:
    return f"{100 * share:.{3 if share >= 0.1 else 2}g}%" if not 0 < share < 1e-5 else "<0.001%"


def ranking(page: Page, evidence: Evidence, shown: Layer) -> Children:
    outcome, colours = evidence.outcome, page.colours
    if not outcome.estimates:
        return empty("Time ran out before the layers were ranked.")
    ids, returned = outcome.ranking, set(evidence.returned)
    titles = [evidence.scheme.graph[id].name for id in ids]
    points = {
        "x": list(range(1, len(ids) + 1)),
        "customdata": titles,
        "hovertext": [_tooltip(evidence, id) for id in ids],
        "hoverinfo": "text",
    }
    bars = points | {
        "type": "bar",
        "y": [outcome.estimates[id].harm for id in ids],
        "marker": {"color": [colours["changed" if id in returned else "accent"] for id in ids]},
    }
    marker = {"color": colours["text"], "symbol": "diamond", "size": 7 if len(ids) < 25 else 4}
    measured = points | {"y": [outcome.alone.get(id) for id in ids], "mode": "markers", "marker": marker}
    place = ids.index(shown.node.id) + 1
    axis = {"showgrid": False, "range": [0.4, len(ids) + 0.6], "dtick": 1 if len(ids) < 15 else None}
    shapes = [band(colours["accent"], place - 0.5, place + 0.5)]
    key = ["Harm, by rank", key_entry("int8", "square", "accent")]
    key += [key_entry("fp16", "square", "changed")] if returned else []
    key += [key_entry("measured", "diamond", "text")] if outcome.alone else []
    layout = {"xaxis": axis, "yaxis": SHARES, "shapes": shapes, "hovermode": "x"}
    return graph(page, RANKING_FIGURE, [bars, measured | {"hoverinfo": "skip"}], layout, key)


def _tooltip(evidence: Evidence, id: int) -> str:
    estimate, alone = evidence.outcome.estimates[id], evidence.outcome.alone.get(id)
    return tooltip(
        evidence.scheme.graph[id].name,
        f"{percent(estimate.own)} in its own result",
        f"{percent(estimate.harm)} at the outputs, estimated",
        "" if alone is None else f"{percent(alone)} at the outputs, measured alone",
    )


def table(page: Page, evidence: Evidence, selected: Layer | None) -> Children:
    outcome, returned, rows = evidence.outcome, set(evidence.returned), []
    for rank, id in enumerate(outcome.ranking, 1):
        layer, estimate = evidence.scheme.layers[id], outcome.estimates.get(id)
        name = layer.node.name
        rows.append(
            {"rank": rank, "name": name, "brief": brief(name), "type": "f16" if id in returned else "i8"}
            | {"harm": estimate and estimate.harm}
            | {"alone": outcome.alone.get(id), "node": page.view.node if layer is selected else name}
        )
    columns = [
        number("rank", "#", 40, "d"),
        names("Layer"),
        {"field": "type", "width": 48, "filter": False},
        number("harm", "Estimate", 76, ".2%") | {"headerTooltip": "Its share of the outputs' error"},
        number("alone", "Alone", 68, ".2%") | {"headerTooltip": "Measured with only this layer in int8"},
    ]
    return grid("int8-grid", rows, columns)


def trials(page: Page, evidence: Evidence) -> Children:
    outcome, colours = evidence.outcome, page.colours
    if not outcome.trials:
        return empty("Time ran out before the first trial.")
    counts, total = sorted(outcome.trials), len(outcome.ranking)
    errors = [outcome.trials[each].bound for each in counts]
    fills = [colours["accent" if error <= outcome.budget else "error"] for error in errors]
    trace = {
        "x": counts,
        "y": errors,
        "mode": "lines+markers",
        "line": {"color": colours["faint"], "width": 1},
        "marker": {"color": fills, "size": 8},
        "hovertemplate": "The first %{x} in fp16: %{y:.2%}<extra></extra>",
    }
    shapes = [
        level(colours["muted"], outcome.budget),
        band(colours["accent"], outcome.cut - 0.3, outcome.cut + 0.3),
    ]
    axis = {"showgrid": False, "range": [-0.5, total + 0.5], "dtick": -(-total // 10), "fixedrange": True}
    key = ["Error with margin, by ranks in fp16", key_entry("budget", "dash", "muted")]
    return graph(page, "int8-trials", [trace], {"xaxis": axis, "yaxis": SHARES, "shapes": shapes}, key)


def histogram(page: Page, evidence: Evidence, layer: Layer) -> Children:
    """Counts are logarithmic, as the few values far out are what the methods disagree on."""
    seen, colours = evidence.histograms[layer.data], page.colours
    if not seen.counts.any():
        return empty("Its input was all zeros.")
    centres, counts, width = _coarser(seen)
    bars = {"type": "bar", "x": centres.tolist(), "y": counts.tolist(), "width": width}
    bars |= {"marker": {"color": colours["faint"]}, "hovertemplate": "%{y:,} near %{x:.3~g}<extra></extra>"}
    shapes: list[Json] = []
    key: list[Children] = [
        f"Its input, without {percent(seen.zeros / seen.total)} zeros" if seen.zeros else "Its input"
    ]
    for method, colour in METHOD_COLOURS.items():
        dash = "solid" if method == evidence.method else "dash"
        shapes += [upright(colours[colour], end, dash) for end in seen.grid(method).ends]
    top, margin = math.log10(counts.max()) + 0.3, (seen.high - seen.low) / 30
    layout = {
        "xaxis": {"showgrid": False, "tickformat": "~g", "range": [seen.low - margin, seen.high + margin]},
        "yaxis": {"type": "log", "range": [-0.4, top], "dtick": 1 + (top > 5), "fixedrange": True},
        "shapes": shapes,
        "uirevision": f"{page.view.model} {layer.node.id}",
    }
    return graph(page, "int8-histogram", [bars], layout, key)


def _coarser(seen: CalibrationHistogram) -> tuple[Array, Array, float]:
    """The centres and counts of few enough bins to draw, and their width."""
    first, last = np.flatnonzero(seen.counts)[[0, -1]]
    joined = (last - first) // MOST_BARS + 1
    starts = np.arange(first, last + 1, joined)
    width = float(joined * seen.width)
    return seen.edges[starts] + width / 2, np.add.reduceat(seen.counts, starts), width
