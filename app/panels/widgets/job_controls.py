"""The parts of tabs that run long work: the form that starts it, its progress, and its routes."""

from collections.abc import Mapping
from typing import Any

from dash import dcc, html
from flask import Blueprint

from compiler_core.support.errors import PasslensError

from ...session.job_store import BackgroundJob
from ...session.requests import Json, blueprint
from ...session.state import Page
from ..base import does


def inputs_of(page: Page) -> str:
    return "generated inputs" if page.compilation.settings.inputs is None else "your inputs"


def number_field(form: str, name: str, value: float | None) -> dcc.Input:
    """Persistence keeps what is being typed when work that ends redraws the tab."""
    kept: dict[str, Any] = {"persistence": True, "persistence_type": "memory"}
    shown: dict[str, Any] = (
        {"value": "", "placeholder": "default"} if value is None else {"value": f"{value:g}"}
    )
    return dcc.Input(id=f"{form}-{name}", name=name, type="text", autoComplete="off", **shown, **kept)


def typed_number(page: Page, name: str, title: str) -> float | None:
    """What a `number_field` held when its form was sent, if anything."""
    text = page.view.choices.get(name, "").strip()
    try:
        return float(text) if text else None
    except ValueError:
        raise PasslensError(f"The {title} must be a number, not {text!r}.") from None


def working(job: BackgroundJob[Any], name: str, command: str) -> html.Span:
    """assets/shell/jobs.js moves the bar, and changes the words beside it."""
    mark: dict[str, Any] = {"data-job": name}
    cancel = html.Button("Cancel", type="button", className="button", **does(command, f"cancel-{name}"))
    bar = html.Progress(value=f"{job.share:.3f}", max="1", **mark)
    return html.Span(
        [cancel, bar, html.Span(f"{job.activity}…", className="doing clipped")], className="job-progress"
    )


def tab_routes(name: str) -> Blueprint:
    return blueprint(name, f"/api/{name}")


def follow(action: str, jobs: Mapping[str, BackgroundJob[Any] | None]) -> Json:
    """Obeys the Cancel of `working`, and tells assets/shell/jobs.js how far each job is.

    The tab is drawn again when the "stamp" changes. Read results after this call, or one may be missed.
    """
    started = {name: job for name, job in jobs.items() if job}
    if action.startswith("cancel-") and (cancelled := started.get(action.removeprefix("cancel-"))):
        cancelled.cancel()
    return {
        "running": any(job.is_running for job in started.values()),
        "stamp": " ".join(job.stamp for job in started.values()),
        "jobs": {name: {"share": job.share, "doing": job.activity} for name, job in started.items()},
    }
