"""Error along the graph and across steps, and the table of tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compiler_core.execute.metrics import DISTANCE_BELOW, number_text
from compiler_core.triage.precision.tensor_errors import StepErrors, TensorError

from ...session.requests import Json
from ...session.state import Page
from ..base import Children
from ..widgets.formatting import brief
from ..widgets.job_controls import inputs_of
from ..widgets.plotting import MOST_MARKS, band, graph, key_entry, level, plain, tooltip
from ..widgets.tables import MOST_ROWS, grid, names, number
from .jobs import Measurements

ALONG_FIGURE, ACROSS_FIGURE = "precision-along", "precision-across"
MOST_NAMES = 24  # on an axis; enough for each of our own steps


@dataclass(frozen=True)
class Scale:
    """Powers of ten, with a line of its own below them for 0 and one above for what is not finite."""

    low: int
    high: int

    @staticmethod
    def of(distances: Sequence[float]) -> "Scale":
        powers = [math.log10(each) for each in distances if 0 < each < math.inf]
        low, high = math.floor(min([*powers, -4])), math.ceil(max([*powers, -1]))
        return Scale(max(low, -10), min(high, 3))

    @property
    def step(self) -> int:
        return -(-(self.high - self.low) // 5)

    def place(self, distance: float) -> float:
        if not 0 < distance < math.inf:
            return self.high + self.step if distance else self.low - self.step
        return round(min(max(math.log10(distance), self.low), self.high), 3)

    def axis(self) -> Json:
        powers = range(self.high, self.low - 1, -self.step)
        top, bottom = self.place(math.inf), self.place(0)
        return {
            "tickvals": [top, *powers, bottom],
            "ticktext": ["NaN, inf", *(f"1e{power}" if power else "1" for power in powers), "exact"],
            "range": [bottom - 0.45 * self.step, top + 0.45 * self.step],
            "fixedrange": True,
        }

    def pass_mark(self, colour: str) -> Json:
        return level(colour, self.place(DISTANCE_BELOW))


def selected_error(page: Page, measurement: StepErrors) -> TensorError | None:
    node = page.selected_itself
    if node and node.id in page.position.after.graph.outputs:
        return measurement.by_node.get(node.predecessors[0])
    return measurement.by_node.get(node.id) if node else None


def along(page: Page, measurement: StepErrors) -> list[Children]:
    colours, shown = page.colours, _thinned(measurement.tensors)
    errors = list(shown.values())
    scale = Scale.of([x for each in errors for x in (each.metrics.distance, each.own)])
    size = 7 if len(shown) < 25 else 4.5 if len(shown) < 400 else 3
    points = {"x": list(shown), "customdata": [each.node.name for each in errors], "hoverinfo": "text"}
    points["hovertext"] = [_tooltip(each) for each in errors]
    own = points | {
        "y": [scale.place(each.own) for each in errors],
        "mode": "markers",
        "marker": {
            "color": colours["changed"],
            "size": size * 1.5 if size > 5 else size,
            "symbol": "diamond",
        },
    }
    fills = [colours["accent" if each.metrics.passes else "error"] for each in errors]
    total = points | {
        "y": [scale.place(each.metrics.distance) for each in errors],
        "mode": "lines+markers",
        "line": {"color": colours["accent"], "width": 1},
        "marker": {"color": fills, "size": size},
    }
    shapes = [scale.pass_mark(colours["muted"])]
    if selected := selected_error(page, measurement):
        place = next(index for index, each in enumerate(measurement.tensors) if each is selected)
        shapes.append(band(colours["accent"], place - 0.4, place + 0.4))
    axis: Json = {"showgrid": False}
    if len(shown) <= 14:
        axis |= _named_ticks([each.node.op.rpartition(".")[2] for each in errors])
    key = [
        f"Distance from the source, on {inputs_of(page)}",
        key_entry("in all", "circle", "accent"),
        key_entry("its own", "diamond", "changed"),
        key_entry("fails", "circle", "error"),
        key_entry("pass mark", "dash", "muted"),
    ]
    return graph(
        page, ALONG_FIGURE, [own, total], {"xaxis": axis, "yaxis": scale.axis(), "shapes": shapes}, key
    )


def _thinned(tensors: Sequence[TensorError]) -> dict[int, TensorError]:
    """By their places. Of too many, each stretch shows its worst."""
    stride = max(-(-2 * len(tensors) // MOST_MARKS), 1)
    stretches = (range(at, min(at + stride, len(tensors))) for at in range(0, len(tensors), stride))
    worst = (max(each, key=lambda place: tensors[place].metrics.distance) for each in stretches)
    return {place: tensors[place] for place in worst}


def _tooltip(error: TensorError) -> str:
    figures = f"{number_text(error.metrics.distance)} in all, {number_text(error.own)} its own"
    return tooltip(error.node.name, f"{error.node.op}, {error.dtype}", figures)


def across(page: Page, measurements: Measurements) -> list[Children]:
    colours, steps = page.colours, [step.name for step in page.compilation.steps]
    measured = {place: found for place, name in enumerate(steps) if (found := measurements.measurement(name))}
    series = {
        ("worst tensor", "changed", "diamond"): {
            place: max((each.metrics.distance for each in found.tensors), default=0.0)
            for place, found in measured.items()
        },
        ("worst output", "accent", "circle"): {place: found.distance for place, found in measured.items()},
    }
    if page.selected:
        nodes = {place: page.selected_at(page.positions.steps[place]) for place in measured}
        errors = {place: measured[place].by_node.get(node.id) for place, node in nodes.items() if node}
        series["selected node", "added", "circle"] = {p: e.metrics.distance for p, e in errors.items() if e}
    scale = Scale.of([each for values in series.values() for each in values.values()])
    traces = [
        {
            "x": list(values),
            "y": [scale.place(each) for each in values.values()],
            "mode": "lines+markers",
            "line": {"color": colours[colour], "width": 1.2},
            "marker": {"symbol": symbol, "size": size},
            "customdata": [{"step": steps[place]} for place in values],
            "hovertext": [tooltip(steps[place], f"{title}: {number_text(x)}") for place, x in values.items()],
            "hoverinfo": "text",
        }
        for size, ((title, colour, symbol), values) in zip((11, 7, 4), series.items(), strict=False)
    ]
    here = page.position.step_index
    axis = {"showgrid": False, **_named_ticks(steps)}
    layout = {
        "xaxis": axis | {"range": [-0.5, len(steps) - 0.5], "fixedrange": True},
        "yaxis": scale.axis(),
        "shapes": [scale.pass_mark(colours["muted"]), band(colours["accent"], here - 0.4, here + 0.4)],
    }
    key = [key_entry(title, symbol, colour) for title, colour, symbol in series]
    return graph(
        page, ACROSS_FIGURE, traces, layout, [f"Distance from the source, on {inputs_of(page)}", *key]
    )


def _named_ticks(names: Sequence[str]) -> Json:
    """On two lines in turn, which leaves each name twice the room."""
    places = list(range(0, len(names), -(-len(names) // MOST_NAMES)))
    stagger = "<br>" if len(places) > 6 else ""
    labels = [stagger * (index % 2) + plain(names[place], 18) for index, place in enumerate(places)]
    return {"tickvals": places, "ticktext": labels, "tickangle": 0, "tickfont": {"size": 10}}


def table(page: Page, measurement: StepErrors) -> Children:
    def error(field: str, title: str, width: int, about: str) -> Json:
        column = number(field, title, width) | {"headerTooltip": about}
        return column | {"valueFormatter": {"function": f"params.data.{field}_text || ''"}}

    failing = {"cellClassRules": {"fails": "!params.data.passes"}}
    columns = [
        names("Tensor") | {"minWidth": 110},
        {"field": "op", "flex": 1, "minWidth": 84, "tooltipField": "op"},
        {"field": "dtype", "headerName": "Type", "width": 44, "filter": False},
        error("distance", "Distance", 70, "Relative Euclidean distance. It passes below 0.05.") | failing,
        error("own", "Own", 56, "The distance if the node is given the source's values"),
        number("cosine", "Cosine", 74, ".6f") | {"headerTooltip": "It passes above 0.99."},
        error("kl", "KL", 60, "Kullback-Leibler divergence. It passes below 0.005."),
        error("absolute", "Max abs", 66, "The largest absolute error"),
        error("relative", "Max rel", 62, "The largest relative error"),
        number("nan", "NaN", 48, ",d"),
        number("inf", "Inf", 46, ",d"),
        number("flushed", "Flushed", 62, ",d")
        | {"headerTooltip": "Values too small for the type, which became 0"},
        error("range", "Range", 62, "The source's largest value over the type's. Above 1 it overflows."),
    ]
    selected, tensors = selected_error(page, measurement), measurement.tensors
    if len(tensors) > MOST_ROWS:
        tensors = tuple(sorted(tensors, key=lambda each: -each.metrics.distance)[:MOST_ROWS])
    rows = [_row(each) | {"node": page.view.node if each is selected else each.node.name} for each in tensors]
    return grid("precision-grid", rows, columns)


def _row(error: TensorError) -> Json:
    metrics = error.metrics
    figures = {"distance": metrics.distance, "own": error.own, "range": metrics.range_used}
    if not metrics.mismatched:  # or these, which are of the finite rest, would look well
        figures |= {"kl": metrics.kl, "absolute": metrics.max_absolute, "relative": metrics.max_relative}
    return {
        "name": error.tensor,
        "brief": brief(error.tensor),
        "op": error.node.op,
        "dtype": error.dtype.short,
        "passes": metrics.passes,
        "cosine": None if metrics.mismatched else metrics.cosine,
        "nan": metrics.actual.nan,
        "inf": metrics.actual.inf,
        "flushed": metrics.flushed,
        **{name: min(value, 1e308) for name, value in figures.items()},  # JSON has no infinity
        **{f"{name}_text": number_text(value) for name, value in figures.items()},
    }
