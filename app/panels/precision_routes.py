"""What assets/precision.js asks for. Every answer says how far the work has got."""

from typing import Any

from flask import Blueprint

from ..page.jobs import Job
from ..page.state import Page
from ..precision import TOLERANCE
from . import precision_score
from .base import PageOf
from .kernel_widgets import Json, chosen
from .precision_widgets import selected_node, typed_number
from .precision_work import Study, study_of
from .timeline_files import asking_page, device_routes

ALONG, ACROSS, TABLE, ALONE, KEEP, SCORE = VIEWS = (
    "Along the graph",
    "Across steps",
    "Table",
    "Node alone",
    "Keep in fp32",
    precision_score.SCORE,
)


def routes(page_of: PageOf) -> Blueprint:
    api = device_routes("precision")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = asking_page(page_of)
        study = study_of(page)
        study.wanted = page.view.step
        if action == "measure":
            study.start_measuring()
        elif action == "search":
            study.start_search(typed_number(page, "tolerance", TOLERANCE, "tolerance"))
        elif action == "plot":
            precision_score.start_plot(page)
        jobs = _jobs(page, study, again=action == "alone")
        if action.startswith("cancel-") and (job := jobs.get(action.removeprefix("cancel-"))):
            job.token.cancel()
        return _state(page, study, jobs)

    return api


def _jobs(page: Page, study: Study, again: bool) -> dict[str, Job[Any]]:
    """Those that the view shows. Running the selected node alone needs no click, so it starts here."""
    jobs: dict[str, Job[Any] | None] = {"measure": study.measuring, "search": study.searching}
    jobs["plot"] = precision_score.SHELF.of(page).job
    is_shown = page.view.tab == "precision" and chosen(page, "precision", VIEWS) == ALONE
    if is_shown and page.compilation.done and (node := selected_node(page)):
        study.start_closeup(page.moment.step, node, again)
        jobs["alone"] = study.closeup(page.moment.step, node)
    return {name: job for name, job in jobs.items() if job}


def _state(page: Page, study: Study, jobs: dict[str, Job[Any]]) -> Json:
    running = any(job.is_running for job in jobs.values())  # read first, so that no result is missed
    return {
        "running": running,
        "measured": str(len(study.steps)),
        "worked": " ".join(
            [*(job.stamp for job in jobs.values()), str(len(precision_score.SHELF.of(page).found))]
        ),
        "jobs": {name: {"share": job.share, "doing": job.doing} for name, job in jobs.items()},
    }
