"""Runs a graph beside the one before it, and finds the tensors that they have in common.

Names prove nothing, as optimisers reuse them for other values. A tensor that agrees with one of the earlier
graph's is aligned with it, and takes its value. So rounding cannot build up, and only faults reach an output.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress

import numpy as np

from compiler_core.execute.metrics import distance
from compiler_core.ir import CONSTANT, Array, Graph, Node, Ref
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError

from .runner import FLOAT32_STEP, Runner, TensorStore, apart, coarsest_step, is_float, jitter, read

AGREES = 1e-5  # an error below this is rounding
ALIKE = 1e-4  # tensors whose samples add up to within this share are worth comparing
NEVER_ROUNDING = 0.1
NOISE_MARGIN = 4  # an error within so many times that of a jittered run is rounding too
LARGEST_JITTERED = 48  # nodes in a region
SAMPLE = 512  # elements


def typical_error(actual: Array, expected: Array) -> float:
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


def _is_telling(value: Value) -> bool:
    """Floats and quantised values. Sizes and masks are too often equal by chance."""
    return is_float(value) or (isinstance(value, np.ndarray) and value.dtype in (np.int8, np.uint8))


def _sample(array: Array) -> Array:
    """The finite sizes of some elements, from all over the array."""
    sizes = np.abs(array.flat[:: array.size // SAMPLE | 1].astype(np.float64))
    return sizes[np.isfinite(sizes)]


class EarlierTensors:
    """The earlier graph's tensors, which can also be looked up by value."""

    def __init__(self, graph: Graph, runner: Runner) -> None:
        self.graph, self.runner, self.store = graph, runner, TensorStore()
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
        if not _is_telling(value):
            return []
        entries, size = self._by_shape.get(value.shape, []), float(_sample(value).sum())
        start = bisect.bisect_left(entries, size * (1 - ALIKE), key=lambda entry: entry[0])
        return [ref for other, ref in entries[start : start + 8] if other <= size * (1 + ALIKE)]

    def equals(self, value: Value) -> list[Ref]:
        return [
            ref for ref in self.lookalikes(value) if apart(value, self.value(ref), typical_error) <= AGREES
        ]

    def noise(self, ref: Ref, nodes: list[Node], size: float) -> float:
        """How far a tensor moves when the nodes before it round differently."""
        inside = {node.id for node in nodes}
        starts = [each for node in nodes for each in node.inputs if each and each.node not in inside]
        values = {each: self.value(each) for each in starts if self.has(each)}
        self.runner.run_nodes(self.graph, nodes, values, jitter(size))
        found = apart(values[ref], self.value(ref), typical_error) if ref in values else 0.0
        return found if math.isfinite(found) else 0.0

    def _keep(self, node: Node, outputs: list[Value]) -> list[Value]:
        for index, value in enumerate(outputs):
            self.store.put(Ref(node.id, index), value)
            if _is_telling(value):
                self._by_shape[value.shape].append((float(_sample(value).sum()), Ref(node.id, index)))
        return outputs


