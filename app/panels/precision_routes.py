"""What assets/precision.js asks for. Every answer says how far the work has got."""

from flask import Blueprint, abort

from compiler_core.errors import PasslensError

from ..page.state import NotReadyError, Page
from ..precision import TOLERANCE
from .base import PageOf
from .kernel_widgets import Json, chosen
from .precision_work import Study, study_of
from .timeline_files import asking_page, device_routes

ALONG, ACROSS, TABLE, ALONE, KEEP = VIEWS = (
    "Along the graph",
    "Across steps",
    "Table",
    "Node alone",
    "Keep in fp32",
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
            study.start_search(_tolerance(page))
        elif action == "cancel":
            study.cancel()
        elif action not in ("follow", "alone"):
            abort(404)
        return _state(page, study, again=action == "alone")

    return api


def _tolerance(page: Page) -> float:
    text = page.view.choices.get("tolerance", "").strip()
    try:
        return float(text) if text else TOLERANCE
    except ValueError:
        raise PasslensError(f"The tolerance must be a number such as 0.01 or 1e-3, not {text!r}.") from None


def _state(page: Page, study: Study, again: bool) -> Json:
    closeup = None
    try:
        if page.view.tab == "precision" and chosen(page, "precision", VIEWS) == ALONE and page.selected:
            study.start_closeup(page.moment.step, page.selected, again)
            closeup = study.closeup(page.moment.step, page.selected)
    except NotReadyError:
        pass  # the script asks again when the compilation ends
    jobs = {"measure": study.measuring, "search": study.searching, "alone": closeup}
    started = {name: job for name, job in jobs.items() if job}
    running = any(job.is_running for job in started.values())  # read first, so that no result is missed
    return {
        "running": running,
        "measured": str(study.measurement(page.view.step) is not None),
        "worked": " ".join([str(len(study.steps)), *(job.stamp for job in started.values())]),
        "jobs": {name: {"share": job.share, "doing": job.doing} for name, job in started.items()},
    }
