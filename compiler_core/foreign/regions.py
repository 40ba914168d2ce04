"""Finds the smallest region in which two graphs part ways.

Names prove nothing, as optimisers reuse them for other values. So the later graph is run beside the earlier
one, and each tensor that agrees with one of the earlier graph's takes that one's value: it becomes its twin.
Rounding then cannot build up, and only a real fault reaches the outputs. From an output that differs we work
back to the twins, and take the first tensor on the way whose repair also repairs the outputs.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..errors import PasslensError
from ..ir import CONSTANT, Array, Graph, Node, Ref
from ..metadef import Value
from ..triage.metrics import distance
from .running import FLOAT32_STEP, Runner, Store, apart, coarsest_step, is_float, jitter, read

AGREES = 1e-5  # a gap below this is rounding, without further ado
NEVER_ROUNDING = 0.1
NOISE_MARGIN = 4  # a gap within so many times that of a jittered run is rounding too
LARGEST_JITTERED = 48  # nodes in a region
MOST_REPAIRS = 8
SAMPLE = 512  # elements


@dataclass(frozen=True)
class Region:
    """Two sets of nodes that start from equal tensors, and should end in equal ones."""

    was: Ref
    now: Ref
    old_nodes: list[Node]
    new_nodes: list[Node]
    expected: Value
    actual: Value
    is_rounding: bool  # no fault reaches the outputs, and this is where the most was rounded away


def gap(actual: Array, expected: Array) -> float:
    """A typical element's relative error. A plain distance would see only a mask's -3e38, if it has one."""
    if actual.shape != expected.shape:
        return math.inf
    if actual.dtype.itemsize == 1 and actual.dtype == expected.dtype and actual.dtype.kind in "iu":
        steps = np.abs(actual.astype(np.int16) - expected)
        if steps.max(initial=0) == 1 and steps.mean() < 0.01:
            return AGREES  # a few quantised values have fallen on the other side of a half
    if not (is_float(actual) and is_float(expected)):
        return 0.0 if np.array_equal(actual, expected) else max(distance(actual, expected), NEVER_ROUNDING)
    sizes = _sample(expected)
    floor = np.quantile(sizes[sizes > 0], 0.1, method="lower") if sizes.any() else 1.0
    wide = np.result_type(np.float32, *(each.dtype for each in (actual, expected) if each.itemsize > 4))
    with np.errstate(all="ignore"):
        ours, theirs = actual.astype(wide, copy=False), expected.astype(wide, copy=False)
        errors = (ours - theirs) / (np.abs(theirs) + wide.type(floor))
        errors = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, errors).ravel()
        found = math.sqrt(float(errors @ errors) / max(errors.size, 1))
    return math.inf if math.isnan(found) else found


def _sample(array: Array) -> Array:
    """The finite sizes of some elements, from all over the array."""
    sizes = np.abs(array.flat[:: array.size // SAMPLE | 1].astype(np.float64))
    return sizes[np.isfinite(sizes)]


def find_region(before: Graph, after: Graph, runner: Runner, tolerance: float) -> Region | None:
    """The graphs' ids must be those of one trace. None if the two give the very same values."""
    earlier = _Earlier(before, runner)
    try:
        return _Search(earlier, after, tolerance).region()
    finally:
        earlier.store.close()


class _Earlier:
    """The earlier graph's tensors, which can also be looked up by value."""

    def __init__(self, graph: Graph, runner: Runner) -> None:
        self.graph, self.runner, self.store = graph, runner, Store()
        self._by_shape: dict[tuple[int, ...], list[tuple[float, Ref]]] = defaultdict(list)
        for ref, value in runner.given(graph).items():
            self.store.put(ref, value)
        runner.run(graph, self._keep)
        for entries in self._by_shape.values():
            entries.sort()

    def has(self, ref: Ref) -> bool:
        return ref in self.store or self.graph[ref.node].op == CONSTANT

    def value(self, ref: Ref) -> Value:
        return self.store[ref] if ref in self.store else self.graph[ref.node].weight.load()

    def lookalikes(self, value: Value) -> list[Ref]:
        if not is_float(value):
            return []
        entries, size = self._by_shape.get(value.shape, []), float(_sample(value).sum())
        start = bisect.bisect_left(entries, size * (1 - AGREES), key=lambda entry: entry[0])
        return [ref for other, ref in entries[start : start + 8] if other <= size * (1 + AGREES)]

    def noise(self, ref: Ref, nodes: list[Node], size: float) -> float:
        """How far a tensor moves when the nodes before it round differently."""
        inside = {node.id for node in nodes}
        starts = [each for node in nodes for each in node.inputs if each and each.node not in inside]
        values = {each: self.value(each) for each in starts if self.has(each)}
        self.runner.run_nodes(self.graph, nodes, values, jitter(size))
        found = apart(values[ref], self.value(ref), gap) if ref in values else 0.0
        return found if math.isfinite(found) else 0.0

    def _keep(self, node: Node, outputs: list[Value]) -> list[Value]:
        for index, value in enumerate(outputs):
            self.store.put(Ref(node.id, index), value)
            if is_float(value):
                self._by_shape[value.shape].append((float(_sample(value).sum()), Ref(node.id, index)))
        return outputs


