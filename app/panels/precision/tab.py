"""The Precision tab: how far each tensor of the step in view is from the source's value of it."""

import math

from dash import Dash, html

from compiler_core.execute.metrics import COSINE_ABOVE, DISTANCE_BELOW, KL_BELOW, number_text
from compiler_core.ir import Node
from compiler_core.passes.precision.assign_precision import RESTORE, AssignPrecision
from compiler_core.triage.precision.tensor_errors import StepErrors

from ...drawing.labels import count
from ...session.state import NotReadyError, Page
from ...session.uploaded_values import FORMATS
from ..base import Children, PageOf, Tab, does, goes_to, select_on_click
from ..widgets.elements import (
    button,
    chosen,
    empty,
    frame,
    invitation,
    link,
    primary,
    section,
    sentence,
    switcher,
)
from ..widgets.formatting import brief
from ..widgets.job_controls import inputs_of, working
from . import closeup, figures, keep_dtype, score
from .jobs import Measurements, measurements_of
from .routes import ACROSS, ALONE, KEEP, SCORE, TABLE, VIEWS, routes

RUN_ALONE = goes_to(tab="precision", choices={"precision": ALONE})


def draw(page: Page) -> Children:
    if not page.compilation.done:
        raise NotReadyError
    measurements, view = measurements_of(page), chosen(page, "precision", VIEWS)
    measurement = measurements.measurement(page.view.step)
    if view == SCORE:
        action, main, side = score.draw(page)
        return frame("precision", [switcher(page, "precision", VIEWS), action], main, side)
    if view == KEEP:
        main, side = keep_dtype.draw(page, measurements)
    elif view == ALONE:
        main, side = _alone(page, measurements)
    elif view == ACROSS and any(map(measurements.measurement, list(measurements.steps))):
        main, side = figures.across(page, measurements), None
    elif measurement is None:
        main, side = _not_measured(page, measurements), None
    elif not measurement.tensors:
        main, side = empty("This step computes no tensor that the source has."), None
    elif view == TABLE:
        main, side = figures.table(page, measurement), None
    else:
        main, side = figures.along(page, measurement), _side(page, measurement)
    return frame("precision", _bar(page, measurements, measurement), main, side)


def _bar(page: Page, measurements: Measurements, measurement: StepErrors | None) -> list[Children]:
    views, job = switcher(page, "precision", VIEWS), measurements.measuring
    if measurement is None:
        return [views]
    if job and job.is_running:
        action: Children = working(job, "measure", "precision")
    elif len(measurements.steps) < len(page.compilation.steps):
        action = button("Measure the rest", does("precision", "measure"), "Some steps are not measured")
    elif page.view.colour == "error":
        action = button("Usual colours", goes_to(colour="family"))
    else:
        action = button("Colour the graph", goes_to(colour="error"), "By each node's error")
    return [views, html.Div(_headline(measurement), className="stats"), action]


def _headline(measurement: StepErrors) -> list[Children]:
    failing = sum(not each.metrics.passes for each in measurement.tensors)
    marks = f"To pass: cosine > {COSINE_ABOVE}, distance < {DISTANCE_BELOW}, KL divergence < {KL_BELOW}."
    if measurement.unpaired:
        marks += f" Not compared, as the source has no such tensor: {measurement.unpaired:,}."
    tensors = count(len(measurement.tensors), "tensor")
    failures: list[Children] = ["Failing: ", html.Strong(f"{failing:,}"), f" of {tensors}"]
    apart: list[Children] = ["Output off by ", html.Strong(number_text(measurement.distance))]
    return [
        html.Span(apart, className="stat", title="The relative Euclidean distance of the worst output"),
        html.Span(failures, className="stat", title=marks),
    ]


def _not_measured(page: Page, measurements: Measurements) -> Children:
    job, why = measurements.measuring, measurements.steps.get(page.view.step)
    if isinstance(why, str):
        return empty(sentence(f"{page.view.step} cannot be run: {why}"))
    if job and job.is_running:
        return empty(working(job, "measure", "precision"))
    about = f"Runs every step beside the source on {inputs_of(page)}, and compares each tensor."
    # The source has no error to show, so from there the view moves to where most of it arises.
    names = [step.name for step in page.compilation.steps]
    telling = "assign_precision" if "assign_precision" in names else names[-1]
    move = {} if page.position.step_index else goes_to(step=telling)
    upload = button("Choose inputs…", does("chooseValues", "inputs"), f"For Triage too: {FORMATS}")
    measure = primary("Measure", move | does("precision", "measure"))
    return invitation(about, measure, upload, stopped=job.stopped if job else "")