class Alignment:
    """One run of the later graph. Each tensor in `repairs` is given the value of an earlier one."""

    def __init__(self, earlier: EarlierTensors, after: Graph, repairs: Mapping[Ref, Ref]) -> None:
        self.earlier, self.before, self.after = earlier, earlier.graph, after
        self.aligned = {ref: ref for ref in earlier.runner.given(after) if ref.node in self.before.nodes}
        self.agreed: set[Ref] = set()  # the earlier graph's tensors that the later one has too
        self.suspects: list[tuple[Ref, Ref]] = []  # (now, was): they should agree, and do not
        self.layouts: dict[Ref, object] = {}  # of the tensors that were computed
        self.most_rounded: tuple[float, Ref, Ref] | None = None
        self._repairs, self._hints = repairs, _hints(self.before, after)
        self._values: dict[Ref, Value] = {}  # of the tensors that are not aligned
        self._ranks = [{id: rank for rank, id in enumerate(each.nodes)} for each in (self.before, after)]
        self._run()

    def has(self, ref: Ref) -> bool:
        return ref in self.aligned or ref in self._values or self.after[ref.node].op == CONSTANT

    def value(self, ref: Ref) -> Value:
        """Of an aligned tensor, or of an output."""
        if ref not in self.aligned:
            return read(self.after, self._values, ref)
        value, desc = self.earlier.value(self.aligned[ref]), (self.after[ref.node].outputs or ())[ref.output]
        return value.astype(desc.dtype.numpy, copy=False) if desc and is_float(value) else value

    def between(self, now: Ref, was: Ref, limit: float = math.inf) -> tuple[list[Node], list[Node]]:
        """The nodes of either graph that lie between the aligned tensors and these two."""
        old = sorted(walk_back(self.before, [was], self.agreed, limit), key=self._ranks[0].__getitem__)
        new = sorted(walk_back(self.after, [now], self.aligned, limit), key=self._ranks[1].__getitem__)
        return [self.before[id] for id in old if self.before[id].is_operator], [self.after[id] for id in new]

    def _run(self) -> None:
        graph, interpreter = self.after, self.earlier.runner.interpreter()
        last_reader = {ref: x.id for x in (*graph.operators, *graph.output_nodes) for ref in x.inputs}
        for node in graph:
            refs = [Ref(node.id, index) for index in range(len(node.tensor_names))]
            if node.op == CONSTANT and self._is_folded(refs[0]):
                self._settle(refs[0], node.weight.load())
            elif node.is_operator and self._is_repeat(node) and all(map(self.earlier.has, refs)):
                self.aligned |= dict(zip(refs, refs, strict=True))
                self.agreed.update(refs)
            elif node.is_operator and all(self.has(ref) for ref in node.inputs if ref):
                arguments = [self.value(ref) if ref else None for ref in node.inputs]
                with suppress(PasslensError):  # what comes after it stays unknown
                    outputs = interpreter.compute_node(node, graph.input_descs(node), arguments)
                    for ref, value in zip(refs, outputs, strict=False):
                        self._settle(ref, value)
            for each in node.inputs if node.is_operator else ():
                if each and last_reader[each] == node.id:
                    self._values.pop(each, None)

    def _settle(self, ref: Ref, value: Value) -> None:
        self.layouts[ref] = layout(value)
        counterpart = self._repairs.get(ref) or self._find_counterpart(ref, value)
        if counterpart:
            self.aligned[ref] = counterpart
        else:
            self._values[ref] = value

    def _is_folded(self, ref: Ref) -> bool:
        return any(self.before[was.node].is_operator for was in self._hints.get(ref, ()))

    def _is_repeat(self, node: Node) -> bool:
        """Whether the earlier graph has done the same to the same tensors, so that it need not be run."""
        was = self.before.nodes.get(node.id)
        if was is None or any(
            getattr(was, x) != getattr(node, x) for x in ("op", "opset", "attrs", "outputs")
        ):
            return False
        constants = {ref: ref for ref in node.inputs if ref and self.after[ref.node].op == CONSTANT}
        return was.inputs == tuple(ref and self.aligned.get(ref, constants.get(ref)) for ref in node.inputs)

    def _find_counterpart(self, now: Ref, value: Value) -> Ref | None:
        hinted = [was for was in self._hints.get(now, ()) if self.earlier.has(was)]
        errors = {was: apart(value, self.earlier.value(was), typical_error) for was in hinted}
        if min(errors.values(), default=math.inf) > AGREES:
            errors |= {
                was: apart(value, self.earlier.value(was), typical_error)
                for was in self.earlier.lookalikes(value)
            }
        equals = [was for was, size in errors.items() if size <= AGREES]
        near = [was for was, size in errors.items() if size < NEVER_ROUNDING]
        equals = equals or [was for was in near if self.is_rounding(now, was, errors[was], LARGEST_JITTERED)]
        if not set(equals) & set(hinted):  # to equal some other tensor may be mere chance
            self.suspects += [(now, was) for was in hinted]
        if not equals:
            return None
        if errors[equals[0]] > (self.most_rounded or [0.0])[0]:
            self.most_rounded = errors[equals[0]], now, equals[0]
        self.agreed.update(equals)
        return equals[0]

    def is_rounding(self, now: Ref, was: Ref, size: float, limit: float = math.inf) -> bool:
        """Whether rounding explains an error of this size. It is not tried with more than `limit` nodes."""
        old, new = self.between(now, was, limit)
        if max(len(old), len(new)) >= limit:
            return False
        step = coarsest_step([*old, *new, *(self.after[id] for node in new for id in node.predecessors)])
        step = max(step, 16 * FLOAT32_STEP)  # a long sum rounds many times
        return size <= NOISE_MARGIN * max(step, self.earlier.noise(was, old, step))


def layout(value: Value) -> object:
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


def walk_back(
    graph: Graph, starts: Iterable[Ref], stops: Container[Ref], limit: float = math.inf
) -> set[int]:
    waiting, seen = [ref.node for ref in starts], set[int]()
    while waiting and len(seen) < limit:
        id = waiting.pop()
        if id not in seen:
            seen.add(id)
            waiting += [ref.node for ref in graph[id].inputs if ref and ref not in stops]
    return seen