@dataclass
class _Alignment:
    """The outcome of one run of the later graph."""

    twins: dict[Ref, Ref] = field(default_factory=dict)  # of the later graph's tensors
    agreed: set[Ref] = field(default_factory=set)  # the earlier graph's tensors that it also has
    suspects: list[tuple[Ref, Ref]] = field(default_factory=list)  # (now, was): they should agree but do not
    wrong_outputs: list[tuple[Ref, Ref]] = field(default_factory=list)
    most_rounded: tuple[float, Ref, Ref] | None = None


class _Search:
    def __init__(self, earlier: _Earlier, after: Graph, tolerance: float) -> None:
        self.earlier, self.before, self.after, self.tolerance = earlier, earlier.graph, after, tolerance
        self.hints = _hints(self.before, after)
        self._ranks = [{id: rank for rank, id in enumerate(each.nodes)} for each in (self.before, after)]

    def region(self) -> Region | None:
        found = self._align()
        if found.wrong_outputs:
            now, was = self._first_fault(found)
        elif found.most_rounded:
            _, now, was = found.most_rounded
        else:
            return None
        old, new = self._nodes(now, was, found)
        values = self.earlier.runner.given(self.after)
        for ref in (ref for node in new for ref in node.inputs if ref in found.twins):
            values[ref] = self._twin_value(ref, found)
        self.earlier.runner.run_nodes(self.after, [node for node in new if node.is_operator], values)
        actual = read(self.after, values, now)
        return Region(was, now, old, new, self.earlier.value(was), actual, not found.wrong_outputs)

    def _first_fault(self, found: _Alignment) -> tuple[Ref, Ref]:
        """A suspect may be harmless, as when a scale has moved past it. Repairing that repairs nothing."""
        behind = _walk_back(self.after, [now for now, _ in found.wrong_outputs], found.twins)
        suspects = [pair for pair in found.suspects if pair[0].node in behind]
        if not self._fits(*found.wrong_outputs[0]):  # no value of another shape can be put in
            return next((pair for pair in suspects if not self._fits(*pair)), found.wrong_outputs[0])
        helpful = []
        for now, was in [pair for pair in suspects if self._fits(*pair)][:MOST_REPAIRS]:
            repaired = self._align({now: was})
            if not repaired.wrong_outputs:
                return now, was
            if len(repaired.twins) > len(found.twins) + 1:  # there are more faults further on
                helpful.append((now, was))
        return next(iter(helpful), found.wrong_outputs[0])

    def _fits(self, now: Ref, was: Ref) -> bool:
        return self._layouts.get(now) == _layout(self.earlier.value(was))

    def _align(self, repairs: Mapping[Ref, Ref] | None = None) -> _Alignment:
        found, graph, runner = _Alignment(), self.after, self.earlier.runner
        interpreter = runner.interpreter()
        values: dict[Ref, Value] = {}  # of the tensors without a twin
        last_reader = {
            ref: node.id for node in (*graph.operators, *graph.output_nodes) for ref in node.inputs
        }
        if repairs is None:
            self._layouts: dict[Ref, object] = {}

        def value_of(ref: Ref) -> Value:
            return self._twin_value(ref, found) if ref in found.twins else read(graph, values, ref)

        def is_known(ref: Ref) -> bool:
            return ref in found.twins or ref in values or graph[ref.node].op == CONSTANT

        def settle(ref: Ref, value: Value) -> None:
            self._layouts.setdefault(ref, _layout(value))
            if repairs and ref in repairs:
                found.twins[ref] = repairs[ref]
            elif not self._find_twin(ref, value, found):
                values[ref] = value

        found.twins |= {ref: ref for ref in runner.given(graph) if ref.node in self.before.nodes}
        for node in graph:
            refs = [Ref(node.id, index) for index in range(len(node.tensor_names))]
            if node.op == CONSTANT and self._is_folded(refs[0]):
                settle(refs[0], node.weight.load())
            elif node.is_operator and self._is_repeat(node, found) and all(map(self.earlier.has, refs)):
                found.twins |= dict(zip(refs, refs, strict=True))
                found.agreed.update(refs)
            elif node.is_operator and all(is_known(ref) for ref in node.inputs if ref):
                arguments = [value_of(ref) if ref else None for ref in node.inputs]
                try:
                    outputs = interpreter.compute_node(node, graph.input_descs(node), arguments)
                except PasslensError:
                    continue  # the outputs after it stay unknown
                for ref, value in zip(refs, outputs, strict=False):
                    settle(ref, value)
            for ref in node.inputs if node.is_operator else ():
                if ref and last_reader[ref] == node.id:
                    values.pop(ref, None)
        self._judge_outputs(found, is_known, value_of, is_repair=repairs is not None)
        return found

    def _judge_outputs(
        self,
        found: _Alignment,
        is_known: Callable[[Ref], bool],
        value_of: Callable[[Ref], Value],
        is_repair: bool,
    ) -> None:
        for id in filter(self.before.nodes.__contains__, self.after.outputs):
            (now,), (was,) = self.after[id].inputs, self.before[id].inputs
            if now is None or was is None or not self.earlier.has(was):
                continue
            if is_known(now):
                actual, expected = value_of(now), self.earlier.value(was)
                self._layouts.setdefault(now, _layout(actual))
                if _layout(actual) != _layout(expected) or apart(actual, expected) > self.tolerance:
                    found.wrong_outputs.append((now, was))
            elif is_repair and now in self._layouts:  # the repair has broken the way to it
                found.wrong_outputs.append((now, was))

    def _twin_value(self, ref: Ref, found: _Alignment) -> Value:
        value, desc = self.earlier.value(found.twins[ref]), (self.after[ref.node].outputs or ())[ref.output]
        return value.astype(desc.dtype.numpy, copy=False) if desc and is_float(value) else value

    def _is_folded(self, ref: Ref) -> bool:
        return any(self.before[was.node].is_operator for was in self.hints.get(ref, ()))

    def _is_repeat(self, node: Node, found: _Alignment) -> bool:
        """Whether the earlier graph has done the same to the same tensors, so that it need not be run."""
        was = self.before.nodes.get(node.id)
        if was is None or (was.op, was.attrs, was.outputs) != (node.op, node.attrs, node.outputs):
            return False
        constants = {ref: ref for ref in node.inputs if ref and self.after[ref.node].op == CONSTANT}
        return was.inputs == tuple(ref and found.twins.get(ref, constants.get(ref)) for ref in node.inputs)

    def _find_twin(self, now: Ref, value: Value, found: _Alignment) -> bool:
        hinted = [was for was in self.hints.get(now, ()) if self.earlier.has(was)]
        gaps = {was: apart(value, self.earlier.value(was), gap) for was in hinted}
        if min(gaps.values(), default=math.inf) > AGREES:
            gaps |= {
                was: apart(value, self.earlier.value(was), gap) for was in self.earlier.lookalikes(value)
            }
        equals = [was for was, size in gaps.items() if size <= AGREES]
        equals = equals or [was for was in hinted if self._is_rounding(now, was, gaps[was], found)]
        if not equals:
            found.suspects += [(now, was) for was in hinted]
            return False
        if gaps[equals[0]] > (found.most_rounded or [0.0])[0]:
            found.most_rounded = gaps[equals[0]], now, equals[0]
        found.twins[now] = equals[0]
        found.agreed.update(equals)
        return True

    def _is_rounding(self, now: Ref, was: Ref, size: float, found: _Alignment) -> bool:
        if size >= NEVER_ROUNDING:
            return False
        old, new = self._nodes(now, was, found, LARGEST_JITTERED)
        if max(len(old), len(new)) >= LARGEST_JITTERED:
            return False
        step = coarsest_step([*old, *new, *(self.after[id] for node in new for id in node.predecessors)])
        step = max(step, 16 * FLOAT32_STEP)  # a long sum rounds many times
        return size <= NOISE_MARGIN * max(step, self.earlier.noise(was, old, step))

    def _nodes(
        self, now: Ref, was: Ref, found: _Alignment, limit: float = math.inf
    ) -> tuple[list[Node], list[Node]]:
        """The nodes of either graph between the twins and these two tensors."""
        old = sorted(_walk_back(self.before, [was], found.agreed, limit), key=self._ranks[0].__getitem__)
        new = sorted(_walk_back(self.after, [now], found.twins, limit), key=self._ranks[1].__getitem__)
        return [self.before[id] for id in old if self.before[id].is_operator], [self.after[id] for id in new]


