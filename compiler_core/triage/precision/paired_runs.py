"""Runs a step's graph beside the source's, so that each tensor meets the source's value of it.

    source's inputs ─► source's node ─► expected
    source's inputs ─► step's node   ─► alone       alone against expected:  the node's own error
    step's inputs   ─► step's node   ─► actual      actual against alone:    the error that it inherits

The source runs only as far as it is asked to, and all three forget a tensor after its last use.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import is_

import numpy as np

from compiler_core.execute.buffers import Buffers
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, INPUT, Array, Graph, Node, Ref, TensorDesc
from compiler_core.ir.graph import topological_order
from compiler_core.ir.handles import is_handle
from compiler_core.metadef import Registry, Value
from compiler_core.options import TOLERANCE
from compiler_core.support.errors import CancelToken
from compiler_core.trace import Step

from ..regions.values import TriageContext
from ..repair.survey import survey


@dataclass(frozen=True)
class Baseline:
    """The source, and the inputs on which steps are compared with it."""

    source: Graph
    registry: Registry
    inputs: Mapping[str, Value]
    seed: int = 0
    is_external: bool = False  # the steps are another compiler's
    # For a nested graph that is run on its own:
    buffers: Buffers = field(default_factory=dict)  # what they hold when it is entered
    source_only: Mapping[str, Value] = field(default_factory=dict)  # inputs that the step does not share

    def interpreter(self, cancel: CancelToken) -> Interpreter:
        return Interpreter(self.registry, self.seed, cancel, buffers=dict(self.buffers))


@dataclass(frozen=True)
class ObservedTensor:
    """One tensor, unpacked."""

    output: int
    actual: Array
    alone: Array
    expected: Array | None  # None if the source has no such tensor


@dataclass(frozen=True)
class NodeRun:
    node: Node
    arguments: list[Value]  # as they are stored
    tensors: list[ObservedTensor]


def with_kernels_opened(graph: Graph) -> tuple[Graph, dict[int, int]]:
    """The graph with each fused kernel's nodes in its place, and for each of those, its kernel's id."""
    nodes: dict[int, Node] = {}
    moved: dict[Ref | None, Ref | None] = {}
    kernels: dict[int, int] = {}
    for node in graph:
        members = [node]
        if node.op == "FusedKernel":
            body: Graph = node.attrs["body"]
            moved |= {Ref(id): moved.get(ref, ref) for id, ref in zip(body.inputs, node.inputs, strict=True)}
            moved |= {Ref(node.id, index): ref for index, ref in enumerate(body.results)}
            members = body.operators
            kernels |= dict.fromkeys((each.id for each in members), node.id)
        for each in members:
            after = tuple(id for id in each.after if id in nodes)
            nodes[each.id] = replace(
                each, inputs=tuple(moved.get(ref, ref) for ref in each.inputs), after=after
            )
    return replace(graph, nodes=nodes), kernels


def pair_tensors(baseline: Baseline, graph: Graph, cancel: CancelToken) -> dict[Ref, Ref]:
    """For each tensor that the source has too, the source's. A conversion keeps its input's value."""
    source = baseline.source
    found = _by_value(baseline, graph, cancel) if baseline.is_external else _by_record(graph, source)
    pairs: dict[Ref, Ref] = {}
    for node in graph:
        first = next(iter(node.inputs), None)
        if node.note and node.op in ("Cast", "TransData") and first in pairs:
            pairs[Ref(node.id)] = pairs[first]
        else:
            pairs |= {
                ref: found[ref] for i in range(len(node.tensor_names)) if (ref := Ref(node.id, i)) in found
            }
    results = dict(zip((node.attrs["name"] for node in source.output_nodes), source.results, strict=True))
    ends = zip(graph.output_nodes, graph.results, strict=True)
    return pairs | {ref: results[node.attrs["name"]] for node, ref in ends if node.attrs["name"] in results}


def _by_record(graph: Graph, source: Graph) -> dict[Ref, Ref]:
    """The result of one of our rewrites keeps the name, or else the id, of what it replaces."""
    named = {name: Ref(n.id, i) for n in source for i, name in enumerate(n.tensor_names) if name}
    pairs = {}
    for node in (
        each for each in graph if each.op != CONSTANT and not (each.note and each.op in ("Cast", "TransData"))
    ):
        old = source.nodes.get(node.id)
        for index, name in enumerate(node.tensor_names):
            if name in named:
                pairs[Ref(node.id, index)] = named[name]
            elif name and old and old.op == node.op and index < len(old.tensor_names):
                pairs[Ref(node.id, index)] = Ref(node.id, index)
    return pairs


def _by_value(baseline: Baseline, graph: Graph, cancel: CancelToken) -> dict[Ref, Ref]:
    """As triage aligns them. Another compiler gives a name to another value without a word."""
    source, context = baseline.source, TriageContext(baseline.registry, baseline.seed, cancel, TOLERANCE)
    inputs = [{**baseline.inputs, **baseline.source_only}[node.attrs["name"]] for node in source.input_nodes]
    found = survey(source, Step("", "", graph, file_names={}), inputs, context).equal
    return {now: was for now, was in reversed(found) if was.node in source.nodes}


def needed_for(graph: Graph, ids: Iterable[int]) -> list[Node]:
    """These nodes and all before them, in the graph's order."""
    needed = set(topological_order(ids, lambda id: graph[id].predecessors))
    return [node for node in graph if node.id in needed]


