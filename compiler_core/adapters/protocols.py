"""What an adapter can offer. The rest of passlens asks which of these a compiler has, never whose it is.

    Reader         files and folders of dumps ─► steps
    Capture        runs the compiler ─► steps, also with rules switched off
    Executor       runs a step as the user deploys it ─► tensors
    WholeProgram   runs a model whose ops only its framework knows ─► results, also as of an earlier step
    Original       runs a model that has been converted to ONNX's ops, in its own framework ─► tensors

How another compiler's ops are labelled, coloured and inferred is a `Registry`, as it is for ours.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..ir import DType, Graph, Node
from ..metadef import Diagnostic, Registry, Value
from ..support.errors import CancelToken, PasslensError
from .steps import ExternalStep


class RunError(PasslensError):
    """A runtime could not load or run a graph, or it died or hung. The message starts with its name."""

    def __init__(self, message: str, lacks_kernel: bool = False) -> None:
        super().__init__(message)
        self.lacks_kernel = lacks_kernel  # the graph is valid, but this provider has no kernel for a node


class Reader(Protocol):
    limit: str  # what cannot be done with its graphs, if their ops are opaque

    def accepts(self, path: Path) -> bool: ...

    def read(self, paths: Sequence[Path]) -> Sequence[ExternalStep]: ...

    def opaque_ops(self) -> Registry | None:
        """The ops of graphs that can be shown but not run. None if they are ONNX's."""


class Original(Protocol):
    """Tensors have the names that they have in the converted graph. Both methods raise `RunError`."""

    @property
    def engine(self) -> str: ...

    def run(self, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        """Its outputs."""

    def record(self, graph: Graph, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        """Those of the converted graph's inner tensors that it has too."""


@dataclass(frozen=True)
class Conversion:
    """Another framework's model, in ONNX's ops."""

    graph: Graph
    original: Original | None = None  # if the framework is there to check it
    warnings: tuple[Diagnostic, ...] = ()
    signature: str | None = None  # the one that was asked for, of a model with several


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


@dataclass(frozen=True)
class Checkpoint:
    """A state of a compilation in which the whole program can be run."""

    step: str
    rewrites: range  # those of the step that it adds to the checkpoint before it
    rules: Mapping[str, Sequence[str]]  # that may have made them, each with the source's nodes that it met
    rule: str | None = None  # the pass or the pattern, if it is the work of one
    is_generated: bool = False  # generated code has taken the place of a graph
    settings: Sequence[str] = ()  # further rules, which act on all of it
    # It is a whole step, and `record` takes any of its nodes, nested ones too. For each, that gives a list
    # of the node's runs, each a list of its tensors.
    shows_all: bool = False


@dataclass(frozen=True)
class TensorRange:
    """The sizes that an activation or its gradient has in float32, where the program holds it in `dtype`."""

    node: str
    dtype: DType
    is_gradient: bool
    largest: float
    typical: float  # the root mean square of the elements that are not zero
    flushed: float  # the share of its norm that `dtype` rounds to zero


class WholeProgram(Protocol):
    """A compiled model that brings its own inputs.

    Its results are all that its calls give or change, by names for people. One of an odd type is None, and a
    list names the tensors with which an output shares its memory.
    """

    has_required_rules: bool  # it cannot compile without some of its rules, so they are tried one by one
    can_excerpt: bool

    @property
    def engine(self) -> str: ...

    @property
    def stages(self) -> Sequence[ExternalStep]: ...

    @property
    def checkpoints(self) -> Sequence[Checkpoint]:
        """In order. The last is what the user deploys, or else the compiler's failure."""

    @property
    def results(self) -> Mapping[str, Value]:
        """Of the real compiled run."""

    @property
    def notes(self) -> Sequence[str]: ...

    @property
    def unchecked(self) -> Sequence[str]:
        """In what it falls short of the user's real program."""

    @property
    def random_nodes(self) -> Collection[str]:
        """Those of the source that may draw random numbers."""

    def reference(self, attempt: int, cancel: CancelToken) -> Mapping[str, Value]:
        """The results without the compiler. Attempts after 0 differ as a right compiled run may."""

    def perturbed(self, cancel: CancelToken) -> Iterator[Mapping[str, Value]]:
        """Those for inputs whose last bits are changed. They show what rounding alone can do to a result."""

    def exact(self, cancel: CancelToken) -> Mapping[str, Value] | None:
        """Those in float64, if the model allows that."""

    def run(self, checkpoint: int, names: Collection[str], cancel: CancelToken) -> Mapping[str, Value]:
        """These results, with the graphs run op by op as they are there. It raises `RunError`."""

    def record(self, checkpoint: int, ids: Collection[int], cancel: CancelToken) -> Mapping[str, Value]:
        """Likewise the tensors of these nodes, by their ids as text."""

    def first_stray(self, cancel: CancelToken) -> Node | None:
        """For a source that is wrong already: its first node whose result the reference never computes."""

    def ranges(self, cancel: CancelToken) -> Sequence[TensorRange] | None:
        """Of the tensors in half precision, in the order of computation. None unless we have asked for it."""

    def variant(self, disabled: Collection[str], cancel: CancelToken) -> WholeProgram:
        """Compiled again, with these rules switched off too."""

    def with_same_draws(self, cancel: CancelToken) -> WholeProgram | None:
        """Compiled again, to draw the reference's random numbers. None if it draws none, or those already."""

    def workaround(self, rules: Sequence[str]) -> str:
        """The lines that switch off these rules, which it or a variant has met, in the user's own program.

        Without rules, those that keep a part of it from being compiled.
        """

    def excerpt(
        self, ids: Collection[int], path: Path, tolerance: float, random_weights: bool, cancel: CancelToken
    ) -> WholeProgram:
        """These nodes of the source, written to `path` as a script that needs only the framework."""

    def fails_alone(self, path: Path, cancel: CancelToken) -> bool:
        """Whether such a script fails when it is run by itself."""
