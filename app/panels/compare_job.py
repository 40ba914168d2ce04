"""Compiles, simulates and runs a model under two configurations, on a thread of its own.

One comparison works at a time, and a finished one keeps only its figures: no graph, and no tensor.
"""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from compiler_core.errors import CancelledError, InvalidGraphError, PasslensError
from compiler_core.interpreter import Interpreter
from compiler_core.ir import Graph, Node
from compiler_core.ir.dtypes import Array
from compiler_core.metadef import Value
from compiler_core.triage import metrics

from ..compilation import Compilation
from ..inputs import flatten
from .compare_kernels import Difference, differences, notes_of

STAGES = (
    "Waiting for another comparison",
    "Compiling the other configuration",
    "Running the source model",
    "Running this configuration",
    "Running the other configuration",
)

_turn = threading.Lock()
_serials = count()

Outputs = Mapping[str, Array]


@dataclass(frozen=True)
class Figures:
    kernels: int
    latency_us: float
    transfer_us: float
    peak_bytes: int
    calibrated_share: float
    partial: tuple[str, ...]

    @staticmethod
    def of(compilation: Compilation) -> Figures:
        profile = compilation.simulate()
        assert profile.memory is not None
        times = profile.latency_us, profile.transfer_us
        doubts = profile.calibrated_share, profile.partial
        return Figures(len(profile.kernels), *times, profile.memory.peak_bytes, *doubts)


class Simulated(NamedTuple):
    this: Figures
    other: Figures
    differences: list[Difference]


class Errors(NamedTuple):
    """Relative Euclidean distances, each of the output that is furthest off."""

    this: float  # from the source model
    other: float
    between: float


class Comparison:
    """Its results appear as they are found, while requests read them."""

    def __init__(self, this: Compilation, other: Compilation) -> None:
        self.simulated: Simulated | None = None
        self.errors: Errors | None = None
        self.stopped = ""  # why it ended early
        self.is_running = True
        self.stage = 0
        self._serial = next(_serials)
        self._compiling: Compilation | None = other
        self._nodes_run = 0.0  # as a share of the stage
        self._cancel = other.context.cancel
        # A daemon, or Ctrl+C would have to wait for it.
        self.thread = threading.Thread(
            target=self._work, args=(this, other), name="passlens-compare", daemon=True
        )
        self.thread.start()

    @property
    def state(self) -> str:
        """It changes whenever there is something new to draw."""
        return f"{self._serial} {self.stage} {self.is_running}"

    @property
    def fraction(self) -> float:
        other = self._compiling
        within = len(other.steps) / len(other.planned) if other else self._nodes_run
        return max(0, self.stage - 1 + within) / (len(STAGES) - 1)

    def cancel(self) -> None:
        self._cancel.cancel()

    def _work(self, this: Compilation, other: Compilation) -> None:
        try:
            while not _turn.acquire(timeout=0.1):
                self._cancel.check()
            try:
                self._simulate(this, other)
                self._run(this, other)
            finally:
                _turn.release()
        except CancelledError:
            self.stopped = "the comparison was cancelled"
        except InvalidGraphError as error:
            self.stopped = f"the other configuration does not compile, as {error}"
        except PasslensError as error:
            self.stopped = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("comparing %s failed", this.name)
            self.stopped = f"the comparison failed with {type(error).__name__}: {error}"
        finally:
            self._compiling, self.is_running = None, False

    def _simulate(self, this: Compilation, other: Compilation) -> None:
        self.stage = 1
        other.advance()
        self._cancel.check()
        figures = Figures.of(this), Figures.of(other)
        self.simulated = Simulated(*figures, differences(notes_of(this), notes_of(other)))

    def _run(self, this: Compilation, other: Compilation) -> None:
        inputs = this.input_values()
        self._compiling = None
        source = self._outputs(this, this.trace["validate"].graph, inputs)
        ours = self._outputs(this, this.steps[-1].graph, inputs)
        theirs = self._outputs(other, other.steps[-1].graph, inputs)
        self.errors = Errors(distance(ours, source), distance(theirs, source), distance(theirs, ours))

    def _outputs(self, compilation: Compilation, graph: Graph, inputs: Mapping[str, Value]) -> Outputs:
        self.stage, self._nodes_run = self.stage + 1, 0
        share = 1 / max(len(graph.operators), 1)

        def observe(node: Node, arguments: list[Value], results: list[Value]) -> None:
            self._nodes_run += share * (node.id in graph.nodes)

        interpreter = Interpreter(compilation.registry, compilation.settings.seed, self._cancel, observe)
        values = interpreter.run(graph, [inputs[node.attrs["name"]] for node in graph.input_nodes])
        return flatten(dict(zip((node.attrs["name"] for node in graph.output_nodes), values, strict=True)))


def distance(actual: Outputs, expected: Outputs) -> float:
    if actual.keys() != expected.keys():  # a sequence of another length
        return math.inf
    return max((metrics.distance(actual[name], expected[name]) for name in expected), default=0)
