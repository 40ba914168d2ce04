"""onnxscript, onnxslim and onnxoptimizer as compilers: a step for each pass that they run."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path

from compiler_core.adapters.protocols import RunError
from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import Graph
from compiler_core.onnx import read_graph
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken

from ..workers.process import Interpreter, WorkerError, borrowed
from ..workers.scratch import Scratch
from .executors import FileExecutor
from .installation import checked_rules, describe
from .model_files import ModelFile
from .results import failed_step, with_graph
from .runtime import Runtime, SessionCache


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
        model = self.source if source is None else self.source.part(source)
        return OptimizerCapture(
            self.tool, model, self.interpreter, self.runtime, self.disabled.union(disabled)
        )

    def steps(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        """A pass that is switched off keeps its step, so that the steps of variants have the same names."""
        latest, weights = self.source.path, self._scratch.new_path() / "weights.data"
        weights.parent.mkdir()
        for step, path in self._optimize(weights, cancel):
            latest = path or latest
            if not step.diagnostics:
                self._files[step.name] = latest
            step = with_graph(step, self.tool, path, weights) if path else step
            yield step
            if step.diagnostics or step.malformed:
                return
        self._last = latest

    def path(self, step: str, cancel: CancelToken) -> Path:
        """The model after a step. A round that the tool does not reach stands for its result."""
        if step == IMPORT:
            return self.source.path
        steps = [] if step in self._files or self._last else list(self.steps(cancel))
        if path := self._files.get(step, self._last):
            return path
        failure = steps[-1].malformed or steps[-1].diagnostics[0]
        raise RunError(failure.message)

    def model(self, step: str) -> ModelFile:
        if step == IMPORT:
            return self.source
        path = self.path(step, CancelToken())
        return ModelFile(read_graph(path), self.source.registry, path, self._scratch)

    def _optimize(self, weights: Path, cancel: CancelToken) -> Iterator[tuple[ExternalStep, Path | None]]:
        """Runs the tool. Gives each step, still without its graph, and its file if it changed the model."""
        folder = weights.parent
        job = {"model": str(self.source.path), "weights": str(weights), "disabled": sorted(self.disabled)}
        step = ExternalStep(*next((name, None, summary) for name, summary in self.plan.items()))
        try:
            with borrowed(self.interpreter) as worker:
                for event in worker.events(self.tool, "optimize", cancel, **job):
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
