"""The requests that the page's scripts make. They are no interface for others."""

from __future__ import annotations

from typing import Any

from flask import Blueprint, Response, request

from compiler_core.errors import PasslensError
from compiler_core.ir.printer import print_graph

from ..compilation import Compilation
from ..config_file import read_config
from ..sources import Source
from .beside import scene_beside
from .choices import OPTION_FILES, checked_changes
from .recipes import follow_recipe, for_another_model, recipe_of, sample, session_for
from .scene import scene
from .sessions import ExpiredError, RestartedError, Session, Sessions
from .state import NotReadyError, Page
from .uploads import OptionFile, read_upload, without_folder
from .view import View

Json = dict[str, Any]


def status(session: Session) -> Json:
    compiling = session.is_compiling  # read first, so that the last step is never missed
    compilation = session.compilation
    return {
        "model": session.key,
        "name": compilation.name,
        "steps": [name for name, _ in compilation.planned],
        "rewrites": [len(step.rewrites) for step in compilation.steps],
        "hasErrors": any(each.is_error for each in compilation.diagnostics),
        "compiling": compiling,
        "mayGrow": bool(compilation.settings.with_),
        "progress": compilation.progress,
    }


def routes(sessions: Sessions) -> Blueprint:
    api = Blueprint("api", __name__, url_prefix="/api")

    def page() -> Page:
        return Page.of(sessions, _asked().get("view"))

    @api.post("/status")
    def get_status() -> Json:
        view = page().view
        session = sessions.visit(view.model, view.reader)
        return status(session) | {"recipe": recipe_of(session, sessions.first.compilation)}

    @api.post("/leave")
    def leave() -> Json:
        sessions.leave(request.args.get("reader", ""))
        return {}

    @api.post("/restore")
    def restore() -> Json:
        view = View.of(_asked().get("view"))
        return status(follow_recipe(sessions, view.get("source", ""), view.get("options", "")))

    @api.post("/beside")
    def get_scene_beside() -> Json:
        return scene_beside(page())

    @api.post("/scene")
    def get_scene() -> Json:
        return scene(page(), _previous(sessions, _asked().get("previous")))

    @api.post("/cancel")
    def cancel() -> Json:
        return status(sessions.cancel(page().session, page().view.reader))

    @api.post("/recompile")
    def recompile() -> Json:
        old, asked = page().session, _asked().get("changes")
        settings = old.compilation.settings, sessions.first.compilation.settings
        return status(
            _recompile(sessions, old, checked_changes(asked if isinstance(asked, dict) else {}, *settings))
        )

    @api.post("/option-file")
    def open_option_file() -> Json:
        old, setting = sessions[request.args.get("model", "")], request.args.get("setting", "")
        if setting not in (*OPTION_FILES, "config"):
            raise PasslensError(f"the page cannot set {setting} from a file")
        file = OptionFile(request.args.get("name", ""), request.stream)
        try:
            has_inputs = old.compilation.settings.inputs is not None
            changes = read_config(file, has_inputs) if setting == "config" else {setting: file}
            return status(_recompile(sessions, old, changes))
        except PasslensError as error:
            raise without_folder(error, file.folder) from None

    @api.post("/sample")
    def open_sample() -> Json:
        return status(_open(sessions, sample(str(_asked().get("name"))), 0, is_sample=True))

    @api.post("/upload")
    def upload() -> Json:
        return status(_open(sessions, *read_upload(request.files.getlist("files"))))

    @api.post("/export")
    def export() -> Response:
        return Response(_exported(page(), _asked().get("format")), mimetype="application/octet-stream")

    # These are answers for the user, and not failures of the request, so their status is 200.
    api.register_error_handler(NotReadyError, lambda error: {"waiting": True})
    api.register_error_handler(PasslensError, _refusal)
    return api


def _asked() -> Json:
    body = request.get_json(silent=True)
    return body if isinstance(body, dict) else {}


def _refusal(error: Exception) -> Json:
    return {
        "error": str(error),
        "expired": isinstance(error, ExpiredError),
        "restarted": isinstance(error, RestartedError),
    }


def _previous(sessions: Sessions, data: object) -> Page | None:
    try:
        page = Page.of(sessions, data)
    except ExpiredError:
        return None
    return page if data and page.moments.at(page.view.step) else None


def _recompile(sessions: Sessions, old: Session, changes: Json) -> Session:
    new = session_for(sessions, old.compilation.recompiled(**changes), old.file_bytes, old.is_sample)
    if new is not old:
        sessions.abandon(old, request.args.get("reader") or View.of(_asked().get("view")).reader)
    return new


def _open(sessions: Sessions, source: Source, file_bytes: int, is_sample: bool = False) -> Session:
    try:
        settings = sessions[request.args.get("model", "")].compilation.settings
    except ExpiredError:
        settings = sessions.first.compilation.settings
    if settings.plugins != sessions.first.compilation.settings.plugins:  # a lesson's, which may be faulty
        settings = sessions.first.compilation.settings
    return session_for(sessions, Compilation(source, for_another_model(settings)), file_bytes, is_sample)


def _exported(page: Page, format: object) -> bytes:
    if format == "report":
        from ..report import report_html  # it draws pages itself, and the first graph need not wait for it

        if not page.compilation.done:
            raise NotReadyError
        return report_html(page.sessions, page.session).encode()
    if format == "text":
        return print_graph(page.moment.after.graph).encode()
    model = page.compilation.export(after=page.moment.step.name)
    try:
        return model.SerializeToString() if model else b""
    except Exception as error:  # protobuf's limit of 2 GB; which exception tells of it varies
        raise PasslensError(f"The model does not fit in one file ({error}). Use `passlens export`.") from None
