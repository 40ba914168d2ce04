"""Precision by score in the page: its weights, its place among the fixed modes, and each node's table."""

import math

from dash import html

from compiler_core.execute.metrics import number_text
from compiler_core.ir import Node
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.strategies.precision_score.search import Scores
from compiler_core.strategies.precision_score.table import Row
from compiler_core.strategies.precision_score.weights import TERMS, ScoreWeights, read_score_weights
from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress

from ...analysis.advisor.trials import require_own_passes
from ...analysis.precision_modes import ModeResult, PrecisionMode, measure_modes, modes_of
from ...session.job_store import BackgroundJob, JobStore, LatestJob
from ...session.requests import Json
from ...session.state import NotReadyError, Page
from ..base import Children, does, goes_to, recompiles
from ..widgets.elements import button, empty, invitation, primary, section, sentence, submit
from ..widgets.formatting import microseconds
from ..widgets.job_controls import inputs_of, number_field, working
from ..widgets.plotting import graph, key_entry, tooltip
from .figures import Scale

SCORE, FIGURE = "By score", "precision-modes"
SHORT_LABEL = 12  # characters that fit to the right of the slowest point
HINTS = {
    "speed": "The simulated time of the node's kernel",
    "accuracy": "The node's own error, measured on the inputs",
    "headroom": "How far the measured values are from the ends of the dtype's range",
    "hardware": "The rate of the node's unit in the dtype",
}

JOBS = JobStore(
    lambda page: LatestJob[dict[PrecisionMode, ModeResult | str]]({}), shared_across=PrecisionMode._fields
)


def start_plot(page: Page) -> None:
    compilation, work = page.compilation, JOBS.of(page)
    require_own_passes(compilation)
    if not compilation.done:
        raise NotReadyError

    def measure(cancel: CancelToken, progress: Progress) -> None:
        for mode, point in measure_modes(compilation, work.found, cancel, progress):
            work.found = work.found | {mode: point}

    work.start(BackgroundJob(measure))


def draw(page: Page) -> tuple[Children, Children, Children]:
    """The bar's action, the main part and the side."""
    if page.compilation.is_external:
        return None, empty("These steps are another compiler's, which chooses its own dtypes."), None
    if any(node.outputs is None for node in page.compilation.steps[0].graph.operators):
        return None, empty("The source cannot be run, as it is not valid. See Problems."), None
    work = JOBS.of(page)
    job, found = work.job, work.found
    action: Children = None
    if job and job.is_running:
        action = working(job, "plot", "precision")
    elif any(mode not in found for mode in modes_of(page.compilation)):
        action = primary("Add to the plot" if found else "Plot", does("precision", "plot"))
    if points := {mode: point for mode, point in found.items() if isinstance(point, ModeResult)}:
        return action, _plot(page, points), [_weights(page), *_failures(found)]
    about = f"Compiles the model under each precision, and runs it against the source on {inputs_of(page)}."
    main = invitation(about, action, stopped=job.stopped if job else "")
    return None, main, [_weights(page), *_failures(found)]


def _failures(found: dict[PrecisionMode, ModeResult | str]) -> list[Children]:
    failed = {mode.precision: why for mode, why in found.items() if isinstance(why, str)}
    return [html.Small(sentence(f"{name}: {why}"), className="warning") for name, why in failed.items()]


def _weights(page: Page) -> html.Form:
    """assets/features/precision.js compiles again when the form is sent."""
    rows = []
    for name, weight in zip(TERMS, page.compilation.settings.score, strict=True):
        field = number_field(f"score-{page.compilation.settings.score}".replace(".", "_"), name, weight)
        share = html.Progress(value=f"{weight / sum(page.compilation.settings.score):.3f}", max="1")
        rows.append(html.Label([html.Span(name.capitalize()), field, share], title=HINTS[name]))
    actions: list[Children] = [submit("Compile by score", is_primary=False)]
    if page.compilation.settings.score != ScoreWeights():
        actions.append(
            html.Button("Reset", type="button", className="button", **recompiles(score_weights=None))
        )
    return html.Form(
        [*rows, html.Div(actions, className="button-row")], id="score-form", className="number-form"
    )


def _label(mode: PrecisionMode) -> str:
    if mode.score_weights is None:
        return mode.precision
    return "score " + "/".join(f"{100 * each:.0f}" for each in read_score_weights(mode.score_weights).shares)


