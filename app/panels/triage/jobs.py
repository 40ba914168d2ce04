"""The Triage tab's jobs, and the requests that start them (assets/features/triage.js)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from flask import Blueprint, Response, send_file

from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.triage.repair.curve import Curve, measure_curve
from compiler_core.triage.report import Report, Share, Unchecked

from ...analysis.triage import source_outputs, triage
from ...driver.compilation import Compilation
from ...editing.suspended_settings import suspended_settings
from ...loading.settings import Settings
from ...session.job_store import BackgroundJob, JobStore
from ...session.relay import Relay
from ...session.requests import Json, request_body, requested_view
from ...session.state import Page
from ...session.uploaded_values import TITLES, expected_outputs, label
from ..base import PageOf
from ..widgets.job_controls import follow, tab_routes, typed_number
from .downloads import Reduced, Repaired, reduced, repaired

TOLERANCE = "triage-tolerance"  # the choice that holds it

T = TypeVar("T")


@dataclass
class TriageState:
    """One tab's triage of one compilation."""

    tolerance: float | None = None
    relay: Relay = field(default_factory=Relay)
    checking: BackgroundJob[Report] | None = None
    ranking: BackgroundJob[tuple[Share, ...]] | None = None
    plotting: BackgroundJob[Curve] | None = None
    reducing: BackgroundJob[Reduced] | None = None
    repairing: BackgroundJob[Repaired] | None = None

    @property
    def jobs(self) -> dict[str, BackgroundJob[Any] | None]:
        """The tab shows the progress of the first that runs, so those that were asked for come first."""
        asked = {"check": self.checking, "reduce": self.reducing, "repair": self.repairing}
        return {**asked, "rank": self.ranking, "curve": self.plotting}

    @property
    def report(self) -> Report | None:
        return self.checking.result if self.checking else None

    @property
    def shares(self) -> tuple[Share, ...]:
        return (self.ranking and self.ranking.result) or ()

    @property
    def files(self) -> dict[str, Path]:
        """What can be downloaded, by the job that made it."""
        made = {name: job.result for name in ("reduce", "repair") if (job := self.jobs[name])}
        return {name: each.download.file for name, each in made.items() if each and each.download.file}

    def in_turn(self, work: Callable[[CancelToken, Progress], T]) -> BackgroundJob[T]:
        """For the jobs that share the report's ranking."""
        relay = self.relay

        def relayed(cancel: CancelToken, progress: Progress) -> T:
            with relay.held(cancel, progress):
                return work(relay, relay.progress)

        return BackgroundJob(relayed)

    def cancel(self) -> None:
        for job in filter(None, self.jobs.values()):
            job.cancel()

    def clear(self) -> None:
        self.cancel()
        self.relay = Relay()
        self.checking = self.ranking = self.plotting = self.reducing = self.repairing = None


def _new_state(page: Page) -> TriageState:
    """The tolerance that was typed holds for the next compilation too, so its field must show it."""
    try:
        return TriageState(typed_number(page, TOLERANCE, "tolerance"))
    except PasslensError:
        return TriageState()


triage_of = JobStore(_new_state).of
_unasked: WeakValueDictionary[str, TriageState] = WeakValueDictionary()  # by client


def start(page: Page) -> None:
    _start(page, triage_of(page), typed_number(page, TOLERANCE, "tolerance"))


def _start(page: Page, state: TriageState, tolerance: float | None) -> None:
    state.clear()
    state.tolerance = tolerance
    state.checking = state.in_turn(
        partial(_checked, page.compilation, page.sessions.first.compilation.settings, tolerance)
    )


def wants_verdict(page: Page) -> bool:
    """Whoever opens these has come for one. In a lesson, it would give the answer away."""
    compilation, settings = page.compilation, page.compilation.settings
    has_records = settings.expected is not None or settings.tensors is not None
    has_steps = compilation.is_external and (settings.with_ or len(compilation.source.stages) > 1)
    return bool(has_records or has_steps) and not page.view.get("lesson", "")


def start_by_itself(page: Page, state: TriageState) -> None:
    """What has started by itself also stops when its tab moves on, and starts again if that comes back."""
    left = _unasked.get(page.view.client)
    if left is not state and left and left.checking and left.checking.is_running:
        left.clear()
    if state.checking is None and wants_verdict(page):
        _start(page, state, state.tolerance)
        _unasked[page.view.client] = state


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


def start_measuring(page: Page, state: TriageState) -> bool:
    """After the verdict comes the ranking, and then its curve. False if neither is due."""
    if (report := state.report) is None:
        return False
    if state.ranking is None:
        state.ranking = state.in_turn(lambda cancel, progress: report.ranking)
    elif state.shares and state.plotting is None:
        state.plotting = state.in_turn(partial(_curve, page.compilation, report))
    else:
        return False
    return True


def _curve(compilation: Compilation, report: Report, cancel: CancelToken, progress: Progress) -> Curve:
    progress(0, "Running the source")
    inputs = report.inputs or compilation.input_values()
    source = source_outputs(compilation, compilation.steps[0], inputs, cancel)
    return measure_curve(report.rank(), inputs, source, progress)


def start_making(page: Page, state: TriageState, action: str) -> None:
    """A reduced case, or a repaired model."""
    if (report := state.report) is None or not report.culprit:
        raise PasslensError("There is no culprit. Run triage first.")
    if state.plotting and state.plotting.is_running:  # it gives way, and starts again afterwards
        state.plotting.cancel()
        state.plotting = None
    for job in (state.reducing, state.repairing):
        if job:
            job.cancel()
    if action == "repair":
        state.repairing = state.in_turn(partial(repaired, page.compilation, report))
    else:
        state.reducing = BackgroundJob(partial(reduced, page.compilation, report, action == "reduce-random"))


def routes(page_of: PageOf) -> Blueprint:
    api = tab_routes("triage")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        state = triage_of(page)
        if action == "start":
            start(page)
        elif action == "follow":
            start_by_itself(page, state)
        elif action in ("reduce", "reduce-random", "repair"):
            start_making(page, state, action)
        elif action == "measure":
            state.ranking, state.plotting = state.ranking if state.shares else None, None
        answer = follow(action, state.jobs)
        # The script stops asking once nothing runs, so the next job must be in this answer.
        while not answer["running"] and page.view.tab == "triage" and start_measuring(page, state):
            answer = follow("follow", state.jobs)
        return answer | {"files": {job: file.name for job, file in state.files.items()}}

    @api.post("/file")
    def download() -> Response:
        file = triage_of(page_of(requested_view())).files.get(str(request_body().get("job")))
        if file is None:
            raise PasslensError("That file has not been made yet.")
        return send_file(file, mimetype="application/octet-stream")

    return api
