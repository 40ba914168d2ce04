"""What an adapter can offer. The rest of passlens asks which of these a compiler has, never whose it is.

    Reader     files and folders of dumps ─► steps
    Capture    runs the compiler ─► steps, also with rules switched off
    Executor   runs a step as the user deploys it ─► tensors

How another compiler's ops are labelled, coloured and inferred is a `Registry`, as it is for ours.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from ..ir import Graph
from ..metadef import Registry, Value
from ..support.errors import CancelToken, PasslensError
from .steps import ExternalStep


class RunError(PasslensError):
    """A runtime could not load or run a graph, or it died or hung. The message starts with its name."""

    def __init__(self, message: str, lacks_kernel: bool = False) -> None:
        super().__init__(message)
        self.lacks_kernel = lacks_kernel  # the graph is valid, but this provider has no kernel for a node


class Reader(Protocol):
    def accepts(self, path: Path) -> bool: ...

    def read(self, paths: Sequence[Path]) -> Sequence[ExternalStep]: ...

    def opaque_ops(self) -> Registry | None:
        """The ops of graphs that can be shown but not run. None if they are ONNX's."""


class Executor(Protocol):
    """Tensors have the names and dtypes of the step's own file. A first step is called `import`."""

    @property
    def engine(self) -> str:
        """What computes the numbers, such as "onnxruntime 1.32.0, CPUExecutionProvider"."""

    @property
    def is_compiler(self) -> bool:
        """Whether the steps are its own levels of optimisation, of which `import` is the lowest."""

    def run(self, step: str, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        """The outputs of an untouched run, as the user would make it. It raises `RunError`."""

    def record(
        self, step: str, inputs: Mapping[str, Value], keep: Collection[str], cancel: CancelToken
    ) -> Mapping[str, Value]:
        """These inner tensors and the outputs, from the step's graph with no further optimisation."""

    def optimiser(self, step: str) -> tuple[Graph, Capture] | None:
        """The step's file as a source, and what `run` does to it first. None if it does nothing."""

    def close(self) -> None:
        """Frees what it keeps between runs. It can still be used."""


class Capture(Protocol):
    @property
    def executor(self) -> Executor: ...

    def steps(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        """One for each pass. If the compiler fails, the last has a diagnostic that says how."""

    def variant(self, disabled: Collection[str], source: Graph | None = None) -> Capture:
        """The same compiler with these rules switched off too, and perhaps on another graph."""
