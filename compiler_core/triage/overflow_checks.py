"""Checks the step that lowers precision, node by node.

Each lowered node reads the full-precision graph's own tensors, rounded, so it inherits no error. Only a
tensor that has left its dtype's range is handed on as it is, to see what becomes of it:

    mask ─► −inf ─► Add ─► Softmax     the right value again: harmless
    x² ───► inf ──► Sqrt ─► Div        finite and wrong: x² is the culprit, though no output holds an inf
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..execute.distances import distance, epsilon, float_info, floats, max_relative_error
from ..execute.step_interpreters import MismatchError, loaded, restored
from ..ir import CONSTANT, Array, DType, Graph, Node, Ref, TensorDesc
from ..ir.calls import under_prefix
from ..ir.dtypes import HALVES
from ..metadef import Value
from ..support.errors import PasslensError
from .comparator import SLACK, TriageContext, describe
from .entries import Entry, Recording
from .findings import WRONG_INFERER, Origin, StepChange, TriageFindings, last_to_change
from .report import Kind
from .sweep import never_runs

FEW_BITS = 4  # an error of this many last bits is what any node makes


@dataclass(frozen=True)
class RangeViolation:
    """Where a tensor left the range of its dtype."""

    kind: Kind
    node: Node
    reader: Node
    tensor: str
    what: str


@dataclass(frozen=True)
class Pair:
    """One tensor in both graphs."""

    full: Value
    low: Value
    violation: RangeViolation | None = None


class OverflowCheck:
    def __init__(
        self, context: TriageContext, findings: TriageFindings, origin: Origin, changes: Sequence[StepChange]
    ) -> None:
        self.context, self.findings, self._step = context, findings, origin
        self.violations: dict[str, RangeViolation] = {}
        self._origins = last_to_change(changes[::-1])  # the first
        self._holders = {way_in for change in changes for way_in in change.rewrite.path}
        self._half = DType.FLOAT16
        self._recording: Recording | None = None

    def run(
        self,
        old: Graph,
        new: Graph,
        inputs: Sequence[Value],
        progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self._enter(old, new, Entry(inputs, None, {}), progress)

    def _enter(self, old: Graph, new: Graph, entry: Entry, progress: Callable[[float], None]) -> None:
        outer = self.context, self._recording
        try:
            with under_prefix(entry.prefix):
                self._recording = Recording(self.context, old, entry)
                self.context = self._recording.context
                self._run(old, new, entry.inputs, progress)
        finally:
            self.context, self._recording = outer

    def _run(
        self, old: Graph, new: Graph, inputs: Sequence[Value], progress: Callable[[float], None]
    ) -> None:
        pairs = {Ref(id): Pair(value, value) for id, value in zip(new.inputs, inputs, strict=True)}
        last_user = {ref: node.id for node in new for ref in node.inputs}
        kept, operators = set(new.results), new.operators
        for done, node in enumerate(operators):
            progress(done / len(operators))
            before = old.nodes.get(node.id)
            sources = zip(node.inputs, (before or node).inputs, strict=True)
            given = [_read(ref, old_ref, pairs, old, new) for ref, old_ref in sources]
            try:
                results = self._node(node, before, given, old, new)
            except MismatchError as error:
                self._blame(Kind.DESCRIPTOR_MISMATCH, str(error), [node], node.tensor_names[error.output])
            if self.findings.culprit:
                return
            pairs |= {Ref(node.id, index): pair for index, pair in enumerate(results)}
            for ref in node.inputs:
                if ref and last_user[ref] == node.id and ref not in kept:
                    pairs.pop(ref, None)
        for ref, output in zip(new.results, new.output_nodes, strict=True):
            if ref in pairs and (violation := pairs[ref].violation):
                self._blame_violation(violation, output.attrs["name"], pairs[ref])

    def _node(self, node: Node, before: Node | None, given: list[Pair], old: Graph, new: Graph) -> list[Pair]:
        descs, wide = new.input_descs(node), [each.full for each in given]
        fulls = self.context.interpreter().run_node(before, old.input_descs(before), wide) if before else wide
        if before and node.bodies:
            self._inside(node, before, wide, old)
        halves = [
            d.dtype for d in (*descs, *(node.outputs or ())) if d and d.lowered_from and d.dtype in HALVES
        ]
        reads_rounded = not node.bodies and any(each.low is not each.full for each in given)
        if not halves and not reads_rounded and not any(each.violation for each in given):
            return [Pair(full, full) for full in fulls]
        self._half = halves[0] if halves else self._half
        try:
            lows = self.context.interpreter().run_node(node, descs, [each.low for each in given])
        except PasslensError as error:
            violation = next((each.violation for each in given if each.violation), None)
            if isinstance(error, MismatchError):
                raise
            kind = violation.kind if violation else Kind.WRONG_REWRITE
            self._blame(
                kind, f"in {self._half}, {error}", [violation.node, node] if violation else [node], None
            )
            return []
        pairs = []
        for index, (full, low, desc) in enumerate(zip(fulls, lows, node.outputs or (), strict=True)):
            pair = Pair(full, low)
            if not self._is_near(low, full):
                case = _Case(node, before, index, given, old, new)
                pair = self._explained(case, pair)
            # A Cast back to float32 does not bring back what its input has lost.
            pairs.append(pair if pair.violation or before is None else Pair(full, _rounded(full, desc)))
        return pairs

    def _inside(self, node: Node, before: Node, arguments: list[Value], old: Graph) -> None:
        for name, body in before.bodies.items():
            if (node.id, name) in self._holders and self._recording:
                samples = self._recording.reaching(before, old.input_descs(before), arguments, body)
                if not samples:
                    self.findings.skip(self._step, never_runs(name), [node])
                for entry in samples:
                    self._enter(body, node.attrs[name], entry, lambda share: None)

    def _is_near(self, low: Value, full: Value) -> bool:
        bits = FEW_BITS * epsilon(self._half)
        low = floats(low) if isinstance(low, np.ndarray) else low  # once, as it is slow
        return max_relative_error(low, full) <= FEW_BITS * bits and distance(low, full) <= bits / 2

    @property
    def _limit(self) -> float:
        return max(self.context.tolerance, FEW_BITS * epsilon(self._half))

    def _explained(self, case: "_Case", pair: Pair) -> Pair:
        """Why a result is off by more than a few bits. If a tensor left its range, the pair says which."""
        if not isinstance(pair.low, np.ndarray) or pair.low.shape != pair.full.shape:
            return replace(
                pair, violation=next((each.violation for each in case.given if each.violation), None)
            )
        violation = case.inherited() or self._new_violation(case, pair)
        if violation is None:
            return pair
        self.violations.setdefault(violation.tensor, violation)
        low, full = floats(pair.low), floats(pair.full)
        fits = np.abs(full) <= _largest(self._half)
        is_infinite = np.any(np.isfinite(full) & ~np.isfinite(low))
        was_infinite = any(_has_new_infinity(each) for each in case.given)
        if is_infinite or np.any(~fits & (np.abs(low) <= _largest(self._half))):
            return replace(pair, violation=violation)
        if distance(low[fits], full[fits]) <= self._limit:
            return pair
        if was_infinite or violation.kind is Kind.OVERFLOW:
            self._blame_violation(violation, case.tensor, pair)
        return replace(pair, violation=violation)

    def _new_violation(self, case: "_Case", pair: Pair) -> RangeViolation | None:
        node, given, half = case.node, case.given, self._half
        in_full_precision = case.in_full(self.context, [_rounded_like(each) for each in given])
        stored = _rounded(in_full_precision, node.desc(case.output))
        if max_relative_error(pair.low, stored) > SLACK * epsilon(half) or distance(
            pair.low, stored
        ) > 2 * epsilon(half):
            message = f"in {half}, {case.tensor} {describe(pair.low, stored)}, which no rounding explains"
            self._blame(Kind.WRONG_REWRITE, message, [node], case.tensor)
            return None
        for index, each in enumerate(given):
            if _has_new_infinity(each):
                return case.violation_of_input(index, Kind.OVERFLOW, _too_large(each.full, half))
        if pair.low.dtype == half.numpy and _has_new_infinity(Pair(in_full_precision, stored)):
            return RangeViolation(Kind.OVERFLOW, node, node, case.tensor, _too_large(in_full_precision, half))
        if distance(pair.low, pair.full) <= self._limit:
            return None
        if pair.low.dtype == half.numpy and distance(stored, in_full_precision) > self._limit:
            return RangeViolation(
                Kind.UNDERFLOW, node, node, case.tensor, _too_small(in_full_precision, half)
            )
        return self._flushed_input(case, pair)

    def _flushed_input(self, case: "_Case", pair: Pair) -> RangeViolation | None:
        """An input whose tiny elements matter, as the result is right once they are put back."""
        for index, each in enumerate(case.given):
            if isinstance(each.low, np.ndarray) and each.low is not each.full:
                inputs = [_rounded_like(other) for other in case.given]
                inputs[index] = np.where(_is_tiny(each.full, self._half), each.full, inputs[index])
                if distance(case.in_full(self.context, inputs), pair.full) <= self._limit:
                    return case.violation_of_input(index, Kind.UNDERFLOW, _too_small(each.full, self._half))
        return None

    def _blame_violation(self, violation: RangeViolation, victim: str, pair: Pair) -> None:
        harm = f"; as a result {victim} {describe(pair.low, pair.full)}" if victim != violation.tensor else ""
        nodes = (
            [violation.reader] if violation.reader is violation.node else [violation.reader, violation.node]
        )
        self._blame(violation.kind, f"{violation.tensor} {violation.what}{harm}", nodes, violation.tensor)

    def _blame(self, kind: Kind, message: str, nodes: list[Node], tensor: str | None) -> None:
        shown = next(node for node in reversed(nodes) if node.is_operator)
        origin = self._origins.get(shown.id, self._step)
        advice = WRONG_INFERER if kind is Kind.DESCRIPTOR_MISMATCH else ""
        self.findings.blame(origin, kind, message, nodes, tensor, shown, advice)


@dataclass(frozen=True)
class _Case:
    """One result of one node."""

    node: Node
    before: Node | None  # None for a Cast that the step put in
    output: int
    given: list[Pair]
    old: Graph
    new: Graph

    @property
    def tensor(self) -> str:
        return _source_tensor(self.new, self.old, Ref(self.node.id, self.output))

    def inherited(self) -> RangeViolation | None:
        violations = [each.violation for each in self.given if each.violation]
        return min(violations, key=lambda violation: violation.kind is not Kind.OVERFLOW, default=None)

    def in_full(self, context: TriageContext, inputs: list[Value]) -> Value:
        if self.before is None:
            return inputs[0]
        return context.interpreter().run_node(self.before, self.old.input_descs(self.before), inputs)[
            self.output
        ]

    def violation_of_input(self, index: int, kind: Kind, what: str) -> RangeViolation:
        ref = (self.before or self.node).inputs[index]
        assert ref is not None
        producer = self.new.nodes.get(ref.node) or self.old[ref.node]
        return RangeViolation(kind, producer, self.node, producer.tensor_names[ref.output], what)


def _read(ref: Ref | None, old_ref: Ref | None, pairs: Mapping[Ref, Pair], old: Graph, new: Graph) -> Pair:
    if ref is None or old_ref is None:
        return Pair(None, None)
    if new[ref.node].op != CONSTANT:
        return pairs[ref]
    full, low = old[old_ref.node].weight, new[ref.node].weight
    value = loaded(full)
    return Pair(value, value if low is full else loaded(low))


def _source_tensor(new: Graph, old: Graph, ref: Ref) -> str:
    """A Cast that the step put in is called after what it converts."""
    source = ref if ref.node in old.nodes else new[ref.node].inputs[0] or ref
    return new[source.node].tensor_names[source.output]


def _rounded(full: Value, desc: TensorDesc | None) -> Value:
    return restored(full, TensorDesc.of(full), desc) if isinstance(full, np.ndarray) else full


def _rounded_like(pair: Pair) -> Value:
    """The full value with the low one's rounding, in the full dtype."""
    if not isinstance(pair.low, np.ndarray) or pair.low.dtype == pair.full.dtype:
        return pair.low
    with np.errstate(all="ignore"):
        return pair.full.astype(pair.low.dtype).astype(pair.full.dtype)


def _has_new_infinity(pair: Pair) -> bool:
    if not isinstance(pair.low, np.ndarray) or not DType.from_numpy(pair.low.dtype).is_float:
        return False
    return bool(np.any(np.isfinite(floats(pair.full)) & ~np.isfinite(floats(pair.low))))


def _largest(dtype: DType) -> float:
    return float(float_info(dtype).max)


def _is_tiny(full: Array, dtype: DType) -> Array:
    return np.asarray((full != 0) & (np.abs(full) < float(float_info(dtype).smallest_normal)))


def _too_large(full: Array, dtype: DType) -> str:
    peak = np.abs(full[np.isfinite(full)]).max(initial=0)
    return f"reaches {peak:.3g}, but {dtype} ends at {_largest(dtype):.5g}"


def _too_small(full: Array, dtype: DType) -> str:
    tiny = np.abs(full[_is_tiny(full, dtype)])
    least = tiny.min(initial=1)
    return f"has {tiny.size:,} of {full.size:,} values too small for {dtype}, down to {least:.3g}"
