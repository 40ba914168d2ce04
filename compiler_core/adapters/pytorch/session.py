"""A worker that has torch. It is not shared, as a user's file may change any of torch's settings."""

import threading
import weakref
from collections.abc import Mapping
from typing import Any

from compiler_core.metadef import Value
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError

from ..protocols import RunError
from ..workers.process import Interpreter, Worker, WorkerError
from ..workers.scratch import Scratch
from ..workers.values import StoredValues

FOR_THE_USER = ("ScriptError", "UntestedVersionError", "NoCompilerError")  # what the worker raises for them


class TorchSession:
    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter, self.scratch = interpreter, Scratch()
        self._worker: Worker | None = None
        self._lock = threading.Lock()

    def call(self, job: str, cancel: CancelToken, tool: str = "torch", **arguments: Any) -> Any:
        """A job of worker/for_TOOL.py. It raises `RunError` if torch does, or dies."""
        with self._lock:
            if self._worker is None or not self._worker.is_alive:
                self._worker = Worker(self.interpreter)
                weakref.finalize(self, self._worker.kill)
            try:
                return self._worker.call(tool, job, cancel, **arguments)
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
            return missing_torch(self.interpreter, error.text)
        return RunError(error.text if error.kind == "NotRunnableError" else f"torch {error}")


def missing_torch(interpreter: Interpreter, cause: str) -> PasslensError:
    if interpreter.is_ours:
        how = 'Run `pip install ".[torch]"` in a checkout, for passlens[torch], or name yours with --python'
        return PasslensError(f"PyTorch is not installed ({cause}). {how}")
    python = interpreter.python
    return PasslensError(
        f"PyTorch is not installed for {python} ({cause}). Run `{python} -m pip install torch`"
    )
