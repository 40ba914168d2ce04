"""Runs the graph in float32, and beside it each node alone in each half type, on the same values."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from compiler_core.backend.variants import NodeVariant
from compiler_core.context import Context
from compiler_core.execute.buffers import Buffers
from compiler_core.execute.interpreter import Interpreter
from compiler_core.execute.metrics import distance, spread
from compiler_core.ir import CONSTANT, Array, DType, Graph, Node
from compiler_core.metadef import Registry, Trait, Value
from compiler_core.support.errors import CancelToken

Halves = Mapping[
    int, Mapping[DType, NodeVariant]
]  # for each node, the half types that the device can run it in

MOST_TRIPS = 4  # of a loop, on which errors are measured; ranges are measured on all


@dataclass(frozen=True)
class Reading:
    """What one node showed in one dtype, at its worst."""

    error: float = 0.0  # the relative distance of its results from those in float32
    peak: float = 0.0  # the largest finite magnitude in the tensors that would have this dtype
    faintest: float = math.inf  # the least peak of one of them, apart from weights and tensors of zeros

    def worst(self, other: "Reading") -> "Reading":
        return Reading(
            max(self.error, other.error), max(self.peak, other.peak), min(self.faintest, other.faintest)
        )


class ErrorMeter:
    """`readings` grows with each run. A node that no run has reached has none."""

    def __init__(self, graph: Graph, halves: Halves, context: Context, cancel: CancelToken) -> None:
        self.readings: dict[int, dict[DType, Reading]] = defaultdict(dict)
        self._graph, self._halves, self._context, self._cancel = graph, halves, context, cancel
        self._weights = {node.id for node in graph.walk() if node.op == CONSTANT}

    def run(
        self, inputs: Sequence[Value], progress: Callable[[float], None], buffers: Buffers | None = None
    ) -> list[Value]:
        """Gives the graph's outputs in float32."""
        trips: Counter[int] = Counter()

        def observe(node: Node, arguments: list[Value], results: list[Value]) -> None:
            if node.id not in self._halves or Trait.EFFECTS in self._context.registry.traits(node):
                return
            trips[node.id] += 1
            progress(len(trips) / len(self._halves))
            known = self.readings.get(node.id, {})
            self.readings[node.id] = {
                dtype: self._read(variant, dtype, arguments, results, trips[node.id] <= MOST_TRIPS).worst(
                    known.get(dtype, Reading())
                )
                for dtype, variant in self._halves[node.id].items()
            }

        interpreter = self._interpreter(observe)
        interpreter.buffers.update(buffers or {})
        return interpreter.run(self._graph, inputs)

    def _read(
        self, variant: NodeVariant, dtype: DType, arguments: list[Value], results: list[Value], runs: bool
    ) -> Reading:
        node = variant.node
        ports = [i for i, desc in enumerate(variant.inputs) if desc and desc.dtype is dtype]
        weights = {i for i, ref in enumerate(node.inputs) if ref and ref.node in self._weights}
        tensors = [arguments[i] for i in ports if i not in weights]
        tensors += [x for x, d in zip(results, node.outputs or (), strict=True) if d and d.dtype is dtype]
        peaks = list(map(_peak, tensors))
        peak = max([*peaks, *(_peak(arguments[i]) for i in weights.intersection(ports))], default=0)
        error = 0.0
        if runs:
            with np.errstate(all="ignore"):
                rounded = [x.astype(dtype.numpy) if i in ports else x for i, x in enumerate(arguments)]
            alone = self._interpreter().compute_node(node, variant.inputs, rounded)
            pairs = zip(alone, results, strict=True)
            error = max((distance(ours, theirs) for ours, theirs in pairs if theirs is not None), default=0)
        return Reading(error, peak, min(filter(None, peaks), default=math.inf))

    def _interpreter(
        self, observer: Callable[[Node, list[Value], list[Value]], None] | None = None
    ) -> Interpreter:
        """A new one each time, so that a random op draws the same numbers alone as in the graph."""
        return Interpreter(self._context.registry, self._context.options.seed, self._cancel, observer)


def harm_of(graph: Graph, own: Mapping[int, float], registry: Registry) -> dict[int, float]:
    """A node does as much harm as rounding does to itself, or to a node that reads it."""
    harm, passed_back = dict[int, float](), dict[int, float]()
    for level in (graph, *(body for node in graph.walk() for body in node.bodies.values())):
        for node in reversed(level.operators):
            error = own.get(node.id, 0.0)
            harm[node.id] = max(error, passed_back.get(node.id, 0.0))
            copies = registry.traits(node) & (Trait.VIEW | Trait.MOVES_DATA)
            for id in node.predecessors:
                passed_back[id] = max(passed_back.get(id, 0.0), harm[node.id] if copies else error)
    return harm


def _peak(array: Array) -> float:
    peak = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return peak if math.isfinite(peak) else spread(array).peak
