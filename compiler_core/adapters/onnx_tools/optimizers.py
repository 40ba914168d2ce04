"""onnxscript, onnxslim and onnxoptimizer as compilers: a step for each pass that they run."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from compiler_core.adapters.protocols import RunError
from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import Graph
from compiler_core.onnx import read_graph
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken, PasslensError

from .executors import FileExecutor
from .failures import failed_step, unreadable
from .installation import checked_rules, describe
from .model_files import ModelFile, Scratch
from .process import Interpreter, WorkerError, borrowed
from .runtime import Runtime, SessionCache

LARGEST_KEPT = 1 << 22  # bytes; a larger file of a step before the last is made again if it is wanted


class OptimizerCapture:
    def __init__(
        self,
        tool: str,
        source: ModelFile,
        interpreter: Interpreter,
        runtime: Runtime,
        disabled: Collection[str] = (),
    ) -> None:
        self.tool, self.source, self.interpreter, self.runtime = tool, source, interpreter, runtime
        installed = describe(tool, interpreter)
        self.disabled = checked_rules(disabled, installed["rules"], tool)
        self.plan: dict[str, str] = installed["plan"]  # onnxscript and onnxslim go on while they find work
        self._sessions, self._scratch = SessionCache(runtime), Scratch()
        self._files: dict[str, Path] = {}  # by step; one that changed nothing has that of the step before
        self._last: Path | None = None  # once the tool has run to its end

    @property
    def executor(self) -> FileExecutor:
        return FileExecutor(self, self._sessions)

    def variant(self, disabled: Collection[str], source: Graph | None = None) -> OptimizerCapture:
        model = self.source if source is None else ModelFile(source, self.source.registry)
        return OptimizerCapture(
            self.tool, model, self.interpreter, self.runtime, self.disabled.union(disabled)
        )

    def steps(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        """A pass that is switched off keeps its step, so that the steps of variants have the same names."""
        latest = self.source.path
        for step, path in self._optimize(cancel):
            if path:
                self._remove_if_large(latest)
                latest, step = path, self._with_graph(step, path)
            if path or not step.diagnostics:
                self._files[step.name] = latest
            yield step
            if step.diagnostics:
                return
        self._last = latest

    def path(self, step: str, cancel: CancelToken) -> Path:
        """The model after a step. A round that the tool does not reach stands for its result."""
        known = self.source.path if step == IMPORT else self._files.get(step, self._last)
        if known and known.is_file():
            return known
        if path := self._made_again(step, cancel):
            self._files[step] = path
            return path
        *_, last = self.steps(cancel)
        return self.path(last.name, cancel)

    def model(self, step: str) -> ModelFile:
        if step == IMPORT:
            return self.source
        path = self.path(step, CancelToken())
        return ModelFile(read_graph(path), self.source.registry, path, self._scratch)

    def _made_again(self, step: str, cancel: CancelToken) -> Path | None:
        *_, (last, path) = self._optimize(cancel, only=step)
        if last.diagnostics:
            raise RunError(last.diagnostics[0].message)
        return path

    def _remove_if_large(self, path: Path) -> None:
        with suppress(OSError):
            if self._scratch.holds(path) and path.stat().st_size > LARGEST_KEPT:
                path.unlink()

    def _with_graph(self, step: ExternalStep, path: Path) -> ExternalStep:
        try:
            return step._replace(graph=read_graph(path))
        except PasslensError as cause:
            return failed_step(step, f"{self.tool} {unreadable(cause)}")

    def _optimize(
        self, cancel: CancelToken, only: str | None = None
    ) -> Iterator[tuple[ExternalStep, Path | None]]:
        """Runs the tool. Gives each step, still without its graph, and its file if it changed the model."""
        folder = self._scratch.new_path()
        folder.mkdir()
        job = {"model": str(self.source.path), "folder": str(folder), "disabled": sorted(self.disabled)}
        step = ExternalStep(*next((name, None, summary) for name, summary in self.plan.items()))
        try:
            with borrowed(self.interpreter) as worker:
                for event in worker.events(self.tool, "optimize", cancel, **job, only=only):
                    if "begin" in event:
                        step = self._begun(event["begin"], event["pass"], event["summary"])
                    elif "fired" in event:
                        others = (name for name in step.fired if name != event["fired"])
                        step = step._replace(fired=(*others, event["fired"]))
                    elif "end" in event:
                        yield (
                            (step, folder / event["end"]) if event["end"] else (step._replace(fired=()), None)
                        )
                        step = ExternalStep(self.tool, None)  # should it fail between two passes
        except WorkerError as error:
            failure = failed_step(step, f"{self.tool} {error}")
        else:
            return
        yield failure, None

    def _begun(self, step: str, name: str, summary: str) -> ExternalStep:
        if name in self.disabled:
            return ExternalStep(step, None, "Switched off.")
        return ExternalStep(step, None, self.plan.get(name, summary), fired=(name,))
