"""The requests that open, compile, draw and export a model."""

from __future__ import annotations

import json
from itertools import chain, repeat

from flask import Blueprint, Response, request

from compiler_core.ir.printer import print_graph
from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..editing.suspended_settings import forget_suspended
from ..loading.config_file import read_config
from ..loading.model_source import Source
from ..loading.pairs import swapped
from ..loading.settings import VALUES
from ..panels.canvas.scene import at_the_same_rewrite, scene
from ..panels.canvas.side_by_side import scene_beside
from ..session.permalinks import (
    PERMALINK,
    for_another_model,
    open_permalink,
    permalink_of,
    sample,
    session_for,
)
from ..session.requests import Json, blueprint, error_response, request_body, requested_view
from ..session.sessions import ExpiredError, Session, Sessions
from ..session.setting_changes import OPTION_FILES, checked_changes
from ..session.state import NotReadyError, Page
from ..session.uploaded_values import OutputsError, UploadedFile, changed, ports_of, with_values
from ..session.uploads import OptionFile, read_upload
from ..session.view import View

MOST_FORM_PARTS = 300_000  # a chip dumps a file for each kernel, and each file comes with two labels


def status(sessions: Sessions, session: Session) -> Json:
    compiling = session.is_compiling  # read first, so that the last step is never missed
    compilation = session.compilation
    return {
        "model": session.key,
        "name": compilation.name,
        "steps": [name for name, _ in compilation.planned],
        "rewrites": [len(step.rewrites) for step in compilation.steps],
        "hasErrors": any(each.is_error for each in compilation.diagnostics),
        "hasProfile": compilation.source.measured.profile is not None,
        "compiling": compiling,
        "mayGrow": bool(compilation.settings.with_),
        "progress": compilation.progress,
        "permalink": permalink_of(session, sessions.first.compilation),
    }


def routes(sessions: Sessions) -> Blueprint:
    api = blueprint("api", "/api", can_wait=True)

    def page() -> Page:
        return Page.of(sessions, requested_view())

    @api.post("/status")
    def get_status() -> Json:
        view = page().view
        return status(sessions, sessions.visit(view.model, view.client))

    @api.post("/leave")
    def leave() -> Json:
        sessions.leave(request.args.get("client", ""))
        return {}

    @api.post("/restore")
    def restore() -> Json:
        view = View.of(requested_view())
        return status(sessions, open_permalink(sessions, *(view.get(name, "") for name in PERMALINK)))

    @api.post("/beside")
    def get_scene_beside() -> Json:
        return scene_beside(page())

    @api.post("/scene")
    def get_scene() -> Json:
        shown, previous = page(), _previous(sessions, request_body().get("previous"))
        shown = at_the_same_rewrite(shown, previous)
        drawn = scene(shown, previous) | {"rewrite": shown.position.number}
        return drawn | (_caption(shown) if request_body().get("captioned") else {})

    @api.post("/caption")
    def get_caption() -> Json:
        return _caption(page())

    @api.post("/cancel")
    def cancel() -> Json:
        return status(sessions, sessions.cancel(page().session, page().view.client))

    @api.post("/recompile")
    def recompile() -> Json:
        old, changes = page().session, request_body().get("changes")
        settings = old.compilation.settings, sessions.first.compilation.settings
        changes = checked_changes(changes if isinstance(changes, dict) else {}, *settings)
        new = changed(old.compilation, changes)
        forget_suspended(new, changes)
        return status(sessions, _switch_session(sessions, old, new))

    @api.post("/option-file")
    def open_option_file() -> Json:
        old, setting = sessions[request.args.get("model", "")], request.args.get("setting", "")
        if setting not in (*OPTION_FILES, "config"):
            raise PasslensError(f"the page cannot set {setting} from a file")
        file = OptionFile(request.args.get("name", ""), request.stream)
        has_inputs = old.compilation.settings.inputs is not None
        changes = read_config(file, has_inputs) if setting == "config" else {setting: file}
        return status(sessions, _switch_session(sessions, old, changed(old.compilation, changes)))

    @api.post("/values")
    def open_values() -> Json:
        old, setting = page().session, request.args.get("setting", "")
        if setting not in VALUES:
            raise PasslensError(f"the page cannot set {setting} from files of tensors")
        request.max_form_parts = MOST_FORM_PARTS
        labels = (chain(request.form.getlist(name), repeat("")) for name in ("ports", "sets"))
        parts = list(map(UploadedFile, request.files.getlist("files"), *labels))
        try:
            new = with_values(old.compilation, setting, parts, are_dropped="dropped" in request.args)
            return status(sessions, _switch_session(sessions, old, new))
        except OutputsError as error:
            return error_response(error) | {"outputs": error.places}
        except PasslensError as error:  # with the names, the user can say which file is for which
            return error_response(error) | {"ports": ports_of(old.compilation, setting)}

    @api.post("/sample")
    def open_sample() -> Json:
        return status(sessions, _open(sessions, sample(str(request_body().get("name"))), 0, is_sample=True))

    @api.post("/upload")
    def upload() -> Json:
        source, size, unused = read_upload(request.files.getlist("files"))
        return status(sessions, _open(sessions, source, size)) | {"unused": unused, "order": source.order}

    @api.post("/swap")
    def swap() -> Json:
        old = page().session
        new = Compilation(swapped(old.compilation.source), old.compilation.settings)
        return status(sessions, _switch_session(sessions, old, new))

    @api.post("/export")
    def export() -> Response:
        return Response(_exported(page(), request_body().get("format")), mimetype="application/octet-stream")

    return api


def _caption(page: Page) -> Json:
    """It needs Dash, which the first graph does not wait for."""
    from plotly.io.json import to_json_plotly

    from ..panels.shell import caption

    return {"caption": json.loads(to_json_plotly(caption.draw(page)))}


def _previous(sessions: Sessions, data: object) -> Page | None:
    try:
        page = Page.of(sessions, data)
    except ExpiredError:
        return None
    return page if data and page.positions.at(page.view.step) else None


def _switch_session(sessions: Sessions, old: Session, compilation: Compilation) -> Session:
    """Other tabs may show `old`, and must not see a change or an upload. So that has a session of its own."""
    new = session_for(sessions, compilation, old.file_bytes, old.is_sample)
    if new is not old:
        sessions.abandon(old, View.of(requested_view()).client)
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
        return report_html(page).encode()
    if format == "text":
        return print_graph(page.position.step.graph).encode()
    model = page.compilation.export(after=page.position.step.name)
    try:
        return model.SerializeToString() if model else b""
    except Exception as error:  # protobuf's limit of 2 GB; which exception tells of it varies
        raise PasslensError(f"The model does not fit in one file ({error}). Use `passlens export`.") from None