def _layout(value: Value) -> object:
    return (value.dtype, value.shape) if isinstance(value, np.ndarray | np.generic) else type(value)


def _hints(before: Graph, after: Graph) -> dict[Ref, list[Ref]]:
    """What each tensor is likely to equal: what its readers read before, or what its maker made."""
    hints: dict[Ref, dict[Ref, None]] = defaultdict(dict)
    pairs = [(before[node.id], node) for node in after if node.id in before.nodes]
    for was, node in pairs:
        if (was.op, len(was.inputs)) == (node.op, len(node.inputs)):
            for old, new in zip(was.inputs, node.inputs, strict=True):
                if old and new:
                    hints[new][old] = None
    for was, node in pairs:
        for ref in (Ref(node.id, index) for index in range(len(was.tensor_names))):
            hints[ref] = hints[ref] or {ref: None}
    return {ref: list(found) for ref, found in hints.items()}


def _walk_back(
    graph: Graph, starts: Iterable[Ref], stops: Container[Ref], limit: float = math.inf
) -> set[int]:
    waiting, seen = [ref.node for ref in starts], set[int]()
    while waiting and len(seen) < limit:
        id = waiting.pop()
        if id not in seen:
            seen.add(id)
            waiting += [ref.node for ref in graph[id].inputs if ref and ref not in stops]
    return seen
