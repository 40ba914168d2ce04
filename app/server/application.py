"""Joins the panels and the routes into a Dash app."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

from dash import Dash, Input, Output

from compiler_core.support.errors import PasslensError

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
from .routes import routes

SCRIPTS = "{%app_entry%}{%config%}{%scripts%}{%renderer%}"  # in place of Dash's page, as front.py has ours


def _wiring(app: Dash) -> dict[str, Any]:
    """What assets/lib/dash.js asks for, once the first graph is drawn."""
    return {
        "html": app.index(),  # type: ignore[no-untyped-call]
        "panels": [_panel_entry(panel) for panel in PANELS],
        "tabs": {tab.name: _follows(tab.follows) for tab in TABS},
        "tabPanel": TAB_BODY.name,
        "viewStore": VIEW,
    }


def _panel_entry(panel: Panel) -> dict[str, Any]:
    name, follows = panel.name, _follows(panel.follows)
    return {"name": name, "store": store_of(name), "follows": follows, "urgent": panel.is_urgent}


def _follows(names: tuple[str, ...]) -> dict[str, list[str]]:
    """Separates the view's fields from the panels' choices, which a panel follows as "choices.name"."""
    choices = [name.removeprefix("choices.") for name in names if name.startswith("choices.")]
    return {"fields": [name for name in names if not name.startswith("choices.")], "choices": choices}


def create_app(sessions: Sessions, loopback_only: bool, options: ServerOptions | None = None) -> Dash:
    app = Dash(
        "passlens",
        index_string=SCRIPTS,
        include_assets_files=False,
        suppress_callback_exceptions=True,
        update_title=None,
        add_log_handler=False,
        enable_mcp=False,
    )
    app.server.add_url_rule("/api/dash", "dash", partial(_wiring, app), methods=["POST"])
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
