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
from .metrics import number_text

MORE_WORK = 32  # times the source's, which leaves room for Casts, TransData and a few more trips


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


class WorkLimit(CancelToken):
    """Counts nodes and loop trips. In half precision, a loop that waits to converge may never do so."""

    def __init__(self, parent: CancelToken, most: float) -> None:
        super().__init__()
        self.done, self._parent, self._most = 0, parent, most

    def set_status(self, reason: str) -> None:
        self._parent.set_status(reason)

    def check(self) -> None:
        self._parent.check()
        self.done += 1
        if self.done > self._most:
            raise PasslensError("a loop takes far more trips than it does in the source")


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
        self._work = math.inf  # of the source's run

    def rebased(self, source: Graph) -> "Reference":
        """The same inputs, with another graph to say what is right."""
        return Reference(source, self.inputs, self._registry, self._seed, self.buffers)

    def ordered(self, graph: Graph) -> list[Value]:
        return [self.inputs[node.attrs["name"]] for node in graph.input_nodes]

    def run(self, graph: Graph, cancel: CancelToken) -> Results:
        """Once the source has run, a graph may not do much more work than it did."""
        return self._run(graph, WorkLimit(cancel, MORE_WORK * (self._work + len(graph.nodes))))

    def _run(self, graph: Graph, cancel: CancelToken) -> Results:
        interpreter = Interpreter(self._registry, self._seed, cancel, buffers=dict(self.buffers))
        values = interpreter.run(graph, self.ordered(graph))
        names = [node.attrs["name"] for node in graph.output_nodes]
        return Results(dict(zip(names, values, strict=True)), interpreter.buffers)

    def expected(self, cancel: CancelToken) -> Results:
        if self._expected is None:
            self._expected = self._run(self._source, counter := WorkLimit(cancel, math.inf))
            self._work = counter.done
        return self._expected

    def deviation(self, actual: Results, cancel: CancelToken) -> Deviation:
        """Of the result that is furthest off."""
        ours, theirs = self._compared(actual), self._compared(self.expected(cancel))
        found = (Deviation(output_error(ours[name], theirs[name]), name) for name in ours if name in theirs)
        return max(found, default=Deviation())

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
