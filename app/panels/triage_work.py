"""The Triage tab's work, on threads of its own, and the requests that start it (assets/triage.js)."""

from __future__ import annotations

import io
import tempfile
import threading
import zipfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, finalize

from flask import Blueprint, Response, request

from compiler_core.errors import CancelToken, PasslensError
from compiler_core.metadef import Value
from compiler_core.triage.report import Progress, Report

from ..compilation import Compilation
from ..inputs import read_inputs
from ..page.jobs import Job
from ..page.routes import status
from ..page.sessions import Session
from ..page.state import Page
from ..reduce import reduce
from ..triage import checked_outputs, triage
from .base import PageOf
from .timeline_files import asking_page, device_routes

MOST_BYTES = 2 << 30  # of an upload, unpacked

Json = dict[str, Any]


class Archive(NamedTuple):
    data: bytes
    before: int  # operators
    after: int
    notes: tuple[str, ...]


@dataclass
class Case:
    """One compilation's triage. A tab that shows the compilation shows this too."""

    inputs_name: str = ""
    expected_name: str = ""
    expected: dict[str, Value] | None = None
    tolerance: float | None = None
    jobs: dict[str, Job[Any]] = field(default_factory=dict)

    @property
    def checking(self) -> Job[Report] | None:
        return self.jobs.get("check")

    @property
    def reducing(self) -> Job[Archive] | None:
        return self.jobs.get("reduce")

    def forget(self) -> None:
        _cancel(self.jobs)
        self.jobs.clear()


_cases: WeakKeyDictionary[Session, Case] = WeakKeyDictionary()
_lock = threading.Lock()


def case_of(session: Session) -> Case:
    with _lock:
        if session not in _cases:
            finalize(session, _cancel, _cases.setdefault(session, Case()).jobs)
        return _cases[session]


def _cancel(jobs: dict[str, Job[Any]]) -> None:
    for job in list(jobs.values()):
        job.cancel()


def start(page: Page, tolerance: float | None) -> None:
    case = case_of(page.session)
    job = case.checking
    if job and job.is_running and not job.is_cancelled and case.tolerance == tolerance:
        return  # another tab has asked already
    case.forget()
    case.tolerance = tolerance
    work = partial(triage, page.compilation, None, case.expected, tolerance)
    case.jobs["check"] = Job(lambda cancel, progress: work(progress, cancel))


def start_reducing(page: Page, random_weights: bool) -> None:
    case = case_of(page.session)
    report = case.checking and case.checking.result
    if not report or not report.culprit:
        raise PasslensError("There is no culprit to reduce the model to.")
    _cancel(case.jobs)
    case.jobs["reduce"] = Job(partial(_reduced, page.compilation, report, random_weights))


def _reduced(
    compilation: Compilation, report: Report, random_weights: bool, cancel: CancelToken, progress: Progress
) -> Archive:
    data = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="passlens-") as name, zipfile.ZipFile(data, "w") as archive:
        done = reduce(compilation, report, Path(name) / "reduced", random_weights, progress, cancel)
        for file in sorted(done.folder.rglob("*")):
            archive.write(file, file.relative_to(done.folder.parent))
    return Archive(data.getvalue(), done.before, done.after, done.notes)


def _uploaded(name: str) -> dict[str, Value]:
    """The arrays of the .npz file in the request. None is ever unpickled."""
    with tempfile.TemporaryDirectory(prefix="passlens-") as folder:
        path = Path(folder) / "upload.npz"
        with path.open("wb") as file:
            while file.tell() <= MOST_BYTES and (piece := request.stream.read(1 << 20)):
                file.write(piece)
        if _unpacked_size(path) > MOST_BYTES:
            raise PasslensError(f"{name} holds more than 2 GiB. Give it to `passlens triage` instead.")
        try:
            return read_inputs(path)
        except PasslensError as error:
            raise PasslensError(str(error).replace(str(path), name)) from None


def _unpacked_size(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(each.file_size for each in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # `read_inputs` says what is wrong
        return path.stat().st_size


def _tolerance(text: object) -> float | None:
    try:
        return float(str(text)) if str(text or "").strip() else None
    except ValueError:
        raise PasslensError(f"The tolerance must be a number, such as 0.02, and not {text}.") from None


def _progress(page: Page) -> Json:
    case = case_of(page.session)
    jobs = list(case.jobs.values())
    running = next((job for job in jobs if job.is_running), None)  # read first, so that no end is missed
    return {
        "stamp": " ".join([case.expected_name, *(job.stamp for job in jobs)]),
        "running": running is not None,
        "share": running.share if running else 1,
        "doing": running.doing if running else "",
        "archive": bool(case.reducing and case.reducing.result),
    }


def routes(page_of: PageOf) -> Blueprint:
    api = device_routes("triage")

    @api.post("/<any(start, reduce, cancel, progress, forget):action>")
    def act(action: str) -> Json:
        page, body = asking_page(page_of), request.get_json(silent=True)
        asked, case = body if isinstance(body, dict) else {}, case_of(page.session)
        if action == "start":
            start(page, _tolerance(asked.get("tolerance")))
        elif action == "reduce":
            start_reducing(page, bool(asked.get("randomWeights")))
        elif action == "cancel":
            _cancel(case.jobs)
        elif action == "forget":
            case.forget()
            case.expected, case.expected_name = None, ""
        return _progress(page)

    @api.post("/archive")
    def archive() -> Response:
        job = case_of(asking_page(page_of).session).reducing
        if job is None or job.result is None:
            raise PasslensError("Nothing has been reduced yet.")
        return Response(job.result.data, mimetype="application/zip")

    @api.post("/<any(inputs, expected):kind>")
    def upload(kind: str) -> Json:
        page, name = page_of({"model": request.args.get("model", "")}), request.args.get("name") or "the file"
        values, case = _uploaded(name), case_of(page.session)
        # Other tabs may show this compilation, and must not see the upload. So it goes to a new one.
        is_inputs = kind == "inputs"
        expected = case.expected if is_inputs else checked_outputs(page.compilation, values)
        compilation = page.compilation.recompiled(
            **({"inputs": values, "input_shape": None} if is_inputs else {})
        )
        size = sum(getattr(each, "nbytes", 0) for each in values.values())
        session = page.sessions.add(compilation, page.session.file_bytes, page.session.is_sample, size)
        heir = case_of(session)
        heir.inputs_name = name if is_inputs else case.inputs_name
        heir.expected, heir.expected_name = expected, case.expected_name if is_inputs else name
        heir.tolerance = case.tolerance
        return status(session)

    return api
