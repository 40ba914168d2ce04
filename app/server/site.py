"""Passes each request to the first of three applications that has it, and makes each only when it is needed.

The front has the page's files. The first graph needs only the compiler. All else needs Dash and the panels,
which take as long to import as both together.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from flask import Flask

from compiler_core.support.errors import PasslensError

from ..session.request_priority import compilers_paused, expect_page_load, prioritise_drawing
from .front import front
from .guard import guard
from .options import ServerOptions

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIEnvironment

    from ..driver.compilation import Compilation
    from ..session.sessions import Sessions

FRONT = ("/assets/", "/canvas-libraries.js")
FIRST_GRAPH = ("/api/status", "/api/scene", "/api/leave")
FIRST_STEP_SECONDS = 3  # the page waits so long for the first step, and then shows the compiler's progress


class Site:
    def __init__(self, loopback_only: bool, options: ServerOptions) -> None:
        self.sessions: Future[Sessions] = Future()
        self.has_shown_page = threading.Event()
        self._loopback_only, self._options = loopback_only, options
        self._front = self._guarded(front(self._page_start))
        self._sessions: Sessions | None = None
        self._first_graph: Flask | None = None
        self._whole: Flask | None = None
        self._lock = threading.Lock()

    def open(self, compilation: Compilation) -> None:
        from ..session.sessions import Sessions
        from ..session.uploaded_values import read_expected
        from .routes import routes

        if compilation.settings.expected is not None:  # a mistake shows now, and not at the first triage
            read_expected(compilation, compilation.settings.expected)
        expect_page_load()
        sessions = self._sessions = Sessions(compilation)
        self._first_graph = self._guarded(Flask("passlens", static_folder=None))
        self._first_graph.register_blueprint(routes(sessions))
        if self._options.lessons:  # a teacher learns of a mistake before the class does
            self._whole_app(sessions)
        self.sessions.set_result(sessions)

    def close(self) -> None:
        if self._sessions:
            self._sessions.close()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._app_for(environ.get("PATH_INFO") or "/")(environ, start_response)

    def _app_for(self, path: str) -> Flask:
        if path == "/" or path.startswith(FRONT) or self.sessions.exception():
            return self._front
        assert self._first_graph
        return self._first_graph if path in FIRST_GRAPH else self._whole_app(self.sessions.result())

    def _whole_app(self, sessions: Sessions) -> Flask:
        with self._lock:
            if self._whole is None:
                with compilers_paused():
                    from .application import create_app

                    self._whole = create_app(sessions, self._loopback_only, self._options).server
            return self._whole

    def _page_start(self) -> dict[str, Any]:
        try:
            sessions = self.sessions.result()
        except PasslensError:
            self.has_shown_page.set()
            raise
        from .routes import status

        sessions.revive_first()
        sessions.first.wait_for_a_step(FIRST_STEP_SECONDS)
        return {"status": status(sessions, sessions.first), "server": sessions.run}

    def _guarded(self, app: Flask) -> Flask:
        guard(app, self._loopback_only)
        prioritise_drawing(app)
        return app
