"""Comparisons, logic, bitwise ops and Where."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..ir import Array, Dim, DType, TensorDesc
from ..metadef import Family, Op, Site, Trait, one_of
from .elementwise import _Binary, _Unary, broadcast_result, map_sizes
from .operands import FLAG
from .sizes import at_most


def _is_less(a: Dim, b: Dim) -> bool | None:
    if at_most(a + 1, b, may_be_empty=True):
        return True
    return False if at_most(b, a, may_be_empty=True) else None


class _Comparison(_Binary):
    result = DType.BOOL


class _Symmetric(_Binary):
    traits = Trait.ELEMENTWISE | Trait.COMMUTATIVE


class Equal(_Comparison):
    """Whether A equals B."""

    traits = Trait.ELEMENTWISE | Trait.COMMUTATIVE
    function = np.equal

    def of_sizes(self, a: Dim, b: Dim) -> bool | None:
        return True if a == b else False if _is_less(a, b) or _is_less(b, a) else None


class Less(_Comparison):
    """Whether A < B."""

    function = np.less

    def of_sizes(self, a: Dim, b: Dim) -> bool | None:
        return _is_less(a, b)


class LessOrEqual(_Comparison):
    """Whether A ≤ B."""

    function = np.less_equal

    def of_sizes(self, a: Dim, b: Dim) -> bool | None:
        return _is_less(a, b + 1)


class Greater(_Comparison):
    """Whether A > B."""

    function = np.greater

    def of_sizes(self, a: Dim, b: Dim) -> bool | None:
        return _is_less(b, a)


class GreaterOrEqual(_Comparison):
    """Whether A ≥ B."""

    function = np.greater_equal

    def of_sizes(self, a: Dim, b: Dim) -> bool | None:
        return _is_less(b, a + 1)


class And(_Symmetric):
    """Whether both are true."""

    function = np.logical_and


class Or(_Symmetric):
    """Whether either is true."""

    function = np.logical_or


class Xor(_Symmetric):
    """Whether exactly one is true."""

    function = np.logical_xor


class Not(_Unary):
    """Swaps true and false."""

    function = np.logical_not


class BitwiseAnd(_Symmetric):
    """The bits that are set in both."""

    function = np.bitwise_and


class BitwiseOr(_Symmetric):
    """The bits that are set in either."""

    function = np.bitwise_or


class BitwiseXor(_Symmetric):
    """The bits that are set in exactly one."""

    function = np.bitwise_xor


class BitwiseNot(_Unary):
    """Flips every bit."""

    function = np.invert


class BitShift(_Binary):
    """Shifts the bits of X by Y places."""

    ranges = {"direction": one_of("LEFT", "RIGHT")}

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return a << b if site["direction"] == "LEFT" else a >> b


class _Test(_Unary):
    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return replace(x, dtype=DType.BOOL)


class IsNaN(_Test):
    """Whether an element is not a number."""

    function = np.isnan


class IsInf(_Test):
    """Whether an element is infinite."""

    ranges = {"detect_negative": FLAG, "detect_positive": FLAG}

    def evaluate(self, site: Site, x: Array) -> Any:
        wanted = np.where(np.signbit(x), bool(site["detect_negative"]), bool(site["detect_positive"]))
        return np.isinf(x) & wanted


class Where(Op):
    """Takes X where the condition holds, and Y elsewhere."""

    family = Family.ARITHMETIC
    traits = Trait.ELEMENTWISE

    def infer(self, site: Site, condition: TensorDesc, x: TensorDesc, y: TensorDesc) -> TensorDesc:
        return broadcast_result(x.dtype, condition, x, y)

    def evaluate(self, site: Site, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def propagate(self, site: Site, *inputs: TensorDesc) -> Array | None:
        return map_sizes(lambda holds, x, y: x if holds else y, *inputs)
