"""What the routes under /api have in common. They serve the page's scripts, and nobody else."""

from typing import Any

from flask import Blueprint, request

from compiler_core.support.errors import PasslensError

from .sessions import ExpiredError, RestartedError
from .state import NotReadyError
from .uploads import without_folders

Json = dict[str, Any]


def blueprint(name: str, prefix: str, can_wait: bool = False) -> Blueprint:
    """A `PasslensError` is an answer for the user, and not a failed request, so its status is 200.

    Scripts that `can_wait` for a step are told to. For others, a step that is not there yet is an error.
    """
    api = Blueprint(name, __name__, url_prefix=prefix)
    not_ready = {"waiting": True} if can_wait else {"error": "The model is still being compiled."}
    api.register_error_handler(NotReadyError, lambda error: not_ready)
    api.register_error_handler(PasslensError, error_response)
    return api


def request_body() -> Json:
    body = request.get_json(silent=True)
    return body if isinstance(body, dict) else {}


def requested_view() -> object:
    """An upload's body is its file, so it names the compilation and the tab in its address."""
    return request.args.to_dict() if "model" in request.args else request_body().get("view")


def error_response(error: Exception) -> Json:
    return {
        "error": without_folders(str(error)),
        "expired": isinstance(error, ExpiredError),
        "restarted": isinstance(error, RestartedError),
    }