def _side(page: Page, measurement: StepErrors) -> list[Children]:
    error, overflow = figures.selected_error(page, measurement), measurement.overflow
    parts: list[Children] = []
    if overflow and (error is None or error.node.id == overflow.node.id):
        finite = " The outputs stay finite." if math.isfinite(measurement.distance) else ""
        title = html.Div([html.Strong(overflow.title), _link(overflow.node)], className="row")
        message = html.Small(overflow.message + finite)
        parts.append(html.Div([title, message], className="precision-overflow"))
    if error:
        alone = html.Button("Run alone", className="link", **RUN_ALONE)
        parts.append(html.Div([_title(error.tensor), alone], className="row"))
        return [*parts, closeup.figures(error.metrics, error.own)]
    parts.append(about_auto(page))
    worst = sorted((each for each in measurement.tensors if each.own), key=lambda each: -each.own)
    rows = [
        html.Div([_link(each.node), html.Span(number_text(each.own))], className="row ranked")
        for each in worst[: 4 if overflow else 7]
    ]
    parts += (
        [html.H3("Largest errors of their own"), *rows]
        if rows
        else [html.P("Every tensor equals the source's.")]
    )
    if page.compilation.is_external:
        caveat = "Tensors are paired by name, which an optimiser may reuse for another value."
        parts.append(html.Small(caveat, className="muted"))
    return parts


def about_auto(page: Page) -> Children:
    """What `auto` has checked and undone, without which its errors could not be understood."""
    compilation = page.compilation
    if compilation.context.options.precision != "auto" or RESTORE.name in compilation.settings.disabled:
        return None
    if compilation.inputs.given is None and not compilation.inputs.calibration:
        choose = html.Button("Choose inputs…", className="link", **does("chooseValues", "inputs"))
        why = "auto has no inputs of yours to check on, so this is the choice of mixed. "
        return html.P([why, choose], className="muted")
    rewrites = compilation.trace[AssignPrecision.name].rewrites
    numbers = [number for number, each in enumerate(rewrites, 1) if each.rule == RESTORE.name]
    if not numbers:
        return None
    first = link("Why?", "Show the first of these rewrites", step=AssignPrecision.name, rewrite=numbers[0])
    return html.P(
        [f"auto has returned {count(len(numbers), 'region')} to float32. ", first], className="muted"
    )


def _link(node: Node) -> html.Button:
    name = node.name.removesuffix("/fused")
    return link(brief(name), f"{node.op} {name}", node=node.name)


def _title(tensor: str) -> html.Strong:
    return html.Strong(brief(tensor), title=tensor, className="clipped")


def _alone(page: Page, measurements: Measurements) -> tuple[Children, Children]:
    node = page.selected_itself
    if node is None:
        return empty("Select a node to run it alone, and to tell its own error from what it inherits."), None
    job = measurements.closeup(page.position.step, node)
    if job is None or job.is_running:
        return empty(working(job, "alone", "precision") if job else "Starting…"), None
    if not job.result:
        again = button("Try again", does("precision", "alone"))
        return invitation(sentence(job.stopped), again), None
    names = [each.tensor for each in job.result]
    result = job.result[names.index(chosen(page, "tensor", names))]
    title = switcher(page, "tensor", names) if names[1:] else _title(result.tensor)
    figures = closeup.figures(result.total, result.own.distance, result.inherited)
    note = "Its own: given the source's values. Inherited: how far its real inputs move the result."
    side = [html.Div(title, className="row"), figures, html.Small(note, className="muted")]
    return closeup.pictures(page, result), side


def run_alone(page: Page, node: Node) -> Children:
    """The inspector's section."""
    if not node.is_operator or node.outputs is None or page.compilation.source.is_opaque:
        return None
    return section("Precision", button("Run alone", RUN_ALONE, "Its own error, apart from what it inherits"))


def register(app: Dash, page_of: PageOf) -> None:
    app.server.register_blueprint(routes(page_of))
    select_on_click(app, figures.ALONG_FIGURE)
    select_on_click(app, figures.ACROSS_FIGURE)


FOLLOWS = (
    "done",
    "step",
    "node",
    "theme",
    "colour",
    *(f"choices.{name}" for name in ("precision", "precisionStamp", "tensor")),
)
TAB = Tab(
    "precision",
    "Precision",
    draw,
    FOLLOWS,
    register=register,
    can_fill=lambda compilation: not compilation.source.is_opaque,
)
