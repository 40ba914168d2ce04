"""Finds the first region whose recorded result is wrong, given its recorded inputs.

A region is what lies between recorded tensors. Each starts from the runtime's own values, so it inherits no
error, and a fault shows where it is made.
"""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

import numpy as np

from compiler_core.execute.distances import (
    MASKS_FROM,
    describe,
    distance,
    epsilon,
    floats,
    max_relative_error,
    unmasked_distance,
)
from compiler_core.execute.step_interpreters import with_digits_of
from compiler_core.ir import CONSTANT, Array, DType, Graph, Node, Ref, TensorDesc, Weight
from compiler_core.ir.dtypes import FLOATS, HALVES
from compiler_core.metadef import Trait, Value

from ..findings import Origin
from ..regions.comparator import SLACK, Fault
from ..regions.judge import Judge, guilty_among
from ..regions.lowering import FEW_BITS, Lowering
from ..regions.quantization import FEW_IN_HALF, quantizes
from ..regions.terms import Check, Claim, Term, TermOutput, term_for, upstream
from ..regions.values import Read, Values, run_region
from ..report import Kind

IN_FLOAT32 = 1e-4  # the distance that a kernel may be off by, as it approximates functions
IN_DOUBT = 1e-3  # if there are too few records to tell that it computes in float32
QUANTIZED = 1e-2  # a few values fall on the other side of a step
PERMITTED = 2  # times the error of the rounding that a node permits, as a kernel may do it another way
ONE_ELEMENT = 16  # how many times the distance a single element may be off
ENOUGH = 3  # regions, to tell a runtime's precision from its usual error
ADVICE = (
    "The graph is right, so report these nodes to the makers of the runtime; --reduce makes a small case."
)
INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv", "com.microsoft.QGemm")
SATURATES = (
    "On x86 without VNNI, ONNX Runtime adds products of uint8 and int8 in 16 bits, which saturates. "
    "There, quantise with reduce_range=True or with uint8 weights. Otherwise, report these nodes to the "
    "makers of the runtime."
)


class RecordedTerm(Term):
    """A constant that holds a record, in the place of the node that made it."""


@dataclass(frozen=True)
class Record:
    check: Check  # `old` is the region, and its claim's `new` the record
    distance: float
    largest: float
    stored_in: DType | None  # the narrowest float that holds its values, if they can tell
    computes: bool  # a region that only moves data is exact in any precision


