"""Tells rounding from wrongness, for one rewrite.

1. If the new region gives the old values, to a few last bits, it is right. Most checks end here.
2. The old region runs in float64. If the new one is about as near to that as the old one is, it is right.
3. The new region runs in float64 too. What still differs is no rounding of the computation. It may be that
   of a folded weight, so the constants are moved by one last bit to see how much that can do.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..execute.buffers import Buffers
from ..execute.distances import distance, epsilon, floats, max_relative_error, unmasked_distance
from ..execute.step_interpreters import Float64Interpreter, StepInterpreter, unpacked
from ..ir import CONSTANT, DType, Node, TensorDesc
from ..ir.dims import format_shape
from ..ir.dtypes import FLOATS
from ..metadef import Registry, Value
from ..support.errors import CancelToken
from .check_plan import Check, Claim, Term, TermOutput
from .flips import only_flips
from .report import Kind

SLACK = 8  # how many times the old region's own rounding the new one may be off
LAST_BITS = 64 * epsilon(DType.FLOAT32)
FLOAT64_IS_FINER = 2.0**-26

Read = Callable[[TermOutput], Value]  # the stored value of a tensor outside the regions


@dataclass(frozen=True)
class TriageContext:
    """What all checks of one triage share."""

    registry: Registry
    seed: int
    cancel: CancelToken
    tolerance: float
    buffers_before: Mapping[int, Buffers] = field(default_factory=dict)  # by node; see entries.py

    def interpreter(self) -> StepInterpreter:
        """A new one, in which each random node starts its stream again."""
        return StepInterpreter(self.registry, self.seed, self.cancel).recalling(self.buffers_before)

    def exact(self, unrounded: frozenset[DType] = frozenset()) -> Float64Interpreter:
        return Float64Interpreter(self.registry, self.seed, self.cancel, unrounded).recalling(
            self.buffers_before
        )


@dataclass(frozen=True)
class Fault:
    kind: Kind
    claim: Claim
    message: str


def run_region(
    interpreter: StepInterpreter,
    terms: Sequence[Term],
    ends: Sequence[TermOutput],
    read: Read,
    perturbed: frozenset[TermOutput] = frozenset(),
) -> list[Value]:
    """The plain values of `ends`. The `perturbed` tensors are read with an error of one last bit."""
    values: dict[Term, list[Value]] = {}
    last_reader = {tensor.term: term for term in terms for tensor in term.inputs if tensor}
    kept = {tensor.term for tensor in ends}

    def value_of(tensor: TermOutput, want: TensorDesc | None) -> Value:
        if tensor.term in values:
            return values[tensor.term][tensor.output]
        value = interpreter.take(read(tensor), tensor.desc, want)
        return _perturbed(value, tensor) if tensor in perturbed else value

    for term in terms:
        if term.node.op != CONSTANT:
            inputs = [
                each and value_of(each, desc) for each, desc in zip(term.inputs, term.descs, strict=True)
            ]
            values[term] = interpreter.run_node(term.node, term.descs, inputs)
            for each in term.inputs:
                if each and last_reader[each.term] is term and each.term not in kept:
                    values.pop(each.term, None)
    results = [value_of(tensor, tensor.desc) for tensor in ends]
    if isinstance(interpreter, Float64Interpreter):
        return results
    return [unpacked(value, tensor.desc) for value, tensor in zip(results, ends, strict=True)]


def _perturbed(value: Value, tensor: TermOutput) -> Value:
    desc = tensor.desc
    if desc is None or desc.container or desc.dtype not in FLOATS:
        return value
    signs = np.random.default_rng(abs(tensor.term.node.id)).integers(0, 2, value.shape, np.int8) * 2 - 1
    # A whole number is most likely meant as it is, and an exponent must stay one.
    return np.where(value == np.rint(value), value, value * (1 + epsilon(desc.dtype) * signs))


class Comparator:
    def __init__(self, context: TriageContext, check: Check, read: Read) -> None:
        self.context, self.check, self.read = context, check, read

    def fault(self) -> Fault | None:
        """Raises what the new region raises."""
        claims = self.check.claims
        results = run_region(
            self.context.interpreter(), self.check.new, [each.new for each in claims], self.read
        )
        for claim, new in zip(claims, results, strict=True):
            old = unpacked(self.read(claim.known), claim.known.desc)
            if fault := self._mismatch(claim, old, new) or self._difference(claim, old, new):
                return fault
        return None

    def disagreement(self) -> Fault | None:
        """Whether the known values, which another evaluation gave, are those of the old region."""
        claims = self.check.claims
        results = run_region(
            self.context.interpreter(), self.check.old, [each.old for each in claims], self.read
        )
        for claim, old in zip(claims, results, strict=True):
            other = unpacked(self.read(claim.known), claim.known.desc)
            if max_relative_error(other, old) > LAST_BITS and max_relative_error(
                other, self._exact_old[claim]
            ) > self._allowed(claim, old):
                return Fault(Kind.WRONG_REWRITE, claim, describe(other, old))
        return None

    def _allowed(self, claim: Claim, old: Value) -> float:
        desc, own = claim.old.desc, max_relative_error(old, self._exact_old[claim])
        last_bit = epsilon(desc.dtype if desc and desc.dtype.is_float else DType.FLOAT32)
        if own >= 1:  # the old region overflows, or gives only noise; then float64's smaller noise counts
            own = own * FLOAT64_IS_FINER if own < math.inf else 0
        return SLACK * max(own, last_bit)

    def _mismatch(self, claim: Claim, old: Value, new: Value) -> Fault | None:
        was, now = claim.old.desc, claim.new.desc
        if not (was and now and isinstance(old, np.ndarray) and isinstance(new, np.ndarray)):
            return None
        if old.shape == new.shape and was.origin.dtype is now.origin.dtype:
            return None
        message = f"was {TensorDesc.of(old)}, and is {TensorDesc.of(new)} after it"
        return Fault(Kind.DESCRIPTOR_MISMATCH, claim, message)

    def _difference(self, claim: Claim, old: Value, new: Value) -> Fault | None:
        is_double = claim.old.desc and claim.old.desc.dtype is DType.FLOAT64
        if max_relative_error(new, old) <= (0 if is_double else LAST_BITS) or only_flips(
            self.check, old, new
        ):
            return None
        truth, allowed = self._exact_old[claim], self._allowed(claim, old)
        if max_relative_error(new, truth) <= allowed:
            return None
        meant = self._exact_new[claim]
        apart = max_relative_error(meant, truth)
        if apart > allowed and apart > SLACK * self._sensitivity(claim):
            return Fault(Kind.WRONG_REWRITE, claim, describe(new, old))
        is_repacked = any(not desc.format.is_plain for desc in _descs(self.check.new))
        if is_repacked and _arithmetic(self.check.old) == _arithmetic(self.check.new):  # it must round alike
            return Fault(Kind.WRONG_REWRITE, claim, describe(new, old))
        if distance(new, truth) <= max(self.context.tolerance, SLACK * distance(old, truth)):
            return None
        return Fault(_how_it_rounds(new, truth), claim, f"is right in float64, but {describe(new, old)}")

    @cached_property
    def _exact_old(self) -> Mapping[Claim, Value]:
        return self._exactly(old=True)

    @cached_property
    def _exact_new(self) -> Mapping[Claim, Value]:
        return self._exactly(old=False)

    @cached_property
    def _perturbed(self) -> tuple[Mapping[Claim, Value], Mapping[Claim, Value]]:
        """Both regions again, with what only one of them reads moved by a last bit."""
        old, new = (_leaves(self.check, old=side) for side in (True, False))
        return self._exactly(True, old - new), self._exactly(False, new - old)

    def _sensitivity(self, claim: Claim) -> float:
        old, new = self._perturbed
        errors = (
            max_relative_error(old[claim], self._exact_old[claim]),
            max_relative_error(new[claim], self._exact_new[claim]),
        )
        return max(each if each < math.inf else 0 for each in errors)

    def _exactly(self, old: bool, perturbed: frozenset[TermOutput] = frozenset()) -> dict[Claim, Value]:
        check = self.check
        terms, ends = _side(check, old)
        # To round to a type that the old region did not have is rounding, and not meaning.
        interpreter = self.context.exact(
            frozenset() if old else (_dtypes(check.new) - _dtypes(check.old)) & FLOATS
        )
        return dict(
            zip(check.claims, run_region(interpreter, terms, ends, self.read, perturbed), strict=True)
        )


def _side(check: Check, old: bool) -> tuple[list[Term], list[TermOutput]]:
    return check.old if old else check.new, [claim.old if old else claim.new for claim in check.claims]


def _leaves(check: Check, old: bool) -> frozenset[TermOutput]:
    terms, ends = _side(check, old)
    computed = {term for term in terms if term.node.op != CONSTANT}
    tensors = (*(tensor for term in terms for tensor in term.inputs), *ends)
    return frozenset(tensor for tensor in tensors if tensor and tensor.term not in computed)


def _dtypes(terms: Sequence[Term]) -> frozenset[DType]:
    return frozenset(desc.dtype for desc in _descs(terms))


def _descs(terms: Sequence[Term]) -> list[TensorDesc]:
    return [desc for term in terms for desc in (*term.descs, *(term.node.outputs or ())) if desc]


def _arithmetic(terms: Sequence[Term]) -> list[object]:
    """What a region computes, whatever its formats and kernels."""
    nodes = [each for term in terms for each in _members(term.node)]
    return [
        (node.op, node.tensor_names, [desc and desc.dtype for desc in node.outputs or ()])
        for node in sorted(nodes, key=lambda node: node.tensor_names)
        if node.is_operator and node.op != "TransData"
    ]


def _members(node: Node) -> Iterable[Node]:
    return node.bodies["body"] if node.op == "FusedKernel" else [node]


def _how_it_rounds(new: Value, truth: Value) -> Kind:
    if not isinstance(new, np.ndarray):
        return Kind.ROUNDING
    new = floats(new)
    if np.any(np.isfinite(truth) & ~np.isfinite(new)):
        return Kind.OVERFLOW
    return (
        Kind.UNDERFLOW
        if distance(np.where(new == 0, 0, truth), truth) > distance(new, truth) / 2
        else Kind.ROUNDING
    )


def describe(new: Value, old: Value) -> str:
    """How two values differ, as the end of a sentence about the tensor."""
    are_arrays = isinstance(new, np.ndarray) and isinstance(old, np.ndarray)
    if are_arrays and new.shape != old.shape:
        return f"has the shape {format_shape(new.shape)} in place of {format_shape(old.shape)}"
    if are_arrays and (new.dtype.kind in "OUS") != (old.dtype.kind in "OUS"):
        return (
            "holds text in place of numbers" if new.dtype.kind in "OUS" else "holds numbers in place of text"
        )
    if not are_arrays or not old.size or old.dtype.kind in "OUSc":
        return "has another value"
    with np.errstate(all="ignore"):
        ours, theirs = new.astype(np.float64), old.astype(np.float64)
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        errors = np.where(same, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf))
    at = np.unravel_index(errors.argmax(), errors.shape)
    where = f"at {list(map(int, at))} it" if at else "it"
    apart = unmasked_distance(new, old)
    size = f"is off by {apart:.2g} (relative distance)" if apart < math.inf else "differs in what is finite"
    return f"{size}: {where} is {ours[at]:.7g} in place of {theirs[at]:.7g}"