class LazyRun:
    """The values of one graph, computed when they are asked for, and kept until their last use."""

    def __init__(self, baseline: Baseline, graph: Graph, wanted: Sequence[Ref], cancel: CancelToken) -> None:
        """`wanted` lists each tensor as often as it will be taken."""
        self._graph, self._interpreter = graph, baseline.interpreter(cancel)
        self._inputs = (
            {**baseline.inputs, **baseline.source_only} if graph is baseline.source else baseline.inputs
        )
        nodes = needed_for(graph, (ref.node for ref in wanted))
        self._uses = Counter(ref.node for ref in (*wanted, *(r for n in nodes for r in n.inputs if r)))
        self._values: dict[int, list[Value]] = {}

    def take(self, ref: Ref) -> Value:
        def missing(id: int) -> list[int]:
            return [other for other in self._graph[id].predecessors if other not in self._values]

        for id in topological_order([] if ref.node in self._values else [ref.node], missing):
            if (node := self._graph[id]).is_operator:
                arguments = [each and self._use(each) for each in node.inputs]
                self._values[id] = self._interpreter.run_node(node, self._graph.input_descs(node), arguments)
        return self._use(ref)

    def _use(self, ref: Ref) -> Value:
        node = self._graph[ref.node]
        if not node.is_operator:
            return _given(node, self._inputs)
        value = self._values[ref.node][ref.output]
        self._uses[ref.node] -= 1
        if not self._uses[ref.node]:
            self._values[ref.node] = []
        return value


def outputs_of(baseline: Baseline, graph: Graph, cancel: CancelToken) -> dict[str, Value]:
    run = LazyRun(baseline, graph, graph.results, cancel)
    return {n.attrs["name"]: run.take(ref) for n, ref in zip(graph.output_nodes, graph.results, strict=True)}


def run_beside_source(
    baseline: Baseline, graph: Graph, nodes: Sequence[Node], cancel: CancelToken, as_one: Sequence[int] = ()
) -> Iterator[NodeRun]:
    """Runs `nodes`, as `needed_for` gives them. The errors of those in `as_one` count as their users' own."""
    ids = {node.id for node in nodes if node.is_operator}.difference(as_one)
    pairs = {
        ours: theirs for ours, theirs in pair_tensors(baseline, graph, cancel).items() if ours.node in ids
    }
    source = LazyRun(baseline, baseline.source, list(pairs.values()), cancel)
    together, apart = (
        baseline.interpreter(cancel),
        baseline.interpreter(cancel),
    )  # with their own draws and buffers
    uses = Counter(ref.node for node in nodes if node.is_operator for ref in node.inputs if ref)
    live: dict[int, list[tuple[Value, Value]]] = {}  # each tensor as it is, and as the source would give it

    def use(ref: Ref) -> tuple[Value, Value]:
        if not graph[ref.node].is_operator:
            value = _given(graph[ref.node], baseline.inputs)
            return value, value
        uses[ref.node] -= 1
        return (live[ref.node] if uses[ref.node] else live.pop(ref.node))[ref.output]

    for node in filter(lambda node: node.is_operator, nodes):
        both = [use(ref) if ref else (None, None) for ref in node.inputs]
        real, ideal = [each[0] for each in both], [each[1] for each in both]
        descs = graph.input_descs(node)
        actual = together.run_node(node, descs, real)
        is_same = all(map(is_, real, ideal)) and not any(map(is_handle, descs))
        alone = actual if is_same else apart.run_node(node, descs, ideal)
        tensors, kept = [], []
        for index, (desc, ours, own) in enumerate(zip(node.outputs or (), actual, alone, strict=True)):
            ref = Ref(node.id, index)
            theirs = source.take(pairs[ref]) if ref in pairs else None
            if desc and not desc.container:
                plain = desc.unpack(ours)
                expected = _unpacked(theirs, baseline.source, pairs.get(ref), plain.shape)
                tensors.append(
                    ObservedTensor(index, plain, plain if own is ours else desc.unpack(own), expected)
                )
                own = own if expected is None else _stored(expected, desc, ours)
            kept.append((ours, own))
        if uses[node.id]:
            live[node.id] = kept
        yield NodeRun(node, real, tensors)


def _given(node: Node, inputs: Mapping[str, Value]) -> Value:
    """Weights stay out of the cache: with two graphs' worth of them, it would hold a gigabyte."""
    assert node.op in (CONSTANT, INPUT)
    return node.weight.load(keep=False) if node.op == CONSTANT else inputs[node.attrs["name"]]


def _unpacked(value: Value, source: Graph, ref: Ref | None, shape: tuple[int, ...]) -> Array | None:
    """A tensor of another shape is another tensor, whatever its name."""
    if ref is None or not isinstance(value, np.ndarray):
        return None
    array = source.desc(ref).unpack(value)
    return array if array.shape == shape else None


def _stored(expected: Array, desc: TensorDesc, actual: Array) -> Array:
    """The source's value as this step would store it: the very array that it has, if they are equal."""
    with np.errstate(all="ignore"):
        stored = desc.pack(expected.astype(desc.dtype.numpy, copy=False))
    is_narrow = stored.dtype.itemsize == 2  # those seldom are, and are slow to compare
    return actual if not is_narrow and np.array_equal(stored, actual) else stored
