"""Compiles, simulates and runs a model under two configurations, as a job.

A finished comparison keeps only its figures: no graph, and no tensor.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from compiler_core.execute import metrics
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Graph, Node
from compiler_core.ir.dtypes import Array
from compiler_core.metadef import Value
from compiler_core.support.errors import CancelToken, InvalidGraphError, PasslensError
from compiler_core.support.progress import Progress

from ...analysis.precision_modes import why_not_lowered
from ...driver.compilation import Compilation
from ...loading.inputs import flatten
from ...session.job_store import BackgroundJob
from .compare_kernels import Difference, differences, notes_of

STAGES = (
    "Compiling the other configuration",
    "Running the source model",
    "Running this configuration",
    "Running the other configuration",
)

Outputs = Mapping[str, Array]


@dataclass(frozen=True)
class ConfigurationMetrics:
    kernels: int
    latency_us: float
    transfer_us: float
    peak_bytes: int
    calibrated_share: float
    partial: tuple[str, ...]
    why_not_lowered: str

    @staticmethod
    def of(compilation: Compilation) -> ConfigurationMetrics:
        profile = compilation.simulate()
        assert profile.memory is not None
        return ConfigurationMetrics(
            len(profile.kernels),
            profile.latency_us,
            profile.transfer_us,
            profile.memory.peak_bytes,
            profile.calibrated_share,
            profile.partial,
            why_not_lowered(compilation),
        )


class Simulated(NamedTuple):
    this: ConfigurationMetrics
    other: ConfigurationMetrics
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
        self.job = BackgroundJob(partial(self._work, this, other))

    def cancel(self) -> None:
        self.job.cancel()

    def _work(self, this: Compilation, other: Compilation, cancel: CancelToken, progress: Progress) -> None:
        def report(stage: int, share: float) -> None:
            progress((stage + share) / len(STAGES), STAGES[stage])

        report(0, 0)
        other.context = replace(other.context, cancel=cancel, progress=lambda share, _: report(0, share))
        other.advance()
        cancel.check()
        try:
            figures = ConfigurationMetrics.of(this), ConfigurationMetrics.of(other)
        except InvalidGraphError as error:
            raise PasslensError(f"the other configuration does not compile, as {error}") from None
        self.simulated = Simulated(*figures, differences(notes_of(this), notes_of(other)))
        inputs = this.input_values()
        source = _outputs(this, this.trace["validate"].graph, inputs, cancel, partial(report, 1))
        ours = _outputs(this, this.steps[-1].graph, inputs, cancel, partial(report, 2))
        theirs = _outputs(other, other.steps[-1].graph, inputs, cancel, partial(report, 3))
        self.errors = Errors(distance(ours, source), distance(theirs, source), distance(theirs, ours))


def _outputs(
    compilation: Compilation,
    graph: Graph,
    inputs: Mapping[str, Value],
    cancel: CancelToken,
    report: Callable[[float], None],
) -> Outputs:
    places = {node.id: place for place, node in enumerate(graph.operators, 1)}

    def observe(node: Node, arguments: list[Value], results: list[Value]) -> None:
        if node.id in places:
            report(places[node.id] / len(places))

    report(0)
    interpreter = Interpreter(compilation.registry, compilation.settings.seed, cancel, observe)
    values = interpreter.run(graph, [inputs[node.attrs["name"]] for node in graph.input_nodes])
    return flatten(dict(zip((node.attrs["name"] for node in graph.output_nodes), values, strict=True)))


def distance(actual: Outputs, expected: Outputs) -> float:
    if actual.keys() != expected.keys():  # a sequence of another length
        return math.inf
    return max((metrics.distance(actual[name], expected[name]) for name in expected), default=0)
