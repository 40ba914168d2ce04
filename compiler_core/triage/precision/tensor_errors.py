"""The error of every tensor of a step, and the first overflow. Only figures are kept, never a tensor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from compiler_core.execute.distances import output_distance
from compiler_core.execute.metrics import (
    DISTANCE_BELOW,
    Metrics,
    compare,
    distance,
    limits,
    number_text,
    spread,
)
from compiler_core.ir import CONSTANT, DType, Graph, Node
from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress, no_progress

from .paired_runs import (
    Baseline,
    NodeRun,
    ObservedTensor,
    needed_for,
    outputs_of,
    run_beside_source,
    with_kernels_opened,
)


@dataclass(frozen=True, slots=True)
class TensorError:
    node: Node
    output: int
    metrics: Metrics  # against the source's value
    own: float  # the distance if the node is given the source's values

    @property
    def tensor(self) -> str:
        return self.node.tensor_names[self.output]

    @property
    def dtype(self) -> DType:
        return self.node.desc(self.output).dtype


@dataclass(frozen=True, slots=True)
class Overflow:
    node: Node
    title: str
    message: str


@dataclass(frozen=True)
class StepErrors:
    tensors: tuple[TensorError, ...]  # in the order in which they are computed
    overflow: Overflow | None  # the first
    distance: float  # of the output that is furthest off
    unpaired: int  # tensors that the source does not have
    kernels: Mapping[int, int]  # for a node inside a fused kernel, the kernel's id

    @cached_property
    def by_node(self) -> dict[int, TensorError]:
        """Each node's worst tensor. A fused kernel has its last."""
        found = {each.node.id: each for each in sorted(self.tensors, key=lambda each: each.metrics.distance)}
        return found | {self.kernels[e.node.id]: e for e in self.tensors if e.node.id in self.kernels}


def measure(
    baseline: Baseline, graph: Graph, cancel: CancelToken, progress: Progress = no_progress
) -> StepErrors:
    graph, kernels = with_kernels_opened(graph)
    nodes, results = needed_for(graph, graph.outputs), set(graph.results)
    count = sum(node.is_operator for node in nodes)
    tensors, overflow, unpaired = [], None, 0
    for done, run in enumerate(run_beside_source(baseline, graph, nodes, cancel)):
        progress(done / count, run.node.name)
        for seen in run.tensors:
            error = _error_of(run.node, seen)
            overflow = overflow or _overflow(baseline.source, graph, run, seen, error)
            tensors += [error] if error else []
            unpaired += error is None
    measured = {(each.node.id, each.output): each.metrics.distance for each in tensors}
    if results <= measured.keys():
        furthest = max((measured[ref] for ref in results), default=0.0)
    else:  # an output is a constant, a sequence, or of the wrong shape
        furthest = output_distance(
            outputs_of(baseline, graph, cancel), outputs_of(baseline, baseline.source, cancel)
        )
    return StepErrors(tuple(tensors), overflow, furthest, unpaired, kernels)


def _error_of(node: Node, seen: ObservedTensor) -> TensorError | None:
    if seen.expected is None:
        return None
    metrics = compare(seen.actual, seen.expected)
    own = metrics.distance if seen.alone is seen.actual else distance(seen.alone, seen.expected)
    return TensorError(node, seen.output, metrics, own)


def compute_alike(one: Graph, other: Graph) -> bool:
    """Whether they differ in nothing but where and when their nodes run."""

    def essence(node: Node) -> tuple[object, ...]:
        return node.name, node.op, node.opset, node.inputs, node.outputs, node.attrs

    return one is other or (
        one.nodes.keys() == other.nodes.keys() and all(essence(n) == essence(other[n.id]) for n in one)
    )


def _overflow(
    source: Graph, graph: Graph, run: NodeRun, seen: ObservedTensor, error: TensorError | None
) -> Overflow | None:
    """It looks at each tensor, as a later op may well make something finite of an infinity."""
    node, dtype = run.node, run.node.desc(seen.output).dtype
    if error is None:
        is_lowered = dtype is not node.desc(seen.output).origin.dtype
        if is_lowered and (count := spread(seen.actual).inf) and not any(_infinite_inputs(graph, run)):
            return Overflow(node, "First overflow", f"{count:,} of its values are too large for {dtype}.")
        return None
    metrics = error.metrics
    if error.own >= DISTANCE_BELOW:
        for weight in filter(lambda each: each.op == CONSTANT, _infinite_inputs(graph, run)):
            if message := _weight_overflow(source, weight):
                return Overflow(node, "First overflow", message)
    if metrics.actual.inf + metrics.actual.nan <= metrics.expected.inf + metrics.expected.nan:
        return None
    share = f"{metrics.mismatched:,} of {metrics.elements:,} values"
    if metrics.range_used > 1:
        peak, end = number_text(metrics.expected.peak), number_text(metrics.limit)
        sizes = f"The source reaches {peak}, and {dtype} ends at {end}"
        return Overflow(node, "First overflow", f"{sizes}: {share} are lost.")
    what = "NaN" if metrics.actual.nan > metrics.expected.nan else "inf"
    return Overflow(node, f"First {what}", f"{share} are not finite here, though the source's fit {dtype}.")


def _infinite_inputs(graph: Graph, run: NodeRun) -> Iterator[Node]:
    for ref, value in zip(run.node.inputs, run.arguments, strict=True):
        if ref and isinstance(value, np.ndarray) and graph.desc(ref).dtype.is_float and spread(value).inf:
            yield graph[ref.node]


def _weight_overflow(source: Graph, weight: Node) -> str:
    """Empty if the weight's infinity is not the work of lowering."""
    desc = weight.desc()
    if desc.dtype is desc.origin.dtype:
        return ""
    end = f"{desc.dtype} ends at {number_text(limits(desc.dtype.numpy)[0])}"
    old = source.nodes.get(weight.id) or source.find(weight.name.rpartition("/")[0])  # as a copy is named
    if old is None or old.op != CONSTANT:
        return f"Its weight {weight.name} is infinite; {end}."
    values = spread(old.weight.load(keep=False))
    extreme = max(values.low, values.high, key=abs)
    return "" if values.inf else f"Its weight {old.name} holds {number_text(extreme)}, and {end}."
