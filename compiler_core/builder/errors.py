"""A mistake in building a graph, and the line of the user's Python that made it."""

import contextlib
import inspect
from pathlib import PurePath

from ..metadef import Diagnostic
from ..support.errors import PasslensError

_OURS = (str(PurePath(__file__).parent), contextlib.__file__)


def user_line() -> str:
    """The file and line of the innermost call from outside the builder, as in "model.py:12"."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return f"{PurePath(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else ""


class BuildError(PasslensError):
    """A graph was built wrongly. `diagnostic` is what validation found, if it was validation that did."""

    def __init__(self, cause: str | Diagnostic) -> None:
        self.diagnostic = cause if isinstance(cause, Diagnostic) else None
        self.cause = (
            cause if isinstance(cause, str) else f"{cause.message} [{cause.code}]. {cause.hint}".strip()
        )
        self.line = user_line()
        super().__init__(f"{self.line}: {self.cause}")
