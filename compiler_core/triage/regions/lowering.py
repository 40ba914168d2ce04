"""Why a region differs in a narrower float: by rounding, or because a tensor has left that type's range.

The old region runs again with each tensor rounded to as few digits, but with no limit on its size. If that
is as far off, it is rounding. Otherwise one of its tensors is too large or too small, or the region is wrong.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from compiler_core.execute.distances import distance, epsilon, float_info, floats, max_relative_error
from compiler_core.execute.step_interpreters import Rounding, stored_as, with_digits_of
from compiler_core.ir import Array, DType, Weight
from compiler_core.ir.dtypes import FLOATS
from compiler_core.metadef import Value

from ..report import Kind
from .terms import Check, Term, TermOutput, descs_of, essence
from .values import Read, TriageContext, run_region

FEW_BITS = 4  # an error of this many last bits is what any node makes


@dataclass(frozen=True)
class RangeViolation:
    kind: Kind
    tensor: TermOutput  # of the old region, or one that it reads
    reader: Term | None  # None for the region's own result
    what: str
    dtype: DType

    @property
    def largest(self) -> float:
        return float(float_info(self.dtype).max)

    @property
    def rounding(self) -> float:
        return FEW_BITS * epsilon(self.dtype)


@dataclass
class Lowering:
    context: TriageContext
    check: Check
    read: Read
    dtype: DType

    @staticmethod
    def of(context: TriageContext, check: Check, read: Read) -> Lowering | None:
        """None unless the new region has a narrower float than the old."""
        if not check.may_lower:
            return None
        ends = (claim.old.desc for claim in check.claims)
        old = {desc.dtype for desc in (*descs_of(check.old), *ends) if desc}
        new = {desc.dtype for desc in descs_of(check.new)} & FLOATS
        narrowest = max(new, key=epsilon, default=DType.FLOAT64)
        is_narrower = epsilon(narrowest) > max(map(epsilon, old), default=0) and narrowest.bits < 32
        return Lowering(context, check, read, narrowest) if is_narrower else None

    @cached_property
    def keeps_the_nodes(self) -> bool:
        """Whether it is the same node on the same tensors and rounded weights, and so means the same."""
        old, new = ([x for x in terms if not is_float_cast(x)] for terms in (self.check.old, self.check.new))
        if not old and not new:
            return True
        if (
            len(old) != 1
            or len(new) != 1
            or essence(old[0].node) != essence(replace(new[0].node, opset=old[0].node.opset))
        ):
            return False
        pairs = zip(old[0].reads, new[0].reads, strict=True)
        return all(_is_rounded(_before_casts(was), _before_casts(now)) for was, now in pairs)

    def explains(self, old: Value, new: Value, largest: float) -> bool:
        """Whether fewer digits account for the error, whose `largest` element is known."""
        bits, whole = FEW_BITS * epsilon(self.dtype), distance(new, old)
        if largest <= FEW_BITS * bits and whole <= bits / 2:
            return True
        rounded = self._simulated(partial(with_digits_of, self.dtype))
        if largest <= FEW_BITS * max(bits, max_relative_error(rounded, old)):
            return whole <= max(bits / 2, FEW_BITS * distance(rounded, old))
        is_harmless = whole <= max(self.context.tolerance, bits)  # as when a few tiny values are flushed
        return is_harmless and max_relative_error(new, self.in_range) <= FEW_BITS * bits

    def violation(self, old: Value, new: Value) -> RangeViolation | None:
        tensors, info = list(self._tensors()), float_info(self.dtype)
        for tensor, reader, value in tensors:
            if (peak := _peak(value)) > float(info.max):
                what = f"reaches {peak:.5g}, but {self.dtype} ends at {float(info.max):.5g}"
                return RangeViolation(Kind.OVERFLOW, tensor, reader, what, self.dtype)
        if FEW_BITS * distance(self.in_range, old) < distance(new, old):
            return None
        tiny = [(x, reader, value, _tiny(value, self.dtype)) for x, reader, value in tensors]
        tensor, reader, value, lost = max(tiny, key=lambda each: each[3].size / max(each[2].size, 1))
        what = f"has {lost.size:,} of {value.size:,} values too small for {self.dtype}"
        what += f", down to {lost.min(initial=1):.3g}"
        return RangeViolation(Kind.UNDERFLOW, tensor, reader, what, self.dtype) if lost.size else None

    @cached_property
    def in_range(self) -> Value:
        return self._simulated(partial(stored_as, self.dtype))

    @cached_property
    def saturated(self) -> Value:
        """As on a chip that gives the largest number in the place of infinity."""
        largest = float(float_info(self.dtype).max)
        return self._simulated(lambda value: stored_as(self.dtype, np.clip(value, -largest, largest)))

    def _simulated(self, rounded: Rounding) -> Value:
        return run_region(self.context.rounding(rounded), *self.check.side(old=True), self.read)[0]

    def _tensors(self) -> Iterator[tuple[TermOutput, Term | None, Array]]:
        """The old region's floats, as they are read."""
        seen: dict[TermOutput, Value] = {}
        run_region(
            self.context.interpreter(),
            *self.check.side(old=True),
            self.read,
            lambda value, tensor: seen.setdefault(tensor, value),
        )
        for tensor, value in seen.items():
            if isinstance(value, np.ndarray) and DType.from_numpy(value.dtype).is_float:
                yield tensor, next((x for x in self.check.old if tensor in x.reads), None), floats(value)


def is_float_cast(term: Term) -> bool:
    return term.node.op == "Cast" and all(desc.dtype in FLOATS for desc in descs_of([term]))


def _before_casts(tensor: TermOutput) -> TermOutput:
    while is_float_cast(tensor.term):
        tensor = tensor.term.reads[0]
    return tensor


def _is_rounded(was: TermOutput, now: TermOutput) -> bool:
    if was.is_constant and now.is_constant:
        return is_rounded_weight(was.term.node.weight, now.term.node.weight)
    return was == now


def is_rounded_weight(was: Weight, now: Weight) -> bool:
    if was is now or now.desc.lowered_from:  # we have rounded it ourselves
        return True
    dtype = now.desc.dtype
    if was.desc.shape != now.desc.shape or not (dtype in FLOATS and was.desc.dtype in FLOATS):
        return False
    info, old, new = float_info(dtype), floats(was.load(keep=False)), floats(now.load(keep=False))
    # Converters keep a tiny value from becoming 0, and a huge one from becoming infinite.
    is_near = np.isclose(new, old, epsilon(dtype), 4 * float(info.smallest_subnormal), equal_nan=True)
    return bool(
        np.all(is_near) or np.all(is_near | (np.abs(old) > float(info.max)) & (np.sign(old) == np.sign(new)))
    )


def _peak(value: Array) -> float:
    return float(np.abs(value[np.isfinite(value)]).max(initial=0))


def _tiny(value: Array, dtype: DType) -> Array:
    sizes = np.abs(value)
    return np.asarray(sizes[(sizes > 0) & (sizes < float(float_info(dtype).smallest_normal))])
