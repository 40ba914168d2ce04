"""The Compare tab: this configuration beside another, and the kernels that differ."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence

from dash import Dash, html

from ...drawing.labels import count
from ...session.job_store import JobCache, JobStore
from ...session.requests import Json, requested_view
from ...session.state import Page
from ..base import Children, PageOf, Tab, does, goes_to
from ..lowered_program import LoweredProgram, may_have_program
from ..widgets.elements import button, empty, primary, relative_change, sentence
from ..widgets.formatting import brief, microseconds, size
from ..widgets.job_controls import follow, inputs_of, tab_routes, working
from ..widgets.tables import MOST_ROWS, grid, names, number
from . import compare_choices
from .compare_job import Comparison, ConfigurationMetrics, Simulated
from .compare_kernels import Difference, KernelNote, total_us

MOST_KEPT = 4  # only the latest of them may be running
JOBS = JobStore(lambda page: JobCache[Comparison](MOST_KEPT))  # by the other configuration


def comparison_of(page: Page) -> Comparison | None:
    return JOBS.of(page).get(_key(page))


def start(page: Page) -> Comparison:
    LoweredProgram.of(page)  # it raises if this side has no program
    other = page.compilation.recompiled(**compare_choices.keywords(page))
    kept = JOBS.of(page)
    kept.cancel()
    kept[_key(page)] = comparison = Comparison(page.compilation, other)
    return comparison


def _key(page: Page) -> str:
    return json.dumps(compare_choices.changes(page))


def draw(page: Page) -> Children:
    lowered, comparison = LoweredProgram.of(page), comparison_of(page)
    is_picking = page.view.choices.get("picking") == "yes"
    if comparison is None or comparison.simulated is None or is_picking:
        body = [html.Div(compare_choices.form(page), id="compare-form", className="frame-main")]
        bar = _bar(page, comparison, shows_results=False)
    else:
        body = [
            html.Div(
                _summary(page, comparison, comparison.simulated), id="compare-side", className="frame-side"
            ),
            html.Div(_table(lowered, comparison.simulated.differences), className="frame-main"),
        ]
        bar = _bar(page, comparison, shows_results=True)
    return html.Div([html.Div(bar, className="frame-bar"), *body], id="compare", className="frame")


def _bar(page: Page, comparison: Comparison | None, shows_results: bool) -> list[Children]:
    this, other = compare_choices.describe(page)
    if not other:
        return [html.Span("Pick what the other configuration does differently.", className="muted")]
    title = html.Span(["This: ", html.Strong(this), " · Other: ", html.Strong(other)], className="clipped")
    show = goes_to(choices={"picking": ""})
    if comparison and comparison.job.is_running:
        return [title, working(comparison.job, "run", "compare")]
    parts: list[Children] = [title]
    if shows_results:
        parts.append(button("Change…", goes_to(choices={"picking": "yes"})))
    if comparison is None or comparison.job.stopped:
        parts.append(primary("Compare", show | does("compare", "start")))
    elif not shows_results:
        parts.append(primary("Show the result", show))
    if comparison and comparison.job.stopped:
        why = sentence(comparison.job.stopped)
        parts.append(html.Span(why, className="warning clipped", title=why))
    return parts


def _summary(page: Page, comparison: Comparison, simulated: Simulated) -> list[Children]:
    sides, errors = (simulated.this, simulated.other), comparison.errors

    def row(
        title: str, read: Callable[[ConfigurationMetrics], float], write: Callable[[float], str]
    ) -> list[Children]:
        this, other = map(read, sides)
        return [title, write(this), write(other), relative_change(this, other)]

    pending = "…" if comparison.job.is_running else "–"
    shown = [_error(errors.this), _error(errors.other)] if errors else [pending, pending]
    shown = ["not lowered" if each.why_not_lowered else text for each, text in zip(sides, shown, strict=True)]
    rows = [
        ["Simulated", "This", "Other", ""],
        row("Kernels", lambda each: each.kernels, "{:,}".format),
        row("Latency", lambda each: each.latency_us, microseconds),
        row("Peak memory", lambda each: each.peak_bytes, size),
        ["Uncalibrated", *(f"{1 - each.calibrated_share if each.kernels else 0:.0%}" for each in sides)],
        ["Output error", *shown],
    ]
    head = html.Tr([html.Th(cell) for cell in rows[0]])
    table = html.Table(html.Tbody([head, *(html.Tr([html.Td(cell) for cell in each]) for each in rows[1:])]))
    note = f"Errors are relative to the source model, on {inputs_of(page)}."
    if errors:
        note += (
            f" The two are {_error(errors.between)} apart." if errors.between else " The two agree exactly."
        )
    gaps = list(dict.fromkeys(reason for each in sides for reason in each.partial))
    idle = {name: each.why_not_lowered for name, each in zip(("This", "Other"), sides, strict=True)}
    return [
        table,
        *(html.Small(f"{name}: {why}.", className="warning") for name, why in idle.items() if why),
        html.Small(note, className="muted"),
        html.Small(sentence(f"Partial: {gaps[0]}"), className="warning", title="\n".join(gaps[:9]))
        if gaps
        else None,
    ]


def _error(distance: float) -> str:
    return "∞" if math.isinf(distance) else f"{distance:.1e}".replace("e-0", "e-") if distance else "0"


def _table(lowered: LoweredProgram, differences: Sequence[Difference]) -> Children:
    if not differences:
        return empty("Both run the same kernels, in the same times.")
    columns = [names(count(len(differences), "difference"))]
    for side in ("this", "other"):
        kernels = {"field": side, "flex": 5, "minWidth": 70, "tooltipField": side}
        columns += [kernels, number(f"{side}_us", "µs", 56)]
    columns.insert(1, number("change", "Δ µs", 62, "+,.1f"))
    return grid("compare-grid", [_row(lowered, each) for each in differences[:MOST_ROWS]], columns)


def _row(lowered: LoweredProgram, difference: Difference) -> Json:
    # As in the kernel table, the row of the selected kernel bears the selection's name.
    is_selected = lowered.selected and any(each.name == lowered.selected.name for each in difference.this)
    return {
        "node": lowered.page.view.node if is_selected else difference.node,
        "name": difference.node,
        "brief": brief(difference.node),
        "this": _kernels(difference.this),
        "this_us": total_us(difference.this),
        "other": _kernels(difference.other),
        "other_us": total_us(difference.other),
        "change": difference.change_us,
    }


def _kernels(kernels: Sequence[KernelNote]) -> str:
    counted = Counter(each.label for each in kernels)
    return (
        ", ".join(f"{times} × {label}" if times > 1 else label for label, times in counted.items()) or "none"
    )


def register(app: Dash, page_of: PageOf) -> None:
    api = tab_routes("compare")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        comparison = start(page) if action == "start" else comparison_of(page)
        answer = follow(action, {"run": comparison.job if comparison else None})
        answer["stamp"] += f" {bool(comparison and comparison.simulated)}"
        return answer

    app.server.register_blueprint(api)


FOLLOWS = ("done", "node", "choices.against", "choices.picking", "choices.compareStamp")
TAB = Tab("compare", "Compare", draw, FOLLOWS, register=register, can_fill=may_have_program)
