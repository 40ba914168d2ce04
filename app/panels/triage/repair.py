"""The Triage tab's views of the ranking and of the repair."""

from dash import html

from compiler_core.triage.report import Report

from ...analysis.repair.result import Repair
from ...session.state import Page
from ..base import Children, does, goes_to
from ..widgets.elements import button, empty, invitation, primary
from ..widgets.formatting import size
from . import figures
from .jobs import TriageState
from .links import source_links

VIEW = "triage"  # the choice that holds one of these
VERDICT, RANKING, REPAIR = "Verdict", "Ranking", "Repair"
ABOUT = (
    "Repair restores the fewest bytes of the source that bring the outputs within the tolerance, and keeps "
    "every other change. It verifies the model in the runtime and in its true types, and downloads it."
)


def repair_button(is_primary: bool = True) -> html.Button:
    return (primary if is_primary else button)(
        "Repair", does("makeFile", "repair") | goes_to(choices={VIEW: REPAIR}), ABOUT
    )


def ranking_view(page: Page, state: TriageState, report: Report) -> Children:
    job, again = state.plotting, button("Measure again", does("triage", "measure"))
    if not state.shares:
        stopped = state.ranking and state.ranking.stopped
        return invitation("", again, stopped=f"There is no ranking: {stopped}")
    if job and job.result:
        repaired = state.repairing and state.repairing.result
        curve = figures.curve(page, job.result, report.tolerance or 0, repaired.repair if repaired else None)
    elif job and job.stopped:
        curve = [invitation("", again, stopped=f"There is no curve: {job.stopped}")]
    else:
        curve = [empty("The curve of the error against what is given back is still to be measured.")]
    return html.Div(
        [html.Div(figures.ranking(page, state.shares)), html.Div(curve)], className="triage-charts"
    )


def repair_view(state: TriageState) -> Children:
    job = state.repairing
    if job and job.is_running:
        return invitation(ABOUT)
    if job is None or job.result is None:
        stopped = f"Nothing was repaired: {job.stopped}" if job else ""
        return invitation(ABOUT, repair_button(), stopped=stopped)
    repair = job.result.repair
    if not repair.meets:
        return invitation("", stopped=f"{repair.outcome} Allow a larger tolerance, and run triage again.")
    return html.Div([html.Div(_outcome(repair)), html.Div(_to_paste(repair))], className="triage-report")


def _outcome(repair: Repair) -> list[Children]:
    source, before, after = map(size, repair.sizes)
    title = html.Strong(f"Weights {before} → {after}; the source has {source}")
    actions = [primary("Download the model again", does("saveFile", "repair"))]
    if repair.tool_list:
        save = does("saveText", {"ending": "keep_dtype.txt", "text": repair.text})
        actions.append(button("Save keep_dtype file", save, "For --keep-dtype"))
    return [
        html.Div([html.Span("✓ repaired", className="tag verdict-tag ok"), title], className="verdict"),
        html.P(repair.outcome),
        html.Div(actions, className="actions"),
        html.P(["Restored: ", *source_links(repair.nodes)]) if repair.nodes else None,
    ]


def _to_paste(repair: Repair) -> list[Children]:
    if repair.tool_list is None:
        return [html.H3("For your own tool"), html.P("No lowered node was restored, so there is no list.")]
    *notes, line = repair.tool_list.lines
    copy = button("Copy", does("copyText", line), "Copy the list")
    head = html.Div([html.H3("To paste into your converter or quantiser"), copy], className="paste-head")
    return [head, *(html.Small(x, className="muted") for x in notes), html.Code(line, className="paste")]
