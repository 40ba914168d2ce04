"""The requests of the editor (assets/features/editor/editor.js)."""

from __future__ import annotations

import hashlib
from typing import Any

from flask import Blueprint, Response

from ..driver.compilation import Compilation
from ..editing.drafts import Draft, as_opened, draft_of, edited
from ..editing.onnx_text import TextError
from ..editing.saving import self_contained
from ..editing.suspended_settings import compile_edited
from ..session.requests import Json, blueprint, request_body, requested_view
from ..session.sessions import Sessions
from ..session.state import Page
from ..session.uploads import without_folders
from .routes import status


def editor_routes(sessions: Sessions) -> Blueprint:
    api = blueprint("editor", "/api/editor")

    def page() -> Page:
        return Page.of(sessions, requested_view())

    @api.post("/text")
    def text() -> Json:
        """The text itself is sent only if the tab does not have it."""
        compilation = page().compilation
        draft = _draft(compilation)
        version = _version(draft)
        lines = draft.lines.of_nodes(compilation.source.graph)
        return {
            "version": version,
            "text": None if version == request_body().get("version") else draft.text,
            "isEdited": draft.original is not None,
            "lines": lines,
            "marks": _marks(page(), lines),
        }

    @api.post("/compile")
    def compile_text() -> Json:
        old, typed = page(), request_body().get("text")
        source = old.compilation.source
        try:
            if isinstance(typed, str):
                source = edited(source, typed, old.compilation.registry)
            else:
                source = as_opened(source)
        except TextError as error:
            return {"mistake": {"line": error.line, "severity": "error", "message": error.problem}}
        compilation, note = compile_edited(old.compilation, source)
        session = sessions.add(compilation, old.session.file_bytes)
        sessions.abandon(old.session, old.view.client)
        return {
            "status": status(sessions, session),
            "version": _version(_draft(compilation)),
            "note": without_folders(note),
        }

    @api.post("/save")
    def save() -> Response:
        """Binary ONNX, if text cannot hold the weights."""
        compilation = page().compilation
        kept, metadata = _draft(compilation).kept, compilation.source.graph.metadata
        whole = self_contained(str(request_body().get("text")), kept, metadata)
        return Response(
            whole, mimetype="text/plain" if isinstance(whole, str) else "application/octet-stream"
        )

    return api


def _draft(compilation: Compilation) -> Draft:
    return draft_of(compilation.source, compilation.registry)


def _version(draft: Draft) -> str:
    return hashlib.sha256(draft.text.encode()).hexdigest()[:16]


def _marks(page: Page, lines: dict[str, int]) -> list[dict[str, Any]]:
    """A node that a pass has made has the line of the first that it stands for."""
    marks = []
    for step in page.compilation.steps:
        for each in step.diagnostics:
            node = step.graph.find(each.node) if each.node and each.node not in lines else None
            names = [each.node, *(node.origins if node else ())]
            line = next((lines[name] for name in names if name in lines), None)
            message = f"{each.message.rstrip('.')}. {each.hint}".strip()
            marks.append({"line": line, "severity": each.severity, "message": message})
    return sorted(marks, key=lambda mark: mark["severity"] != "error")