class RecordedRun:
    def __init__(self, judge: Judge, graph: Graph, origin: Origin, inputs: Mapping[Ref, Value]) -> None:
        self.judge, self.graph, self.origin, self._inputs = judge, graph, origin, inputs
        self.records: list[Record] = []
        self._values = Values(judge.context.interpreter)

    def compare(self, recorded: Mapping[Ref, Callable[[], Value]]) -> None:
        """Each function loads a record."""
        tensors, unrecorded = dict[Ref, TermOutput](), set[Term]()
        for node in self.graph:
            term = term_for(node, self.graph.nodes, self.origin, tensors)
            tensors |= term.tensors
            if Ref(node.id) in self._inputs:
                self._values.give(term, [self._inputs[Ref(node.id)]])
            elif node.is_operator:
                unrecorded.add(term)
                refs = [ref for ref in term.tensors if ref in recorded]
                for ref in refs:
                    region = upstream([tensors[ref]], unrecorded)
                    tensors[ref] = self._compare(tensors[ref], region, recorded[ref])
                if refs:
                    self._values.forget(term)

    def _compare(self, tensor: TermOutput, region: list[Term], load: Callable[[], Value]) -> TermOutput:
        """Gives what the tensor's readers are to read."""
        got, registry = load(), self.judge.context.registry
        if not isinstance(got, np.ndarray) or tensor.desc is None or tensor.desc.container:
            return tensor
        traits = [registry.traits(term.node, term.descs) for term in region]
        is_known = self._values.has(tensor) and not any(Trait.RANDOM in each for each in traits)
        want = self._values.read(tensor) if is_known else got
        is_flat = got.ndim == 1 and got.size == want.size  # as a dump of raw bytes is
        shape = want.shape if is_flat or np.squeeze(want).shape == np.squeeze(got).shape else got.shape
        record = self.recorded_term(tensor, shape, load)
        if not is_known:
            self.judge.findings.skip(self.origin, "it is random, or cannot be computed", [tensor.term.node])
            return record
        stored_in, got = _narrowest(got), with_masks_of(want, record.term.node.weight.load(keep=False))
        computes = any(not each & (Trait.VIEW | Trait.MOVES_DATA) for each in traits)
        errors = unmasked_distance(got, want), max_relative_error(got, want)
        check = Check(self.origin, region, [], [Claim(tensor, record, tensor)], may_lower=True)
        self.records.append(Record(check, *errors, stored_in, computes and want.dtype.kind in "fV"))
        return record

    def recorded_term(
        self, tensor: TermOutput, shape: tuple[int, ...], load: Callable[[], Value]
    ) -> TermOutput:
        assert tensor.desc is not None
        dtype = tensor.desc.dtype
        weight = Weight(TensorDesc(dtype, shape), lambda: _in_dtype(load(), dtype).reshape(shape))
        node = replace(tensor.term.node, op=CONSTANT, attrs={"value": weight}, outputs=(weight.desc,))
        record = TermOutput(RecordedTerm(replace(node, tensor_names=(tensor.name,)), (), (), self.origin), 0)
        record.term.is_fixed = tensor.term.is_fixed  # so it is an input of a reduced case, and no weight
        return record

    def outputs(self) -> dict[str, Value]:
        """Those that are among the records."""
        claims = (claim for record in self.records for claim in record.check.claims)
        records = {Ref(claim.old.term.node.id, claim.old.output): claim.new for claim in claims}
        results = zip(self.graph.output_nodes, self.graph.results, strict=True)
        return {x.attrs["name"]: self._values.read(records[ref]) for x, ref in results if ref in records}

    def evidence(self, check: Check) -> tuple[Check, Read]:
        """A region, and how to read its recorded inputs."""
        return check, self._values.read

    @property
    def precision(self) -> DType:
        """What the runtime seems to compute in. A dump is often float32 whatever that is."""
        computing = [each for each in self.records if each.computes]
        stored = [each.stored_in for each in computing if each.stored_in]
        if stored and (usual := statistics.mode(stored)) in HALVES:
            return usual
        errors = [each.distance for each in computing if each.stored_in]
        usual_error = statistics.median(errors) if len(errors) >= ENOUGH else 0
        fitting = (x for x in (DType.FLOAT16, DType.BFLOAT16) if epsilon(x) / 32 < usual_error <= epsilon(x))
        return next(fitting, DType.FLOAT32)

    def blame_first_fault(self, runtime: str, tolerance: float | None = None) -> None:
        is_sure = sum(each.computes for each in self.records) >= ENOUGH
        limit = (IN_FLOAT32 if is_sure else IN_DOUBT) if tolerance is None else tolerance
        usual, passed = self.precision, set[Term]()
        for record in self.records:
            dtype = max(usual, record.stored_in or usual, key=epsilon)
            if not self._is_rounding(record, dtype, limit):
                return self._blame(record, dtype, runtime, passed)
            if not record.check.claims[0].old.term.is_fixed:  # a right size says nothing of the elements
                passed.update(record.check.old)
        return None

    def _is_rounding(self, record: Record, dtype: DType, limit: float) -> bool:
        limit = max(limit, 2 * epsilon(dtype))
        if record.distance <= limit and record.largest <= ONE_ELEMENT * limit:
            return True
        [claim] = record.check.claims
        want = self._values.read(claim.old)
        got = with_masks_of(want, self._values.read(claim.new))
        if want.shape != got.shape:
            return False
        if want.dtype.kind in "iu" and want.itemsize == 1:
            moves = np.abs(got.astype(np.int16) - want)
            return bool(moves.max() <= 1 and moves.sum() <= 2 + FEW_IN_HALF * want.size)
        if rough := self.judge.context.least_accurate(term.node for term in record.check.old):
            permitted = run_region(rough, record.check.old, [claim.old], self._values.read)[0]
            limit = max(limit, PERMITTED * unmasked_distance(permitted, want))
        if quantizes(term.node for term in record.check.old):
            return record.distance <= max(limit, QUANTIZED)
        return self._is_amplified(record.check, got, want, dtype, limit)

    def _is_amplified(self, check: Check, got: Array, want: Array, dtype: DType, limit: float) -> bool:
        """Whether it is no further off than other rounding moves the region's result.

        What follows from constants and sizes is not rounded for that. One flipped bucket of T5's positions
        would excuse anything. But a runtime may have flipped the same, so that is tried too.
        """
        varying = [term for term in check.old if not term.is_fixed] or check.old
        other = self._otherwise_rounded(check, varying, dtype)
        margin = FEW_BITS if dtype in HALVES else SLACK
        whole = max(limit, margin * unmasked_distance(other, want))
        one = max(ONE_ELEMENT * limit, margin * max_relative_error(other, want))

        def is_near(value: Array) -> bool:
            return unmasked_distance(got, value) <= whole and max_relative_error(got, value) <= one

        return is_near(want) or (
            varying != check.old and is_near(self._otherwise_rounded(check, check.old, dtype))
        )

    def _otherwise_rounded(self, check: Check, terms: list[Term], dtype: DType) -> Value:
        context = self.judge.context
        interpreter = context.rounding(partial(with_digits_of, dtype)) if dtype in HALVES else context.exact()
        return run_region(interpreter, terms, [check.claims[0].old], self._values.read)[0]

    def blame_range(self, record: Record, dtype: DType) -> bool:
        """Whether a tensor that has left the range of the dtype is the cause, which is then blamed."""
        check, read = record.check, self._values.read
        [claim] = check.claims
        want, got = read(claim.old), read(claim.new)
        lowering = Lowering(self.judge.context, check, read, dtype)
        violation = lowering.violation(want, got) if dtype in HALVES and want.shape == got.shape else None
        if violation is None:
            return False
        is_lost = np.isinf(floats(with_masks_of(want, got))).any()
        simulated = () if is_lost else (lowering.in_range, lowering.saturated)
        if not (is_lost or any(FEW_BITS * distance(got, each) < record.distance for each in simulated)):
            return False
        self.judge.blame(Fault(violation.kind, check, read, claim, describe(got, want), violation))
        return True

    def _blame(self, record: Record, dtype: DType, runtime: str, passed: set[Term]) -> None:
        if self.blame_range(record, dtype):
            return None
        check, [claim] = record.check, record.check.claims
        want, got = self._values.read(claim.old), self._values.read(claim.new)
        terms = guilty_among([term for term in check.old if term not in passed] or check.old)
        made = (
            f"{terms[-1].node.op} {terms[-1].node.name}" if len(terms) == 1 else f"one of {len(terms)} nodes"
        )
        message = (
            f"from its own inputs, {runtime} computes {made} wrongly: {claim.old.name} {describe(got, want)}"
        )
        kind = Kind.KERNEL if want.shape == got.shape else Kind.DESCRIPTOR_MISMATCH
        nodes = [term.node for term in terms]
        return self.judge.findings.blame(
            self.origin,
            kind,
            message,
            nodes,
            claim.old.name,
            advice=_advice_for(nodes, self.graph),
            region=self.evidence(check),
        )


