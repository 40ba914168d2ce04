"""Searching for the nodes to keep in float32, and saving or applying them."""

from dash import html

from compiler_core.execute.metrics import number_text
from compiler_core.options import TOLERANCE

from ...analysis.keep_dtype import SECONDS, KeepDtypeResult, why_nothing_to_keep
from ...drawing.labels import count
from ...session.state import Page
from ..base import Children, does, recompiles
from ..widgets.elements import and_more, button, empty, link, primary, relative_change, sentence, submit
from ..widgets.formatting import brief, microseconds
from ..widgets.job_controls import number_field, working
from .jobs import Measurements

MOST_LISTED = 200


def draw(page: Page, measurements: Measurements) -> tuple[Children, Children]:
    if why := why_nothing_to_keep(page.compilation):
        return empty(sentence(why)), None
    job = measurements.searching
    field = number_field("keep", "tolerance", TOLERANCE)
    search = submit("Search", is_primary=job is None or job.result is None)
    parts: list[Children] = [html.Label(["Bring the outputs within", field, "of the source"])]
    parts.append(working(job, "search", "precision") if job and job.is_running else search)
    body: list[Children] = [html.Form(parts, id="keep-form", className="number-form"), _in_force(page)]
    if page.compilation.context.options.precision == "auto":
        start = (
            "It starts from mixed, and not from auto, so that its file serves a compiler that has no data."
        )
        body.append(html.Small(start, className="muted"))
    if job and job.result:
        return html.Div([*body, *_result(job.result)], className="precision-keep"), _nodes(job.result)
    about = (
        "The search ranks the lowered nodes by their own error, keeps the worst in float32 until the "
        "relative distance is met, and then gives back those that are not needed. "
        f"It tries for up to {SECONDS:g} seconds."
    )
    stopped = job and job.stopped
    body.append(html.P(sentence(stopped or about), className="warning" if stopped else "muted"))
    return html.Div(body, className="precision-keep"), None


def _in_force(page: Page) -> Children:
    keep = page.compilation.context.options.keep_dtype
    kinds = [
        count(len(names), kind) for kind, names in (("node", keep.nodes), ("op type", keep.ops)) if names
    ]
    if not kinds:
        return None
    undo = button("Lower them again", recompiles(keep_dtype={}))
    return html.Div(
        [f"This compilation keeps {' and '.join(kinds)} in float32.", undo], className="button-row"
    )


def _result(kept: KeepDtypeResult) -> list[Children]:
    if not kept.meets:
        advice = (
            " Lowering is not the cause: triage can name the rewrite that is, or allow a larger tolerance."
        )
        return [html.P(kept.summary + advice, className="warning")]
    if not kept.nodes:
        return [html.P(kept.summary)]
    before, after = kept.before, kept.after
    latency = [f"{microseconds(before.latency_us)} → ", html.Strong(microseconds(after.latency_us)), " "]
    tiles: dict[str, list[Children]] = {
        "Kept in float32": [
            html.Strong(f"{len(kept.nodes):,}"),
            f" of {count(kept.lowered, 'lowered node')}",
        ],
        "Output error": [f"{number_text(before.distance)} → ", html.Strong(number_text(after.distance))],
        "Simulated latency": [*latency, relative_change(before.latency_us, after.latency_us)],
    }
    keep = {"nodes": kept.keep_dtype.nodes, "ops": kept.keep_dtype.ops}
    notes = ["It holds for these inputs."]
    notes += [] if kept.is_minimal else ["Time ran out, so fewer nodes may do."]
    if after.uncalibrated > before.uncalibrated + 0.05:
        notes.append(f"{after.uncalibrated:.0%} of the new time is uncalibrated.")
    save = does("saveText", {"ending": "keep_dtype.txt", "text": kept.text})
    actions = [
        primary("Apply", recompiles(keep_dtype=keep), "Compile again with these nodes in float32"),
        button("Save keep_dtype file", save, "For --keep-dtype"),
        html.Span(" ".join(notes), className="muted"),
    ]
    return [
        html.Div(
            [html.Div([html.H3(title), *parts]) for title, parts in tiles.items()],
            className="precision-tiles",
        ),
        html.Div(actions, className="button-row"),
    ]


def _nodes(kept: KeepDtypeResult) -> Children:
    if not kept.meets or not kept.nodes:
        return None
    rows = [
        html.Div(link(brief(name), name, node=name), className="row") for name in kept.nodes[:MOST_LISTED]
    ]
    return [html.H3("Nodes to keep"), *rows, and_more(len(kept.nodes), len(rows))]
