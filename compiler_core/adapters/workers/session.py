"""A worker that one model has to itself, as a user's file may change any of a framework's settings."""

import re
import threading
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from compiler_core.metadef import Value
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError

from ..protocols import RunError
from .process import Interpreter, Worker, WorkerError
from .scratch import Scratch
from .values import StoredValues

FOR_THE_USER = ("ScriptError", "UntestedVersionError", "NoCompilerError")  # what a worker raises for them


class _StackFilter:
    """Native code that aborts logs its reason and then its stack, whose last line would say nothing."""

    is_in_stack = False

    def __call__(self, line: str) -> bool:
        was_in_stack, self.is_in_stack = (
            self.is_in_stack,
            self.is_in_stack or bool(re.match(r"F\d{4} ", line)),
        )
        return was_in_stack


class Framework(NamedTuple):
    name: str
    tool: str  # its jobs are in worker/for_TOOL.py. Our extra that installs it has this name too.
    packages: str  # as pip takes them

    def missing(self, interpreter: Interpreter, cause: str) -> PasslensError:
        if interpreter.is_ours:
            how = f'Run `pip install ".[{self.tool}]"` in a checkout, for passlens[{self.tool}]'
            return PasslensError(
                f"{self.name} is not installed ({cause}). {how}, or name yours with --python"
            )
        how = f"Run `{interpreter.python} -m pip install {self.packages}`"
        return PasslensError(f"{self.name} is not installed for {interpreter.python} ({cause}). {how}")


class Session:
    """It starts its worker when it is first called, and again if that has died."""

    def __init__(self, framework: Framework, interpreter: Interpreter) -> None:
        self.framework, self.interpreter, self.scratch = framework, interpreter, Scratch()
        self._worker: Worker | None = None
        self._lock = threading.Lock()

    def call(self, job: str, cancel: CancelToken, tool: str = "", **arguments: Any) -> Any:
        """It raises `RunError` if the framework does, or dies."""
        with self._lock:
            if self._worker is None or not self._worker.is_alive:
                self._worker = Worker(self.interpreter)
                self._worker.listener = _StackFilter()
                weakref.finalize(self, self._worker.kill)
            try:
                return self._worker.call(tool or self.framework.tool, job, cancel, **arguments)
            except CancelledError:
                self._worker.kill()
                raise
            except WorkerError as error:
                raise self._explained(error) from None

    def values(self, job: str, cancel: CancelToken, **arguments: Any) -> Mapping[str, Value]:
        """What a job writes to its file `out`."""
        path = self.scratch.new_path()
        self.call(job, cancel, out=str(path), **arguments)
        return StoredValues(path, self.scratch)

    def _explained(self, error: WorkerError) -> PasslensError:
        if error.kind in FOR_THE_USER:
            return PasslensError(error.text)
        if error.kind == "ModuleNotFoundError":
            return self.framework.missing(self.interpreter, error.text)
        return RunError(error.text if error.kind == "NotRunnableError" else f"{self.framework.tool} {error}")
