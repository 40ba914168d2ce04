"""The Triage tab's jobs, and the requests that start them (assets/features/triage.js)."""

from __future__ import annotations

import io
import tempfile
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from flask import Blueprint, Response

from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.triage.report import Report, Unchecked

from ...analysis.reduce.reduction import reduce
from ...analysis.triage import triage
from ...driver.compilation import Compilation
from ...editing.suspended_settings import suspended_settings
from ...loading.settings import Settings
from ...session.job_store import BackgroundJob, JobStore
from ...session.requests import Json, requested_view
from ...session.state import Page
from ...session.uploaded_values import TITLES, expected_outputs, label
from ..base import PageOf
from ..widgets.job_controls import follow, tab_routes, typed_number

TOLERANCE = "triage-tolerance"  # the choice that holds it


class Archive(NamedTuple):
    data: bytes
    before: int  # operators
    after: int
    notes: tuple[str, ...]


@dataclass
class TriageState:
    """One tab's triage of one compilation."""

    tolerance: float | None = None
    checking: BackgroundJob[Report] | None = None
    reducing: BackgroundJob[Archive] | None = None

    @property
    def jobs(self) -> dict[str, BackgroundJob[Any] | None]:
        return {"check": self.checking, "reduce": self.reducing}

    def cancel(self) -> None:
        for job in filter(None, self.jobs.values()):
            job.cancel()

    def clear(self) -> None:
        self.cancel()
        self.checking = self.reducing = None


def _new_state(page: Page) -> TriageState:
    """The tolerance that was typed holds for the next compilation too, so its field must show it."""
    try:
        return TriageState(typed_number(page, TOLERANCE, "tolerance"))
    except PasslensError:
        return TriageState()


triage_of = JobStore(_new_state).of


def start(page: Page) -> None:
    state, tolerance = triage_of(page), typed_number(page, TOLERANCE, "tolerance")
    state.clear()
    state.tolerance = tolerance
    state.checking = BackgroundJob(
        partial(_checked, page.compilation, page.sessions.first.compilation.settings, tolerance)
    )


def _checked(
    compilation: Compilation,
    started_with: Settings,
    tolerance: float | None,
    cancel: CancelToken,
    progress: Progress,
) -> Report:
    """If values that the user gave could not be used, the verdict is never `ok`."""
    suspended, expected = suspended_settings(compilation), None
    unused = [
        f"the {title} ({label(suspended[name])}) were not used, as they do not go with the edited model"
        for name, title in TITLES.items()
        if name in suspended
    ]
    if (given := compilation.settings.expected) is not None:
        try:
            expected = expected_outputs(compilation, started_with)
        except PasslensError as error:
            unused.append(f"the expected outputs ({label(given)}) were not used: {error}")
            compilation = compilation.recompiled(expected=None)
    report = triage(compilation, None, expected, tolerance, progress, cancel)
    unchecked = (*(Unchecked(IMPORT, reason) for reason in unused), *report.unchecked)
    return replace(report, unchecked=unchecked, verdict=Report.of(report.culprit, unchecked).verdict)


def start_reducing(page: Page, random_weights: bool) -> None:
    state = triage_of(page)
    report = state.checking and state.checking.result
    if not report or not report.culprit:
        raise PasslensError("There is no culprit to reduce the model to.")
    state.cancel()
    state.reducing = BackgroundJob(partial(_reduced, page.compilation, report, random_weights))


def _reduced(
    compilation: Compilation, report: Report, random_weights: bool, cancel: CancelToken, progress: Progress
) -> Archive:
    data = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="passlens-") as name, zipfile.ZipFile(data, "w") as archive:
        done = reduce(compilation, report, Path(name) / "reduced", random_weights, progress, cancel)
        for file in sorted(done.folder.rglob("*")):
            archive.write(file, file.relative_to(done.folder.parent))
    return Archive(data.getvalue(), done.before, done.after, done.notes)


def routes(page_of: PageOf) -> Blueprint:
    api = tab_routes("triage")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        state = triage_of(page)
        if action == "start":
            start(page)
        elif action in ("reduce", "reduce-random"):
            start_reducing(page, random_weights=action == "reduce-random")
        answer = follow(action, state.jobs)
        return answer | {"hasArchive": bool(state.reducing and state.reducing.result)}

    @api.post("/archive")
    def archive() -> Response:
        job = triage_of(page_of(requested_view())).reducing
        if job is None or job.result is None:
            raise PasslensError("Nothing has been reduced yet.")
        return Response(job.result.data, mimetype="application/zip")

    return api
