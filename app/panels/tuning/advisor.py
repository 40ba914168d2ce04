"""The Advisor tab: where this program loses time, and the options that were measured to help."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dash import Dash, html

from compiler_core.execute.metrics import number_text
from compiler_core.options import check_amount
from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress

from ...analysis.advisor.observations import Observation, observe
from ...analysis.advisor.proposals import TUNED, tuned_settings
from ...analysis.advisor.search import BUDGET, SECONDS, tune
from ...analysis.advisor.trials import require_own_passes
from ...analysis.advisor.tuning import Trial, Tuning
from ...driver.config_export import config_of
from ...loading.config_file import config_text
from ...session.job_store import BackgroundJob, JobStore, LatestJob
from ...session.requests import Json, requested_view
from ...session.state import NotReadyError, Page
from ..base import Children, PageOf, Tab, does, recompiles
from ..lowered_program import may_have_program
from ..widgets.elements import button, frame, invitation, link, relative_change, sentence, submit
from ..widgets.formatting import brief, microseconds, size
from ..widgets.job_controls import follow, inputs_of, number_field, tab_routes, typed_number, working

MOST_OBSERVATIONS, MOST_NODES = 20, 2
ABOUT_BUDGET = "How far the outputs may move, as a relative Euclidean distance"


class Advice(NamedTuple):
    tuning: Tuning
    start: Mapping[str, Any]  # the settings that its trials differ from


JOBS = JobStore(lambda page: LatestJob[Advice | None](None), shared_across=TUNED)


def start(page: Page) -> BackgroundJob[None]:
    compilation, work = page.compilation, JOBS.of(page)
    require_own_passes(compilation)
    if not compilation.done:
        raise NotReadyError
    typed = typed_number(page, "seconds", "time limit"), typed_number(page, "budget", "error budget")
    seconds = SECONDS if typed[0] is None else typed[0]
    budget = _budget(page) if typed[1] is None else typed[1]
    check_amount("the time limit", seconds)
    check_amount("the error budget", budget)
    settings = tuned_settings(compilation)

    def search(cancel: CancelToken, progress: Progress) -> None:
        def publish(tuning: Tuning) -> None:
            cancel.check()  # a later search may have taken its place
            work.found = Advice(tuning, settings)

        publish(tune(compilation, seconds, budget, progress, cancel, publish))

    work.cancel()
    work.found = None
    work.start(job := BackgroundJob(search))
    return job


def _budget(page: Page) -> float:
    budget = page.compilation.context.options.error_budget
    return BUDGET if budget is None else budget


def draw(page: Page) -> Children:
    require_own_passes(page.compilation)
    if not page.compilation.done:
        raise NotReadyError
    work = JOBS.of(page)
    advice, side = work.found, _observations(page)
    main = _trials(page, advice, work.job) if advice else _introduction(page, work.job)
    return frame("advisor", _bar(page, work, advice), main, side)


def _bar(page: Page, work: LatestJob[Advice | None], advice: Advice | None) -> list[Children]:
    parts: list[Children] = [
        html.Label(["Error within", number_field("advisor", "budget", _budget(page))], title=ABOUT_BUDGET),
        html.Label(["Search for", number_field("advisor", "seconds", SECONDS), "s"]),
    ]
    if work.job and work.job.is_running:
        parts.append(working(work.job, "tune", "advisor"))
    else:
        parts.append(submit("Tune", is_primary=not advice))
    is_found = advice is not None and advice.tuning.options and not advice.tuning.misses_budget
    config = advice.tuning.config if advice and is_found else config_of(page.compilation)
    save = does("saveText", {"ending": "config.json", "text": config_text(config)})
    return [
        html.Form(parts, id="advisor-form", className="number-form"),
        button("Save the best" if is_found else "Save options", save, "A file for --config"),
        button("Open…", does("chooseOptionFile", "config"), "Compile with the options in such a file"),
    ]


def _introduction(page: Page, job: BackgroundJob[Any] | None) -> Children:
    about = (
        "Tune tries other precisions, layouts, placements, schedules and fusions. Each is compiled and "
        f"simulated, and what is faster is run against the source on {inputs_of(page)}."
    )
    return invitation(about, stopped=job.stopped if job else "")


def _trials(page: Page, advice: Advice, job: BackgroundJob[Any] | None) -> Children:
    tuning, is_running = advice.tuning, job is not None and job.is_running
    ordered = sorted(
        tuning.trials, key=lambda each: (each is not tuning.best, bool(each.fault), each.latency_us)
    )
    helpful = sum(not each.fault for each in ordered)
    rows = [_row(page, advice, each) for each in (*ordered[:helpful], tuning.start, *ordered[helpful:])]
    head = html.Tr([html.Th(text) for text in ("Tried", "Simulated", "", "Error", "Memory", "")])
    notes = list(tuning.notes)
    if job and not is_running and not tuning.is_complete:
        notes.append(sentence(job.stopped or "time ran out, and a longer search may find more"))
    if tuning.beside and tuning.options:
        notes.append(f"The saved file needs the same {' and '.join(tuning.beside)} beside it.")
    table = html.Table([html.Thead(head), html.Tbody(rows)], className="advisor-trials")
    summary = html.P(tuning.summary, className="warning" if tuning.misses_budget else "")
    return [None if is_running else summary, table, html.P(" ".join(notes), className="muted")]


def _row(page: Page, advice: Advice, trial: Trial) -> html.Tr:
    """Applying a row sets all that the Advisor may change, so it gives exactly what was measured."""
    tuning, settings = advice.tuning, {**advice.start, **trial.options}
    action: Children
    if trial.fault:
        action = html.Span(trial.fault, className="clipped", title=trial.fault)
    elif settings == tuned_settings(page.compilation):
        action = html.Span("in use", className="tag added")
    elif trial is tuning.start:
        action = button("Go back", recompiles(**settings))
    else:
        kind = "button primary" if trial is tuning.best else "button"
        action = html.Button("Apply", className=kind, **recompiles(**settings))
    figures = trial.figures
    title = [html.Code(trial.title) if trial.options else "The start", html.Small(trial.because)]
    cells = [
        html.Div(title, className="tried", title=f"{trial.title}\n{trial.because}"),
        microseconds(figures.latency_us) if figures else "",
        relative_change(tuning.before_us, figures.latency_us) if figures and trial.options else "",
        "" if trial.error is None else number_text(trial.error),
        size(figures.peak_bytes) if figures else "",
        action,
    ]
    return html.Tr([html.Td(each) for each in cells], className="muted" if trial.fault else "")


def _observations(page: Page) -> list[Children]:
    found = observe(page.compilation)
    title = html.H3(
        "Where time goes", title="Simulated costs of this program. Not all of one can be won back."
    )
    if not found:
        return [title, html.P("No blocked fusion, conversion, host fallback or padding.", className="muted")]
    return [title, *(_observation(page, each) for each in found[:MOST_OBSERVATIONS])]


def _observation(page: Page, each: Observation) -> html.Div:
    step = page.compilation.steps[-1].name
    head = [html.Strong(each.kind.capitalize()), html.Span(microseconds(each.cost_us))]
    nodes = [link(brief(name), name, step=step, node=name) for name in each.nodes[:MOST_NODES]]
    parts = [
        html.Div(head, className="row"),
        html.Small(sentence(each.text)),
        html.Div(nodes, className="row"),
    ]
    return html.Div(parts, className="advisor-observation")


def register(app: Dash, page_of: PageOf) -> None:
    api = tab_routes("advisor")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        work = JOBS.of(page)
        if action == "tune":
            start(page)
        answer, advice = follow(action, {"tune": work.job}), work.found
        answer["stamp"] += f" {len(advice.tuning.trials) if advice else -1}"
        return answer

    app.server.register_blueprint(api)


TAB = Tab(
    "advisor", "Advisor", draw, ("done", "choices.advisorStamp"), register=register, can_fill=may_have_program
)
