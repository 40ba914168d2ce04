"""One installation of ONNX Runtime with one execution provider, and sessions in it."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from compiler_core.metadef import Value
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.text_files import did_you_mean

from ..workers.process import Interpreter, Worker, WorkerError, acquire, borrowed, time_limit
from ..workers.scratch import Scratch
from ..workers.values import StoredValues, write_inputs
from .installation import describe
from .mapped_weights import release_pages
from .runtime_errors import run_error, tidy

RUNTIME = "onnxruntime"
CPU = "CPUExecutionProvider"
LARGEST_KEPT = 1 << 28  # bytes; a larger model's session would hold memory that triage needs between runs


@dataclass(frozen=True)
class Runtime:
    interpreter: Interpreter
    provider: str = CPU

    @staticmethod
    def checked(interpreter: Interpreter, provider: str | None = None) -> Runtime:
        """Says at once why it cannot be used. A provider's name may be short, as in "cuda"."""
        time_limit()
        runtime = Runtime(interpreter)
        if interpreter.is_ours and not provider:  # it is a dependency, and a worker may never be needed
            return runtime
        known = {short_name(each).lower(): each for each in runtime.providers}
        if chosen := known.get(short_name(provider or CPU).lower()):
            return _started(Runtime(interpreter, chosen))
        listed, hint = ", ".join(known.values()), did_you_mean(provider or CPU, known.values())
        raise PasslensError(f"{runtime.name} has no provider {provider!r}, only {listed}{hint}")

    @property
    def name(self) -> str:
        return f"{RUNTIME} {describe(RUNTIME, self.interpreter)['version']}"

    @property
    def engine(self) -> str:
        return f"{self.name}, {self.provider}"

    @property
    def providers(self) -> list[str]:
        return list(describe(RUNTIME, self.interpreter)["providers"])

    @property
    def levels(self) -> list[str]:
        return list(describe(RUNTIME, self.interpreter)["levels"])


def short_name(provider: str) -> str:
    return re.sub("(?i)ExecutionProvider$", "", provider)


@cache
def _started(runtime: Runtime) -> Runtime:
    """A provider is listed even if its libraries or its device are missing."""
    try:
        with borrowed(runtime.interpreter) as worker:
            worker.call(RUNTIME, "probe", CancelToken(), provider=runtime.provider, level=None, disabled=[])
    except WorkerError as error:
        cause, listed = tidy(error) or f"it {error}", ", ".join(runtime.providers)
        raise PasslensError(
            f"{runtime.name} cannot use {runtime.provider}: {cause}; it has {listed}"
        ) from None
    return runtime


class SessionCache:
    """Runs models, and keeps the last one's session in a worker until another is needed or it is closed."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._scratch, self._lock = Scratch(), threading.RLock()
        self._worker: Worker | None = None
        self._release: weakref.finalize[[], SessionCache] | None = None
        self._loaded: dict[str, Any] | None = None  # the arguments of the session that the worker holds

    def run(
        self,
        model: Path,
        inputs: Mapping[str, Value],
        cancel: CancelToken,
        level: str | None,
        disabled: Collection[str] = (),
        keep: Collection[str] = (),
    ) -> Mapping[str, Value]:
        """The outputs and the tensors to `keep`. With no `level`, nothing is optimised."""
        session = {"model": str(model), "level": level, "disabled": sorted(disabled), "keep": sorted(keep)}
        with self._lock:
            try:
                self._load(session, cancel)
                results = self._run(inputs, cancel)
                if model.stat().st_size > LARGEST_KEPT:
                    self.close()
                return results
            except PasslensError:
                raise
            except BaseException:  # the job was cancelled, and its worker is still at it
                self.close()
                raise

    def close(self) -> None:
        with self._lock:
            if self._release:
                self._release()
            self._worker = self._release = self._loaded = None

    def _load(self, session: dict[str, Any], cancel: CancelToken) -> None:
        if self._worker is None or not self._worker.is_alive:
            self.close()
            self._worker = acquire(self.runtime.interpreter)
            self._release = weakref.finalize(self, self._worker.release)
        if session != self._loaded:
            release_pages()
            self._loaded, copy = None, str(self._scratch.new_path(".onnx"))
            self._call("load", cancel, **session, provider=self.runtime.provider, copy=copy)
            self._loaded = session

    def _run(self, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        given, results = self._scratch.new_path(), self._scratch.new_path()
        try:
            write_inputs(given, inputs)
            self._call("run", cancel, inputs=str(given), outputs=str(results))
        finally:
            given.unlink(missing_ok=True)
        return StoredValues(results, self._scratch)

    def _call(self, function: str, cancel: CancelToken, **arguments: Any) -> None:
        assert self._worker
        try:
            self._worker.call(RUNTIME, function, cancel, **arguments)
        except WorkerError as error:
            raise run_error(error, function) from None
