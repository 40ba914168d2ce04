"""The Compare tab: this configuration beside another, and the kernels that differ."""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary, finalize

from dash import Dash, html

from ..drawing.labels import count
from ..page.sessions import Session
from ..page.state import Page
from . import compare_choices
from .base import Children, PageOf, Tab, does, goes_to
from .compare_job import Comparison, Figures, Simulated
from .compare_kernels import Difference, KernelNote, total_us
from .kernel_lookup import Outcome
from .kernel_table import names, number
from .kernel_widgets import Json, brief, microseconds, size
from .timeline_files import asking_page, device_routes
from .widgets import button, empty, grid, sentence

MOST_KEPT = 4  # for each compilation; only the latest of them may be running
MOST_ROWS = 10_000

_comparisons: WeakKeyDictionary[Session, dict[str, Comparison]] = WeakKeyDictionary()
_lock = threading.Lock()


def comparison_of(page: Page) -> Comparison | None:
    with _lock:
        return _comparisons.get(page.session, {}).get(_key(page))


def start(page: Page) -> Comparison:
    Outcome.of(page)  # it raises if this side has no program
    other = page.compilation.recompiled(**compare_choices.keywords(page))
    with _lock:
        if page.session not in _comparisons:
            finalize(page.session, _cancel_all, _comparisons.setdefault(page.session, {}))
        kept = _comparisons[page.session]
        _cancel_all(kept)
        kept.pop(_key(page), None)
        if len(kept) >= MOST_KEPT:
            del kept[next(iter(kept))]
        return kept.setdefault(_key(page), Comparison(page.compilation, other))


def _cancel_all(comparisons: dict[str, Comparison]) -> None:
    for each in comparisons.values():
        each.job.token.cancel()


def _key(page: Page) -> str:
    return json.dumps(compare_choices.changes(page))


def draw(page: Page) -> Children:
    outcome, comparison = Outcome.of(page), comparison_of(page)
    is_picking = page.view.choices.get("picking") == "yes"
    if comparison is None or comparison.simulated is None or is_picking:
        body = [html.Div(compare_choices.form(page), id="compare-form", className="device-main")]
        bar = _bar(page, comparison, shows_results=False)
    else:
        body = [
            html.Div(
                _summary(page, comparison, comparison.simulated), id="compare-side", className="device-side"
            ),
            html.Div(_table(outcome, comparison.simulated.differences), className="device-main"),
        ]
        bar = _bar(page, comparison, shows_results=True)
    return html.Div([html.Div(bar, className="device-bar"), *body], id="compare", className="device-panel")


def _bar(page: Page, comparison: Comparison | None, shows_results: bool) -> list[Children]:
    this, other = compare_choices.describe(page)
    if not other:
        return [html.Span("Pick what the other configuration does differently.", className="muted")]
    title = html.Span(["This: ", html.Strong(this), " · Other: ", html.Strong(other)], className="clipped")
    show = goes_to(choices={"picking": ""})
    if comparison and comparison.job.is_running:
        stage = html.Span(f"{comparison.job.doing}…", className="muted")
        progress = html.Progress(value=f"{comparison.job.share:.3f}", max="1")
        return [title, button("Cancel", does("compare", "cancel")), progress, stage]
    parts: list[Children] = [title]
    if shows_results:
        parts.append(button("Change…", goes_to(choices={"picking": "yes"})))
    if comparison is None or comparison.job.stopped:
        parts.append(html.Button("Compare", className="button primary", **show, **does("compare", "start")))
    elif not shows_results:
        parts.append(html.Button("Show the result", className="button primary", **show))
    if comparison and comparison.job.stopped:
        why = sentence(comparison.job.stopped)
        parts.append(html.Span(why, className="warning clipped", title=why))
    return parts