def _advice_for(nodes: list[Node], graph: Graph) -> str:
    inner = ((each, body) for node in nodes for body in node.bodies.values() for each in body)
    may_saturate = any(_may_saturate(x, graph) for x in nodes) or any(starmap(_may_saturate, inner))
    return SATURATES if may_saturate else ADVICE


def _may_saturate(node: Node, graph: Graph) -> bool:
    dtypes = {desc.dtype for desc in graph.input_descs(node) if desc}
    return node.op in INTEGER_PRODUCTS and dtypes >= {DType.UINT8, DType.INT8}


def _in_dtype(record: Array, dtype: DType) -> Array:
    """A dump may be narrower or wider than the graph says."""
    with np.errstate(all="ignore"):
        return record.astype(dtype.numpy, copy=False) if dtype in FLOATS else record


def with_masks_of(want: Array, got: Array) -> Array:
    """A mask that has become −inf, or the least float16, masks as well as it did."""
    if want.shape != got.shape or want.dtype.kind != "f" or got.dtype.kind not in "fV":
        return got
    masked = (want < -8 * MASKS_FROM) & (floats(got) <= -MASKS_FROM)
    return np.where(masked, want, floats(got)) if masked.any() else got


def _narrowest(record: Array) -> DType | None:
    """A few values, or whole numbers, fit a half by chance."""
    own = DType.from_numpy(record.dtype)
    if own in HALVES or own not in FLOATS:
        return own if own in HALVES else None
    sample = record.flat[:: record.size // 256 | 1]
    if len(np.unique(sample[sample != np.rint(sample)])) < 4:
        return None
    with np.errstate(all="ignore"):
        fits = (
            x for x in (DType.BFLOAT16, DType.FLOAT16) if np.array_equal(sample.astype(x.numpy), sample, True)
        )
        return next(fits, DType.FLOAT32)
