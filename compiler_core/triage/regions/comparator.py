"""Tells rounding from wrongness, for one region.

1. If the new region gives the old values, to a few last bits, it is right. Most checks end here.
2. The old region runs in float64. If the new one is about as near to that as the old one is, it is right.
3. The new region runs in float64 too. What still differs is no rounding of the computation. It may be that
   of a folded weight, so the constants are moved by one last bit to see how much that can do.

A region that has been lowered or quantised is meant to differ. lowering.py says by how much.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from compiler_core.execute.distances import (
    MASKS_FROM,
    describe,
    distance,
    epsilon,
    floats,
    max_relative_error,
)
from compiler_core.execute.step_interpreters import unpacked
from compiler_core.ir import DType, Node, TensorDesc
from compiler_core.ir.dtypes import FLOATS
from compiler_core.metadef import Tier, Value

from ..report import Kind
from .lowering import Lowering, RangeViolation
from .quantization import is_quantization_noise, is_quantized, only_flips
from .terms import Check, Claim, Term, TermOutput, descs_of
from .values import Read, TriageContext, run_region

SLACK = 8  # how many times the old region's own rounding the new one may be off
LAST_BITS = 64 * epsilon(DType.FLOAT32)
ON_THE_HOST = 1e-4  # an op that only ONNX Runtime can compute has no float64, and approximates functions
FLOAT64_IS_FINER = 2.0**-26
CLEARLY_WRONG = 1e-3  # on extreme values, a smaller distance is not held against a region
FEW_ELEMENTS, PERTURBATIONS = 256, 6  # in such a tensor, the noise of each element is measured
MANY_ROWS = 8  # from so many, a column's noise can be measured


@dataclass(frozen=True)
class Fault:
    kind: Kind
    check: Check
    read: Read  # the inputs that show it
    claim: Claim
    message: str  # it goes on from the name of the claim's tensor
    violation: RangeViolation | None = None


class Comparator:
    def __init__(
        self, context: TriageContext, check: Check, read: Read, is_probe: bool = False, is_usual: bool = False
    ) -> None:
        """On a probe no value is known, so the old region runs too. On usual values, small errors count."""
        self.context, self.check, self.read, self._is_probe = context, check, read, is_probe
        self._is_coarse = context.is_lenient and not is_usual

    def fault(self, results: Sequence[Value] | None = None) -> Fault | None:
        """`results` are the new region's, if it has run already. It raises what that region raises."""
        check = self.check
        results = results or run_region(self.context.interpreter(), *check.side(old=False), self.read)
        for claim, result in zip(check.claims, results, strict=True):
            old, new = self.old[claim], self._where_defined(claim, result)
            if fault := self._mismatch(claim, old, new) or self._difference(claim, old, new):
                return fault
        return None

    def disagreement(self) -> Fault | None:
        """Whether the known values, which another evaluation gave, are those of the old region."""
        results = run_region(self.context.interpreter(), *self.check.side(old=True), self.read)
        for claim, old in zip(self.check.claims, results, strict=True):
            other = self.old[claim]
            is_near = max_relative_error(other, old) <= LAST_BITS
            if not is_near and max_relative_error(other, self._exact_old[claim]) > self._allowed(claim, old):
                return Fault(Kind.WRONG_REWRITE, self.check, self.read, claim, describe(other, old))
        return None

    @cached_property
    def old(self) -> Mapping[Claim, Value]:
        claims = self.check.claims
        if not self._is_probe:
            return {claim: unpacked(self.read(claim.known), claim.known.desc) for claim in claims}
        results = run_region(self.context.interpreter(), *self.check.side(old=True), self.read)
        return dict(zip(claims, results, strict=True))

    def _where_defined(self, claim: Claim, value: Value) -> Value:
        """On made-up values the new region is free wherever the old one is not finite."""
        old = self.old[claim] if self.context.is_lenient else None
        if not (isinstance(old, np.ndarray) and old.dtype.kind == "f" and np.shape(value) == old.shape):
            return value
        are_masks = (old <= -MASKS_FROM) & (floats(value) <= -MASKS_FROM)  # one masks as well as another
        return np.where(np.isfinite(old) & ~(are_masks & self._may_mask), floats(value), old)

    @cached_property
    def _may_mask(self) -> bool:
        """A huge constant that only the old region has is a limit, and no mask."""

        def has_mask(old: bool) -> bool:
            weights = (x.term.node.weight for x in self.check.leaves(old) if x.is_constant)
            scalars = (x.load() for x in weights if x.desc.elements == 1 and x.desc.dtype in FLOATS)
            return any(abs(floats(x).item()) >= MASKS_FROM for x in scalars)

        limits = any(term.node.op in ("Clip", "Max", "Min") for term in self.check.old)
        return not (limits and has_mask(old=True) and not has_mask(old=False))

    def _mismatch(self, claim: Claim, old: Value, new: Value) -> Fault | None:
        was, now = claim.old.desc, claim.new.desc
        if not (was and now and isinstance(old, np.ndarray) and isinstance(new, np.ndarray)):
            return None
        is_alike = self.check.may_lower and was.dtype.is_float == now.dtype.is_float
        if old.shape == new.shape and (is_alike or was.origin.dtype is now.origin.dtype):
            return None
        message = f"was {TensorDesc.of(old)}, and is now {TensorDesc.of(new)}"
        return Fault(Kind.DESCRIPTOR_MISMATCH, self.check, self.read, claim, message)

    def _difference(self, claim: Claim, old: Value, new: Value) -> Fault | None:
        check = self.check
        is_double = claim.old.desc and claim.old.desc.dtype is DType.FLOAT64
        error = max_relative_error(new, old)
        if self._is_exact and isinstance(old, np.ndarray) and not np.array_equal(old, new):
            return Fault(Kind.WRONG_REWRITE, check, self.read, claim, describe(new, old))
        if self._is_coarse and distance(new, old) <= CLEARLY_WRONG:
            return None
        if error and self._has_wrong_element(claim, old, new) and not self._is_out_of_range(old, new):
            return Fault(Kind.WRONG_REWRITE, check, self.read, claim, describe(new, old, relatively=True))
        last_bits = LAST_BITS / 4 if self._is_probe else LAST_BITS  # probes are few, so float64 is affordable
        if error <= (0 if is_double else last_bits) or only_flips(check, old, new):
            return None
        if check.may_lower and is_quantization_noise(self.context, check, self.read, old, new):
            return None
        lowering = Lowering.of(self.context, check, self.read)
        if not (lowering and lowering.keeps_the_nodes) and self._means_otherwise(claim, old, new):
            return Fault(Kind.WRONG_REWRITE, check, self.read, claim, describe(new, old))
        if lowering and lowering.explains(old, new, error):
            return None
        if lowering and (violation := lowering.violation(old, new)):
            return Fault(violation.kind, check, self.read, claim, describe(new, old), violation)
        if lowering and lowering.keeps_the_nodes:
            message = f"{describe(new, old)}, which no rounding to {lowering.dtype} explains"
            return Fault(Kind.WRONG_REWRITE, check, self.read, claim, message)
        truth = self._exact_old[claim]
        if distance(new, truth) <= max(self.context.tolerance, SLACK * distance(old, truth)):
            return None
        return Fault(
            _how_it_rounds(new, truth),
            check,
            self.read,
            claim,
            f"is right in float64, but {describe(new, old)}",
        )

    @cached_property
    def _is_exact(self) -> bool:
        """Nothing rounds in a region that has only integers."""
        descs = [*descs_of(self.check.old), *(claim.old.desc for claim in self.check.claims)]
        are_whole = all(x and (x.dtype.is_integer or x.dtype is DType.BOOL) for x in descs)
        return are_whole and not is_quantized(self.check) and not any(x.node.bodies for x in self.check.old)

    def _is_out_of_range(self, old: Value, new: Value) -> bool:
        lowering = Lowering.of(self.context, self.check, self.read)
        return bool(lowering and (lowering.keeps_the_nodes or lowering.violation(old, new)))

    def _means_otherwise(self, claim: Claim, old: Value, new: Value) -> bool:
        truth, allowed = self._exact_old[claim], self._allowed(claim, old)
        if max_relative_error(new, truth) <= allowed:
            return False
        meant = self._exact_new[claim]
        apart = max_relative_error(meant, truth)
        if apart > allowed and (apart > SLACK * self._sensitivity(claim) or self._has_wrong_column(claim)):
            return True
        is_repacked = any(not desc.format.is_plain for desc in descs_of(self.check.new))
        return is_repacked and _arithmetic(self.check.old) == _arithmetic(
            self.check.new
        )  # it must round alike

    def _allowed(self, claim: Claim, old: Value) -> float:
        desc, own = claim.old.desc, max_relative_error(old, self._exact_old[claim])
        last_bit = epsilon(desc.dtype if desc and desc.dtype.is_float else DType.FLOAT32)
        if own >= 1:  # the old region overflows, or gives only noise; then float64's smaller noise counts
            own = own * FLOAT64_IS_FINER if own < math.inf else 0
        return max(SLACK * max(own, last_bit), ON_THE_HOST if self._has_host_op else 0)

    @cached_property
    def _has_host_op(self) -> bool:
        terms = (term for term in (*self.check.old, *self.check.new) if term.node.is_operator)
        return any(self.context.registry.of(term.node).tier is Tier.FALLBACK for term in terms)

    @cached_property
    def _exact_old(self) -> Mapping[Claim, Value]:
        return self._exactly(old=True)

    @cached_property
    def _exact_new(self) -> Mapping[Claim, Value]:
        return self._exactly(old=False)

    @cached_property
    def _perturbed(self) -> tuple[Mapping[Claim, Value], Mapping[Claim, Value]]:
        return self._perturbed_by(0)

    def _perturbed_by(self, seed: int) -> tuple[Mapping[Claim, Value], Mapping[Claim, Value]]:
        """Both regions again, with what only one of them reads moved by a last bit."""
        old, new = (frozenset(self.check.leaves(side)) for side in (True, False))
        return self._exactly(True, old - new, seed), self._exactly(False, new - old, seed)

    def _sensitivity(self, claim: Claim) -> float:
        old, new = self._perturbed
        errors = (
            max_relative_error(old[claim], self._exact_old[claim]),
            max_relative_error(new[claim], self._exact_new[claim]),
        )
        return max(each if each < math.inf else 0 for each in errors)

    def _has_wrong_element(self, claim: Claim, old: Value, new: Value) -> bool:
        """One row has no columns to go by, and a small element in it is lost beside the large ones."""
        is_float = isinstance(old, np.ndarray) and old.dtype.kind == "f" and old.size <= FEW_ELEMENTS
        if not is_float or self.context.is_lenient or self._has_host_op or is_quantized(self.check):
            return False
        with np.errstate(all="ignore"):
            floor = 2 * epsilon(DType.FLOAT32) * np.median(np.abs(old))
            if not np.any((np.abs(floats(new) - old) > floor + np.abs(old) / 100) & np.isfinite(floats(new))):
                return False
            truth, meant = self._exact_old[claim], self._exact_new[claim]
            noise = np.zeros_like(truth)
            for was, now in map(self._perturbed_by, range(PERTURBATIONS)):
                noise = np.maximum(noise, np.abs(was[claim] - truth) + np.abs(now[claim] - meant))
            is_wrong = np.abs(meant - truth) > SLACK * noise + floor + np.abs(truth) / 100
            return bool(np.any(is_wrong & (np.abs(truth) < MASKS_FROM) & (np.abs(truth) > 10 * floor)))

    def _has_wrong_column(self, claim: Claim) -> bool:
        """The noise of large columns or channels would drown a small one, so each is measured alone."""
        truth, meant = self._exact_old[claim], self._exact_new[claim]
        if not isinstance(truth, np.ndarray) or truth.dtype.kind != "f" or truth.ndim < 2:
            return False
        old, new = self._perturbed
        with np.errstate(all="ignore"):
            noise = np.abs(old[claim] - truth) + np.abs(new[claim] - meant) + ON_THE_HOST * np.abs(truth)
            for axis in (each for each in {1, truth.ndim - 1} if truth.size >= MANY_ROWS * truth.shape[each]):
                others = tuple(each for each in range(truth.ndim) if each != axis)
                allowed = SLACK * noise.mean(others) + LAST_BITS * np.median(np.abs(truth))
                if np.any(np.abs(meant - truth).mean(others) > allowed):
                    return True
        return False

    def _exactly(
        self, old: bool, perturbed: frozenset[TermOutput] = frozenset(), seed: int = 0
    ) -> dict[Claim, Value]:
        check = self.check
        # To round to a type that the old region did not have is rounding, and not meaning.
        unrounded = frozenset() if old else (_dtypes(check.new) - _dtypes(check.old)) & FLOATS

        def changed(value: Value, tensor: TermOutput) -> Value:
            return _perturbed(value, tensor, seed) if tensor in perturbed else value

        results = run_region(self.context.exact(unrounded), *check.side(old), self.read, changed)
        return {each: self._where_defined(each, x) for each, x in zip(check.claims, results, strict=True)}


def _perturbed(value: Value, tensor: TermOutput, seed: int) -> Value:
    desc = tensor.desc
    if desc is None or desc.container or desc.dtype not in FLOATS:
        return value
    signs = (
        np.random.default_rng([seed, abs(tensor.term.node.id)]).integers(0, 2, value.shape, np.int8) * 2 - 1
    )
    # A whole number or a half is most likely meant as it is, and an exponent must stay one.
    return np.where(
        (value == np.rint(value)) | (np.abs(value) == 0.5), value, value * (1 + epsilon(desc.dtype) * signs)
    )


def _dtypes(terms: Sequence[Term]) -> frozenset[DType]:
    return frozenset(desc.dtype for desc in descs_of(terms))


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
    is_flushed = distance(np.where(new == 0, 0, truth), truth) > distance(new, truth) / 2
    return Kind.UNDERFLOW if is_flushed else Kind.ROUNDING
