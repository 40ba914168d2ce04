"""Runs the files that some other compiler wrote, in ONNX Runtime with its default options."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from compiler_core.ir import Graph
from compiler_core.metadef import Value
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken

from .levels import RuntimeCapture
from .model_files import ModelFile
from .runtime import SessionCache
from .unspecified import sliding_attentions, zeroing_unspecified


class StepFiles(Protocol):
    def path(self, step: str, cancel: CancelToken) -> Path: ...

    def model(self, step: str) -> ModelFile: ...


@dataclass(frozen=True)
class GivenFiles:
    """The user's own files, by the names of their steps."""

    models: Mapping[str, ModelFile]

    def path(self, step: str, cancel: CancelToken) -> Path:
        return self.models[step].path

    def model(self, step: str) -> ModelFile:
        return self.models[step]


@dataclass(frozen=True)
class FileExecutor:
    files: StepFiles
    sessions: SessionCache
    is_compiler = False

    @property
    def engine(self) -> str:
        return self.sessions.runtime.engine

    def run(self, step: str, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        results = self.sessions.run(self.files.path(step, cancel), inputs, cancel, "all")
        return dict(self._specified(step, inputs, results))

    def record(
        self, step: str, inputs: Mapping[str, Value], keep: Collection[str], cancel: CancelToken
    ) -> Mapping[str, Value]:
        results = self.sessions.run(self.files.path(step, cancel), inputs, cancel, None, keep=keep)
        return self._specified(step, inputs, results)

    def _specified(
        self, step: str, inputs: Mapping[str, Value], results: Mapping[str, Value]
    ) -> Mapping[str, Value]:
        if not sliding_attentions(self.files.model(IMPORT).graph):  # a later step's file may have to be read
            return results
        model = self.files.model(step)
        return zeroing_unspecified(model.graph, model.registry, inputs, results)

    def optimiser(self, step: str) -> tuple[Graph, RuntimeCapture]:
        model = self.files.model(step)
        return model.graph, RuntimeCapture(model, self.sessions.runtime)

    def close(self) -> None:
        self.sessions.close()
