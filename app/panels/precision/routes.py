"""What assets/features/precision.js asks for. Every answer says how far the work has got."""

from typing import Any

from flask import Blueprint

from compiler_core.options import TOLERANCE

from ...session.job_store import BackgroundJob
from ...session.requests import Json, requested_view
from ...session.state import Page
from ..base import PageOf
from ..widgets.elements import chosen
from ..widgets.job_controls import follow, tab_routes, typed_number
from . import score
from .jobs import Measurements, measurements_of

ALONG, ACROSS, TABLE, ALONE, KEEP, SCORE = VIEWS = (
    "Along the graph",
    "Across steps",
    "Table",
    "Node alone",
    "Keep in fp32",
    score.SCORE,
)


def routes(page_of: PageOf) -> Blueprint:
    api = tab_routes("precision")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        measurements = measurements_of(page)
        measurements.wanted = page.view.step
        if action == "measure":
            measurements.start_measuring()
        elif action == "search":
            tolerance = typed_number(page, "tolerance", "tolerance")
            measurements.start_search(TOLERANCE if tolerance is None else tolerance)
        elif action == "plot":
            score.start_plot(page)
        answer = follow(action, _jobs(page, measurements, again=action == "alone"))
        answer["stamp"] += f" {len(measurements.steps)} {len(score.JOBS.of(page).found)}"
        return answer | {"measured": str(len(measurements.steps))}

    return api


def _jobs(page: Page, measurements: Measurements, again: bool) -> dict[str, BackgroundJob[Any] | None]:
    """Those that the view shows. Running the selected node alone needs no click, so it starts here."""
    jobs: dict[str, BackgroundJob[Any] | None] = {
        "measure": measurements.measuring,
        "search": measurements.searching,
    }
    jobs["plot"] = score.JOBS.of(page).job
    is_shown = page.view.tab == "precision" and chosen(page, "precision", VIEWS) == ALONE
    if is_shown and page.compilation.done and (node := page.selected_itself):
        measurements.start_closeup(page.position.step, node, again)
        jobs["alone"] = measurements.closeup(page.position.step, node)
    return jobs
