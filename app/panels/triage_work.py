"""The Triage tab's work, on threads of its own, and the requests that start it (assets/triage.js)."""

from __future__ import annotations

import io
import tempfile
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from flask import Blueprint, Response, request

from compiler_core.errors import CancelToken, PasslensError
from compiler_core.metadef import Value
from compiler_core.triage.report import Progress, Report

from ..compilation import Compilation
from ..inputs import read_inputs
from ..page.api import Json, asking_view
from ..page.jobs import Job
from ..page.routes import status
from ..page.sessions import Session
from ..page.shelf import CompilationShelf
from ..page.state import Page
from ..page.uploads import blaming
from ..reduce import reduce
from ..triage import triage
from .base import PageOf
from .job_widgets import follow, tab_routes, typed_number

MOST_BYTES = 2 << 30  # of an upload, unpacked
TOLERANCE = "triage-tolerance"  # the choice that holds it


class Archive(NamedTuple):
    data: bytes
    before: int  # operators
    after: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Uploads:
    inputs_name: str = ""
    expected_name: str = ""
    expected: dict[str, Value] | None = None


@dataclass
class Case:
    """One tab's triage of one compilation."""

    uploads: Uploads
    tolerance: float | None = None
    checking: Job[Report] | None = None
    reducing: Job[Archive] | None = None

    @property
    def jobs(self) -> dict[str, Job[Any] | None]:
        return {"check": self.checking, "reduce": self.reducing}

    def cancel(self) -> None:
        for job in filter(None, self.jobs.values()):
            job.cancel()

    def clear(self) -> None:
        self.cancel()
        self.checking = self.reducing = None


_uploads: WeakKeyDictionary[Session, Uploads] = WeakKeyDictionary()  # so that a link leads to them too
_latest: WeakValueDictionary[str, Session] = WeakValueDictionary()  # where each tab last uploaded to


def _new_case(page: Page) -> Case:
    """A tab's uploads follow it to another device or precision."""
    latest = _latest.get(page.view.reader) if page.view.reader else None  # the nameless could be anyone
    if page.session not in _uploads and latest and _have_same_outputs(latest.compilation, page.compilation):
        return Case(_uploads[latest])
    return Case(_uploads.get(page.session, Uploads()))


def _have_same_outputs(one: Compilation, other: Compilation) -> bool:
    a, b = one.settings, other.settings
    has_same_data = one.source is other.source and a.inputs is b.inputs and a.weights is b.weights
    return has_same_data and (a.seed, a.shapes, a.output_names) == (b.seed, b.shapes, b.output_names)


case_of = CompilationShelf(_new_case).of


def start(page: Page) -> None:
    case, tolerance = case_of(page), typed_number(page, TOLERANCE, "tolerance")
    case.clear()
    case.tolerance = tolerance
    work = partial(triage, page.compilation, None, case.uploads.expected, tolerance)
    case.checking = Job(lambda cancel, progress: work(progress, cancel))


def start_reducing(page: Page, random_weights: bool) -> None:
    case = case_of(page)
    report = case.checking and case.checking.result
    if not report or not report.culprit:
        raise PasslensError("There is no culprit to reduce the model to.")
    case.cancel()
    case.reducing = Job(partial(_reduced, page.compilation, report, random_weights))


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


def _with_upload(page: Page, name: str, is_inputs: bool) -> Session:
    """Other tabs may show this compilation, and must not see the upload. So it goes to a new one."""
    values, uploads = _uploaded(name), case_of(page).uploads
    if is_inputs:
        uploads = replace(uploads, inputs_name=name)
        compilation = page.compilation.recompiled(inputs=values, input_shape=None)
    else:
        expected = page.compilation.inputs.expected(values, page.compilation.finished().steps[0].graph)
        uploads = replace(uploads, expected_name=name, expected=expected)
        compilation = page.compilation.recompiled()
    size = sum(getattr(each, "nbytes", 0) for each in values.values())
    session = page.sessions.add(compilation, page.session.file_bytes, page.session.is_sample, size)
    _uploads[session] = uploads
    _latest[page.view.reader] = session
    return session


def routes(page_of: PageOf) -> Blueprint:
    api = tab_routes("triage")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(asking_view())
        case = case_of(page)
        if action == "start":
            start(page)
        elif action in ("reduce", "disguise"):
            start_reducing(page, random_weights=action == "disguise")
        elif action == "drop-expected":
            case.clear()
            case.uploads = Uploads(case.uploads.inputs_name)
            _latest.pop(page.view.reader, None)
        answer = follow(action, case.jobs)
        answer["stamp"] += case.uploads.expected_name
        return answer | {"hasArchive": bool(case.reducing and case.reducing.result)}

    @api.post("/archive")
    def archive() -> Response:
        job = case_of(page_of(asking_view())).reducing
        if job is None or job.result is None:
            raise PasslensError("Nothing has been reduced yet.")
        return Response(job.result.data, mimetype="application/zip")

    @api.post("/inputs", defaults={"is_inputs": True})
    @api.post("/expected", defaults={"is_inputs": False})
    def upload(is_inputs: bool) -> Json:
        name = request.args.get("name") or "the file"
        page = page_of(asking_view())
        with blaming(name):
            return status(_with_upload(page, name, is_inputs))

    return api