def _plot(page: Page, points: dict[PrecisionMode, ModeResult]) -> list[Children]:
    colours, options = page.colours, page.compilation.context.options
    in_use = PrecisionMode(
        options.precision, str(page.compilation.settings.score) if options.precision == "score" else None
    )
    scale = Scale.of([point.error for point in points.values()])
    longest = max(point.latency_us for point in points.values()) or 1
    places = {mode: (point.latency_us, scale.place(point.error)) for mode, point in points.items()}
    trace: Json = {
        "mode": "markers",
        "x": [x for x, _ in places.values()],
        "y": [y for _, y in places.values()],
        "hoverinfo": "text",
        "hovertext": [
            tooltip(_label(mode), f"{microseconds(each.latency_us)}, off by {number_text(each.error)}")
            for mode, each in points.items()
        ],
        "marker": {
            "color": [colours["accent" if mode.score_weights else "muted"] for mode in points],
            "symbol": ["diamond" if mode.score_weights else "circle" for mode in points],
            "size": [13 if mode == in_use else 9 for mode in points],
            "opacity": 0.85,
            "line": {"color": colours["text"], "width": [2 * (mode == in_use) for mode in points]},
        },
    }
    layout = {
        "xaxis": {"range": [0, 1.25 * longest], "ticksuffix": " µs"},
        "yaxis": scale.axis(),
        "annotations": _labels(places, longest, 0.6 * scale.step, colours["text"]),
    }
    key = [
        f"Error on {inputs_of(page)}, against simulated latency",
        key_entry("by score", "diamond", "accent"),
        key_entry("fixed", "circle", "muted"),
    ]
    return graph(page, FIGURE, [trace], layout, key)


def _labels(
    places: dict[PrecisionMode, tuple[float, float]], longest: float, up: float, colour: str
) -> list[Json]:
    """Modes often land on one spot, and then share a label. It stands on the side that has room."""
    spots: dict[tuple[float, float], list[PrecisionMode]] = {}
    for mode, (x, y) in sorted(places.items(), key=lambda each: -each[1][0]):
        near = (spot for spot in spots if spot[0] - x < longest / 25 and abs(spot[1] - y) < up)
        spots.setdefault(next(near, (x, y)), []).append(mode)
    labels = []
    for (x, y), modes in spots.items():
        text = ", ".join(map(_label, modes[::-1]))
        is_crowded = any(0 < other - x < longest / 5 and abs(height - y) < up for other, height in spots)
        if (is_crowded or len(text) > SHORT_LABEL) and x > longest / 2:
            side = {"x": places[modes[-1]][0], "xanchor": "right", "xshift": -9}
        else:
            side = {"x": x, "xanchor": "left", "xshift": 9}
        labels.append({"y": y, "text": text, "showarrow": False, "font": {"color": colour}, **side})
    return labels


def node_table(page: Page, node: Node) -> Children:
    """The inspector's section. A fused kernel shows the table of the node that it is named after."""
    step = next((each for each in page.compilation.steps if each.name == AssignPrecision.name), None)
    scores: Scores | None = step.details.get("score") if step else None
    if step is None or scores is None or not node.is_operator:
        return None
    scored = step.graph.find(node.name.removesuffix("/fused")) or step.graph.nodes.get(node.id)
    if scored is None or scored.id not in scores.chosen:
        return None
    dtype, rows = scores.chosen[scored.id], list(scores.tables.get(scored.id, {}).values())
    verdict = html.P([html.Strong(str(dtype)), f", as {scores.why(scored.id)}."])
    adjust = button("Weights…", goes_to(tab="precision", choices={"precision": SCORE}))
    if not rows:
        return section("Score", verdict)

    def line(title: Children, cells: list[Children]) -> html.Tr:
        kinds = ["chosen" if row.dtype is dtype else "vetoed" if row.veto else "" for row in rows]
        pairs = zip(cells, kinds, strict=True)
        return html.Tr([html.Th(title), *(html.Td(cell, className=kind) for cell, kind in pairs)])

    lines = [line("", [row.dtype.short for row in rows])]
    for index, share in enumerate(page.compilation.settings.score.shares):
        title = html.Span([TERMS[index], html.Small(f"× {share:.2g}")], title=HINTS[TERMS[index]])
        cells = [[f"{row.terms[index]:.2f}", html.Small(_evidence(row)[index])] for row in rows]
        lines.append(line(title, list(cells)))
    totals = [
        [f"{row.score:.2f}", html.Small("ruled out", title=row.veto) if row.veto else None] for row in rows
    ]
    lines.append(line("score", list(totals)))
    return section("Score", html.Table(html.Tbody(lines), className="score-table"), verdict, adjust)


def _evidence(row: Row) -> tuple[str, ...]:
    """What was measured, for each term."""
    error = number_text(row.reading.error) if math.isfinite(row.reading.error) else "not finite"
    return microseconds(row.time_us), error, f"peak {number_text(row.reading.peak)}", row.unit
