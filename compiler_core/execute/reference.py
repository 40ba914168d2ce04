"""One set of inputs and what the source makes of it, for comparing a compiled graph with."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..ir import Graph
from ..metadef import Registry, Value
from ..support.errors import CancelToken, PasslensError
from .buffers import Buffers
from .distances import count_non_finite, floats, output_error
from .interpreter import Interpreter
from .machines import ExactMachine, widened
from .metrics import number_text


class Results(NamedTuple):
    outputs: dict[str, Value]
    buffers: Buffers  # as the run leaves them


class Deviation(NamedTuple):
    """Of one result from the source's."""

    distance: float = 0.0  # infinite for a wrong integer, boolean or shape, or a new NaN or infinity
    name: str = ""

    def __str__(self) -> str:
        if math.isinf(self.distance):
            return f"{self.name} is not what the source gives"
        return f"{self.name} is {number_text(self.distance)} from the source's"


class Reference:
    """The source runs once, when its results are first needed."""

    def __init__(
        self,
        source: Graph,
        inputs: Mapping[str, Value],
        registry: Registry,
        seed: int,
        buffers: Buffers | None = None,
    ) -> None:
        self.inputs, self.buffers = inputs, buffers or {}
        self._source, self._registry, self._seed = source, registry, seed
        self._expected: Results | None = None

    def rebased(self, source: Graph) -> "Reference":
        """The same inputs, with another graph to say what is right."""
        return Reference(source, self.inputs, self._registry, self._seed, self.buffers)

    def ordered(self, graph: Graph) -> list[Value]:
        return [self.inputs[node.attrs["name"]] for node in graph.input_nodes]

    def run(self, graph: Graph, cancel: CancelToken) -> Results:
        interpreter = Interpreter(self._registry, self._seed, cancel, buffers=dict(self.buffers))
        values = interpreter.run(graph, self.ordered(graph))
        names = [node.attrs["name"] for node in graph.output_nodes]
        return Results(dict(zip(names, values, strict=True)), interpreter.buffers)

    def expected(self, cancel: CancelToken) -> Results:
        self._expected = self._expected or self.run(self._source, cancel)
        return self._expected

    def deviations(self, actual: Results, cancel: CancelToken) -> list[Deviation]:
        ours, theirs = self._compared(actual), self._compared(self.expected(cancel))
        return [Deviation(output_error(ours[name], theirs[name]), name) for name in ours if name in theirs]

    def deviation(self, actual: Results, cancel: CancelToken) -> Deviation:
        return max(self.deviations(actual, cancel), default=Deviation())

    def noise(self, cancel: CancelToken) -> dict[str, float]:
        """How far the source's own rounding moves each output, against float64. No compiler does better."""
        machine, expected = ExactMachine(self._registry, self._seed, cancel), self.expected(cancel).outputs
        machine.buffers = {name: widened(value) for name, value in self.buffers.items()}
        try:
            exact = machine.run(self._source, [widened(value) for value in self.ordered(self._source)])
        except PasslensError:
            return {}
        pairs = zip(expected.items(), exact, strict=True)
        return {name: output_error(ours, x) for (name, ours), x in pairs if not count_non_finite(ours)}

    def new_non_finite(self, actual: Results, cancel: CancelToken) -> dict[str, int]:
        """By output, how many elements are NaN or infinite where the source's are not the same."""
        suspects = {name: value for name, value in actual.outputs.items() if count_non_finite(value)}
        try:
            expected = self.expected(cancel).outputs if suspects else {}
        except PasslensError:
            expected = {}
        counts = {name: count_non_finite(value, expected.get(name)) for name, value in suspects.items()}
        return {name: count for name, count in counts.items() if count}

    def _compared(self, results: Results) -> dict[str, Value]:
        """A buffer counts by its change: an error that is small beside its contents adds up over runs."""
        compared = dict(results.outputs)
        for name, value in results.buffers.items():
            if name in self.buffers and value.dtype.kind in "fV":
                with np.errstate(all="ignore"):
                    value = floats(value) - floats(self.buffers[name])
            compared[f"the buffer {name}"] = value
        return compared
