"""Arithmetic on two tensors or more."""

from functools import partial, reduce
from typing import Any

import numpy as np

from ..ir import Array, Dim, TensorDesc
from ..ir.dims import divide_exactly
from ..metadef import Site, Trait
from .elementwise import _Binary, _Variadic, map_sizes
from .operands import FLAG
from .sizes import at_most, larger, smaller


def divide(a: Array, b: Array) -> Any:
    """Integers are divided as in C, towards zero, where NumPy would round down."""
    if a.dtype.kind not in "iu":
        return a / b
    _refuse_zero(a, b)
    return (a - np.fmod(a, b)) // b


def _refuse_zero(a: Array, b: Array) -> None:
    if a.dtype.kind in "iu" and a.size and not b.all():
        raise ZeroDivisionError("an integer is divided by zero")


class Add(_Binary):
    """A + B."""

    traits = Trait.ELEMENTWISE | Trait.COMMUTATIVE
    function = np.add

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return a + b


class Sub(_Binary):
    """A - B."""

    function = np.subtract

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return a - b


class Mul(_Binary):
    """A × B, element by element."""

    traits = Trait.ELEMENTWISE | Trait.COMMUTATIVE
    function = np.multiply

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return a * b


class Div(_Binary):
    """A / B. Integers are rounded towards zero."""

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return divide(a, b)

    def of_sizes(self, a: Dim, b: Dim) -> Dim | None:
        return a // b if at_most(0, a) and at_most(1, b) else divide_exactly(a, b)


class Mod(_Binary):
    """The remainder of A / B, with the sign of B or, under `fmod`, that of A."""

    ranges = {"fmod": FLAG}

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        _refuse_zero(a, b)
        return np.fmod(a, b) if site["fmod"] else np.mod(a, b)

    def of_sizes(self, a: Dim, b: Dim) -> Dim | None:
        return a - a // b * b if at_most(0, a) and at_most(1, b) else None


class Pow(_Binary):
    """X to the power of Y, in the dtype of X."""

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        if a.dtype.kind == "f" and b.ndim <= a.ndim and b.size == 1 and b.item() == 3:
            return a * a * a  # as in GELU; NumPy's general power is far slower
        if a.dtype.kind == "f" or b.dtype.kind == "f":
            return np.power(a, b)
        # NumPy refuses negative powers of integers. They are fractions, and so 0, unless the base is ±1.
        whole = np.power(a, np.where(b < 0, b % 2, b).astype(a.dtype))
        return np.where((b < 0) & (np.abs(a) != 1), 0, whole)


class Sum(_Variadic):
    """The sum of any number of tensors."""

    function = np.add


class Mean(_Variadic):
    """The mean of any number of tensors."""

    def evaluate(self, site: Site, *inputs: Array) -> Array:
        return reduce(np.add, inputs) / len(inputs)


class Max(_Variadic):
    """The greatest of any number of tensors, element by element. NaN wins."""

    function = np.maximum

    def propagate(self, site: Site, *inputs: TensorDesc) -> Array | None:
        return map_sizes(lambda *sizes: reduce(partial(larger, may_be_empty=True), sizes), *inputs)


class Min(_Variadic):
    """The least of any number of tensors, element by element. NaN wins."""

    function = np.minimum

    def propagate(self, site: Site, *inputs: TensorDesc) -> Array | None:
        return map_sizes(lambda *sizes: reduce(partial(smaller, may_be_empty=True), sizes), *inputs)
