"""What a tool's installation offers, as its worker says: its version, steps and rules."""

from collections.abc import Collection, Iterable
from functools import cache

from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.text_files import did_you_mean

from ..workers.process import Interpreter, Message, WorkerError, borrowed


class MissingToolError(PasslensError):
    """An interpreter works, but cannot import a tool."""


@cache
def describe(tool: str, interpreter: Interpreter) -> Message:
    """The result of `describe` in the tool's file in worker/."""
    try:
        with borrowed(interpreter) as worker:
            return dict(worker.call(tool, "describe", CancelToken()))
    except WorkerError as error:
        if error.kind == "ModuleNotFoundError":
            raise MissingToolError(_how_to_install(tool, interpreter, error.text)) from None
        cause = error.text or f"the interpreter {error}"
        raise PasslensError(f"{tool} cannot be loaded in {interpreter.python}: {cause}") from None


def _how_to_install(tool: str, interpreter: Interpreter, cause: str) -> str:
    if interpreter.is_ours:
        checkout = 'or in a checkout `pip install ".[optimizers]"`'
        return f"{tool} is not installed ({cause}). Run `pip install {tool}`, {checkout}"
    python = interpreter.python
    return f"{tool} is not installed for {python} ({cause}). Run `{python} -m pip install {tool}`"


def checked_rules(names: Iterable[str], known: Collection[str], tool: str) -> frozenset[str]:
    """The names to switch off, in the tool's own letter case."""
    by_lower_case = {name.lower(): name for name in known}
    spelled = frozenset(name if name in known else by_lower_case.get(name.lower(), name) for name in names)
    for name in sorted(spelled.difference(known)):
        raise PasslensError(f"{tool} has no pass or rule {name!r} to switch off{did_you_mean(name, known)}")
    return spelled
