"""ONNX Runtime as a compiler: a step for each of its levels of optimisation.

Each level starts from the source, as it does for a user who asks for that level.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import Graph
from compiler_core.metadef import Value
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken

from ..workers.process import WorkerError, borrowed
from ..workers.scratch import Scratch
from .installation import checked_rules
from .mapped_weights import release_pages
from .model_files import ModelFile
from .results import failed_step, with_graph
from .runtime import CPU, RUNTIME, Runtime, SessionCache
from .runtime_errors import lacks_kernel, run_error, tidy
from .transformers import TransformerLog, fired, switchable, transformers
from .unspecified import zeroing_unspecified

SUMMARIES = {
    "basic": "ORT_ENABLE_BASIC: folds constants, and makes the fusions that standard ops can express.",
    "extended": "ORT_ENABLE_EXTENDED: fuses nodes into ONNX Runtime's own ops.",
    "layout": "ORT_ENABLE_LAYOUT: blocks the channels of convolutions (NCHWc) for this processor.",
    "all": "ORT_ENABLE_ALL, the default: whatever the levels before have left.",
}


class Optimized(NamedTuple):
    """What one session made of the source."""

    path: Path
    log: TransformerLog
    error: WorkerError | None


class RuntimeCapture:
    def __init__(self, source: ModelFile, runtime: Runtime, disabled: Collection[str] = ()) -> None:
        self.source, self.runtime = source, runtime
        self.disabled = checked_rules(disabled, switchable(runtime), runtime.name)
        self.plan = {level: SUMMARIES[level] for level in runtime.levels}
        self.sessions = SessionCache(runtime)
        self._scratch, self._lock = Scratch(), threading.RLock()
        self._results: dict[str, Optimized] = {}

    @property
    def executor(self) -> LevelExecutor:
        return LevelExecutor(self)

    def variant(self, disabled: Collection[str], source: Graph | None = None) -> RuntimeCapture:
        model = self.source if source is None else self.source.part(source)
        return RuntimeCapture(model, self.runtime, self.disabled.union(disabled))

    def steps(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        before = None
        for level, summary in self.plan.items():
            path, log, error = self.optimized(level, cancel)
            is_crash = error is not None and not lacks_kernel(error)
            names = fired(self.runtime, log, self.disabled, is_crash)
            step = ExternalStep(level, None, summary, fired=names)
            if error:
                yield failed_step(step, f"{RUNTIME} {f'failed: {tidy(error)}' if error.kind else error}")
                return
            if log.modified == before:
                yield step
                continue
            before = log.modified
            step = with_graph(step, RUNTIME, path, path.with_name(f"{path.name}.data"))
            yield step
            if step.graph is None:
                return

    def optimized(self, level: str, cancel: CancelToken) -> Optimized:
        with self._lock:
            if level not in self._results:
                is_top = self._equals_top(level, cancel)
                self._results[level] = self._results["all"] if is_top else self._optimize(level, cancel)
            return self._results[level]

    def _equals_top(self, level: str, cancel: CancelToken) -> bool:
        """Whether no transformer above this level acts. That spares a large model a session and a file."""
        if level in ("basic", "all"):  # some transformers of `basic` run again above it, by the same names
            return False
        top = self.optimized("all", cancel)
        return not top.error and set(top.log.modified) <= set(transformers(self.runtime, level))

    def _optimize(self, level: str, cancel: CancelToken) -> Optimized:
        """The CPU stands in for a provider that compiles subgraphs, as its graph cannot be saved."""
        result = self._save(level, self.runtime.provider, cancel)
        if not result.error or "contains compiled nodes" not in result.error.text:
            return result
        levels = list(self.plan)
        for lower in reversed(levels[: levels.index(level) + 1]):  # the CPU's failure is not this provider's
            result = self._save(lower, CPU, cancel)
            if not result.error:
                break
        return result

    def _save(self, level: str, provider: str, cancel: CancelToken) -> Optimized:
        release_pages()
        path, log = self._scratch.new_path(".onnx"), TransformerLog()
        job = {"model": str(self.source.path), "level": level, "disabled": sorted(self.disabled)}
        try:
            with borrowed(self.runtime.interpreter) as worker:
                worker.listener = log
                worker.call(RUNTIME, "optimize", cancel, **job, provider=provider, result=str(path))
        except WorkerError as error:
            return Optimized(path, log, error.with_traceback(None))  # its frames would keep us alive
        return Optimized(path, log, None)


@dataclass(frozen=True)
class LevelExecutor:
    """Real sessions of the source. It has no state of its own, so that a capture need not refer to it."""

    capture: RuntimeCapture
    is_compiler = True

    @property
    def engine(self) -> str:
        return self.capture.runtime.engine

    def run(self, step: str, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        capture, level = self.capture, None if step == IMPORT else step
        results = capture.sessions.run(capture.source.path, inputs, cancel, level, capture.disabled)
        return dict(zeroing_unspecified(capture.source.graph, capture.source.registry, inputs, results))

    def record(
        self, step: str, inputs: Mapping[str, Value], keep: Collection[str], cancel: CancelToken
    ) -> Mapping[str, Value]:
        results = self.capture.sessions.run(self._file(step, cancel), inputs, cancel, None, keep=keep)
        return zeroing_unspecified(self.capture.source.graph, self.capture.source.registry, inputs, results)

    def optimiser(self, step: str) -> None:
        return None

    def close(self) -> None:
        self.capture.sessions.close()

    def _file(self, step: str, cancel: CancelToken) -> Path:
        if step == IMPORT:
            return self.capture.source.path
        result = self.capture.optimized(step, cancel)
        if result.error:
            raise run_error(result.error, "optimise")
        return result.path
