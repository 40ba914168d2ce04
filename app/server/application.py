"""Joins the shell, the panels and the routes into a Dash app."""

from __future__ import annotations

import json
import logging
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from dash import Dash, Input, Output, _dash_renderer

from compiler_core.support.errors import PasslensError

from ..drawing.theme import css_variables
from ..panels.base import VIEW, Children, Panel
from ..panels.catalog import PANELS, TAB_BODY, TABS
from ..panels.widgets.elements import empty, sentence
from ..session.request_priority import prioritise_drawing
from ..session.sessions import Sessions
from ..session.state import NotReadyError, Page
from .editor_routes import editor_routes
from .guard import guard
from .layout import shell, store_of
from .lesson_routes import teaching_routes
from .options import ServerOptions
from .playback_routes import playback_routes
from .routes import routes, status

REACT = "19.2.4"  # under an older one, Mantine leaves the page blank

INDEX = """<!DOCTYPE html>
<html lang="en">
<head>
{metas}<title>passlens</title><link rel="icon" href="/assets/logo.svg">
<style>{variables}</style>{css}
<script id="start" type="application/json">{start}</script>
<script type="module" src="/assets/main.js"></script>{modules}
</head>
<body>
{app_entry}
<input id="file" type="file" multiple hidden>
<div id="drop-hint">Drop an ONNX model to open it, or tensors to run it on</div>
<div id="toast" role="alert" hidden></div>
<footer>{config}{scripts}{renderer}</footer>
</body>
</html>"""


class Application(Dash):
    def __init__(self, sessions: Sessions) -> None:
        super().__init__(
            "passlens",
            assets_folder=str(resources.files("passlens.assets").joinpath("main.js")).removesuffix("main.js"),
            assets_ignore=r"\.js$",  # they are modules, which main.js imports
            suppress_callback_exceptions=True,
            update_title=None,
            add_log_handler=False,
            enable_mcp=False,
        )
        self._sessions = sessions

    def interpolate_index(self, *unused: Any, **parts: Any) -> str:
        """The steps' names come with the page, so that keys work before anything else has loaded."""
        self._sessions.revive_first()
        start = {
            "status": status(self._sessions.first),
            "server": self._sessions.run,
            "panels": [_panel_entry(panel) for panel in PANELS],
            "tabs": {tab.name: _follows(tab.follows) for tab in TABS},
            "tabPanel": TAB_BODY.name,
            "viewStore": VIEW,
        }
        return INDEX.format(
            **parts,
            modules=_preloads(self.config.assets_folder),
            variables=css_variables(),
            start=json.dumps(start).replace("<", "\\u003c"),
        )


def _panel_entry(panel: Panel) -> dict[str, Any]:
    name, follows = panel.name, _follows(panel.follows)
    return {"name": name, "store": store_of(name), "follows": follows, "urgent": panel.is_urgent}


def _follows(names: tuple[str, ...]) -> dict[str, list[str]]:
    """Separates the view's fields from the panels' choices, which a panel follows as "choices.name"."""
    choices = [name.removeprefix("choices.") for name in names if name.startswith("choices.")]
    return {"fields": [name for name in names if not name.startswith("choices.")], "choices": choices}


def _preloads(folder: str) -> str:
    """Without these, the browser learns of each script only from the one that imports it."""
    scripts = sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.js"))
    return "".join(f'<link rel="modulepreload" href="/assets/{script}">' for script in scripts)


def create_app(sessions: Sessions, loopback_only: bool, options: ServerOptions | None = None) -> Dash:
    # REACT_VERSION cannot do this. Dash reads it only when first imported, which a notebook may have done
    # already, and then prints a warning to the standard output of every command.
    _dash_renderer._set_react_version(REACT)  # type: ignore[no-untyped-call]
    app = Application(sessions)
    app.layout = shell()
    guard(app.server, loopback_only)
    prioritise_drawing(app.server)
    app.server.register_blueprint(routes(sessions))
    app.server.register_blueprint(playback_routes(sessions))
    app.server.register_blueprint(editor_routes(sessions))
    app.server.register_blueprint(teaching_routes(sessions, options or ServerOptions()))
    for panel in PANELS:
        wiring = Output(panel.name, "children"), Input(store_of(panel.name), "data")
        app.callback(*wiring, prevent_initial_call=True)(partial(draw_panel, panel, sessions))
    for tab in TABS:
        if tab.register:
            tab.register(app, partial(Page.of, sessions))
    return app


def draw_panel(panel: Panel, sessions: Sessions, view: object) -> Children:
    """A panel that cannot be drawn says why, and leaves the rest of the page alone."""
    try:
        page = Page.of(sessions, view)
        try:
            return panel.draw(page)
        except NotReadyError:
            return empty(page.session.stopped or "Still compiling…")
    except PasslensError as error:
        return empty(sentence(str(error)))
    except Exception as error:
        logging.getLogger(__name__).exception("drawing %s failed", panel.name)
        return empty(f"This panel failed with {type(error).__name__}: {error}. The terminal has the details.")
