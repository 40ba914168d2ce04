"""What playback asks for (assets/shell/stepping.js)."""

from flask import Blueprint

from ..panels.shell.steps import step_state
from ..session.requests import Json, blueprint, requested_view
from ..session.sessions import Sessions
from ..session.state import Page


def playback_routes(sessions: Sessions) -> Blueprint:
    api = blueprint("playback", "/api/playback")

    @api.post("/no-ops")
    def no_ops() -> Json:
        """The passes to skip. It takes a diff of every step, which is too slow for the status."""
        finished = Page.of(sessions, requested_view()).positions.steps
        return {"steps": [each.step.name for each in finished if step_state(each) == "no-op"]}

    return api
