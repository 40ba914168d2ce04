"""How much of the outputs' error each int8 layer causes.

To measure each layer alone takes a run for each. The estimate takes about five runs, however many there are:

1. Forwards, every node runs on clean tensors and on those that carry the error of all int8 layers. Where
   errors meet, it runs once more for each, to see how much each one moves its result.
2. A backward sweep attributes the outputs' squared error to each node's causes, in those proportions.

It takes independent errors to add up as squares, and all that a tensor carries to travel on alike.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from compiler_core.context import Context
from compiler_core.execute.distances import unmasked_distance
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, Node, Ref, TensorDesc
from compiler_core.metadef import Value

from .scheme import Scheme

HUGE = 1e6  # stands for an infinite distance, which could not be shared out


@dataclass(frozen=True)
class SensitivityEstimate:
    own: float  # the relative error of the layer's own result
    harm: float  # what that becomes at the outputs


def output_error(actual: Sequence[Value], expected: Sequence[Value]) -> float:
    """The relative distance of the worst output, as triage measures it."""
    return max(map(_apart, actual, expected), default=0.0)


def _apart(actual: Value, expected: Value) -> float:
    distance = 0.0 if actual is expected else unmasked_distance(actual, expected)
    return distance if distance < HUGE else HUGE


def estimate(scheme: Scheme, inputs: Sequence[Value], context: Context) -> dict[int, SensitivityEstimate]:
    graph = scheme.graph
    pairs = {Ref(id): (value, value) for id, value in zip(graph.inputs, inputs, strict=True)}
    last_user = {ref: node.id for node in graph for ref in node.inputs} | dict.fromkeys(graph.results)
    causes: dict[int, dict[int, float]] = {}
    for node in graph.operators:
        given = [_read(ref, pairs, scheme) for ref in node.inputs]
        results, causes[node.id] = _follow(node, given, scheme, context)
        pairs |= {Ref(node.id, index): pair for index, pair in enumerate(results)}
        for ref in node.inputs:
            if ref and last_user[ref] == node.id:
                pairs.pop(ref, None)
    squares: dict[int, float] = defaultdict(float)
    for ref in graph.results:
        clean, noisy = _read(ref, pairs, scheme)
        squares[ref.node] += _apart(noisy, clean) ** 2
    found = {}
    for id, parts in reversed(causes.items()):
        each = squares[id] / (sum(parts.values()) or 1)
        for cause, part in parts.items():
            squares[cause] += each * part * (cause != id)
        if id in scheme.layers:
            found[id] = SensitivityEstimate(math.sqrt(parts[id]), math.sqrt(each * parts[id]))
    return found


def _read(ref: Ref | None, pairs: dict[Ref, tuple[Value, Value]], scheme: Scheme) -> tuple[Value, Value]:
    if ref and scheme.graph[ref.node].op != CONSTANT:
        return pairs[ref]
    value = ref and scheme.graph[ref.node].weight.load()
    return value, value


def _follow(
    node: Node, given: list[tuple[Value, Value]], scheme: Scheme, context: Context
) -> tuple[list[tuple[Value, Value]], dict[int, float]]:
    """The node's results, clean and noisy, and the squared error that each producer, or it itself, causes."""
    descs, layer = scheme.graph.input_descs(node), scheme.layers.get(node.id)

    def run(inputs: list[Value]) -> list[Value]:  # a new interpreter draws the same random numbers
        interpreter = Interpreter(context.registry, context.options.seed, context.cancel)
        return interpreter.compute_node(node, _padded(descs, inputs), inputs)

    def with_noise_of(id: int) -> list[Value]:
        return [pair[bool(ref and ref.node == id)] for ref, pair in zip(node.inputs, given, strict=True)]

    cleans, noisies = [pair[0] for pair in given], [pair[1] for pair in given]
    sources = {ref.node for ref, (a, b) in zip(node.inputs, given, strict=True) if ref and a is not b}
    clean = run(cleans)
    if layer is None and len(sources) <= 1:
        return list(zip(clean, run(noisies) if sources else clean, strict=True)), dict.fromkeys(sources, 1.0)
    parts = {id: output_error(run(with_noise_of(id)), clean) ** 2 for id in sorted(sources)}
    if layer:
        parts[node.id] = output_error(run(scheme.rounded(layer, cleans)), clean) ** 2
    noisy = run(scheme.rounded(layer, noisies) if layer else noisies)
    return list(zip(clean, noisy, strict=True)), parts


def _padded(descs: Sequence[TensorDesc | None], inputs: list[Value]) -> list[TensorDesc | None]:
    """A corrected bias may stand where the node had none."""
    pairs = zip_longest(descs, inputs)
    return [TensorDesc.of(x) if desc is None and isinstance(x, np.ndarray) else desc for desc, x in pairs]


def run_with_one(scheme: Scheme, id: int, inputs: Sequence[Value], context: Context) -> list[Value]:
    """The outputs if only this layer's inputs are rounded: what the estimate stands in for."""

    class Rounding(Interpreter):
        def run_node(
            self, node: Node, descs: Sequence[TensorDesc | None], inputs: list[Value]
        ) -> list[Value]:
            if node.id == id:
                inputs = scheme.rounded(scheme.layers[id], inputs)
                descs = _padded(descs, inputs)
            return super().run_node(node, descs, inputs)

    return Rounding(context.registry, context.options.seed, context.cancel).run(scheme.graph, inputs)