def _summary(page: Page, comparison: Comparison, simulated: Simulated) -> list[Children]:
    sides, errors = (simulated.this, simulated.other), comparison.errors

    def row(title: str, read: Callable[[Figures], float], write: Callable[[float], str]) -> list[Children]:
        this, other = map(read, sides)
        return [title, write(this), write(other), change(this, other)]

    pending = "…" if comparison.job.is_running else "–"
    rows = [
        ["Simulated", "This", "Other", ""],
        row("Kernels", lambda each: each.kernels, "{:,}".format),
        row("Latency", lambda each: each.latency_us, microseconds),
        row("Peak memory", lambda each: each.peak_bytes, size),
        row("Uncalibrated", lambda each: 1 - each.calibrated_share if each.kernels else 0, "{:.0%}".format)[
            :3
        ],
        ["Output error", *((_error(errors.this), _error(errors.other)) if errors else (pending, pending))],
    ]
    head = html.Tr([html.Th(cell) for cell in rows[0]])
    table = html.Table(html.Tbody([head, *(html.Tr([html.Td(cell) for cell in each]) for each in rows[1:])]))
    inputs = "the given inputs" if page.compilation.settings.inputs is not None else "random inputs"
    note = f"Errors are relative to the source model, on {inputs}."
    if errors:
        note += (
            f" The two are {_error(errors.between)} apart." if errors.between else " The two agree exactly."
        )
    gaps = list(dict.fromkeys(reason for each in sides for reason in each.partial))
    return [
        table,
        html.Small(note, className="muted"),
        html.Small(sentence(f"Partial: {gaps[0]}"), className="warning", title="\n".join(gaps[:9]))
        if gaps
        else None,
    ]


def change(this: float, other: float) -> Children:
    """Less is better in every row, and the sign says so as well as the colour."""
    if not this or abs(other / this - 1) < 0.0005:
        return html.Span("same" if this == other else "", className="muted")
    ratio = other / this
    text = f"×{ratio:,.1f}" if ratio >= 2 else f"{ratio - 1:+.1%}".replace("-", "−")
    return html.Span(text, className="removed" if other > this else "added")


def _error(distance: float) -> str:
    return "∞" if math.isinf(distance) else f"{distance:.1e}".replace("e-0", "e-") if distance else "0"


def _table(outcome: Outcome, differences: Sequence[Difference]) -> Children:
    if not differences:
        return empty("Both run the same kernels, in the same times.")
    columns = [names(count(len(differences), "difference"))]
    for side in ("this", "other"):
        kernels = {"field": side, "flex": 3, "minWidth": 70, "tooltipField": side}
        columns += [kernels, number(f"{side}_us", "µs", 56)]
    columns.insert(1, number("change", "Δ µs", 62, "+,.1f"))
    return grid("compare-grid", [_row(outcome, each) for each in differences[:MOST_ROWS]], columns)


def _row(outcome: Outcome, difference: Difference) -> Json:
    # As in the kernel table, the row of the selected kernel bears the selection's name.
    is_selected = outcome.selected and any(each.name == outcome.selected.name for each in difference.this)
    return {
        "node": outcome.page.view.node if is_selected else difference.node,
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


def _progress(comparison: Comparison | None) -> Json:
    if comparison is None:
        return {"stage": "", "fraction": 0, "running": False}
    running = comparison.job.is_running  # read first, so that the last stage is never missed
    return {"stage": comparison.state, "fraction": comparison.job.share, "running": running}


def register(app: Dash, page_of: PageOf) -> None:
    api = device_routes("compare")

    @api.post("/start")
    def begin() -> Json:
        return _progress(start(asking_page(page_of)))

    @api.post("/progress")
    def progress() -> Json:
        return _progress(comparison_of(asking_page(page_of)))

    @api.post("/cancel")
    def cancel() -> Json:
        if comparison := comparison_of(asking_page(page_of)):
            comparison.job.token.cancel()
        return _progress(comparison)

    app.server.register_blueprint(api)


FOLLOWS = ("done", "node", "choices.against", "choices.picking", "choices.stage")
TAB = Tab("compare", "Compare", draw, FOLLOWS, register=register)
