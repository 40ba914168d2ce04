"""What elementwise ops share: they broadcast their inputs, and work on sizes as they do on numbers."""

from collections.abc import Callable
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from ..ir import Array, DType, Format, TensorDesc
from ..metadef import Family, Op, Site, Trait
from .sizes import broadcast


def broadcast_result(dtype: DType, *inputs: TensorDesc) -> TensorDesc:
    shape = broadcast(desc.dims for desc in inputs)
    is_image = len(shape) == 4 and any(desc.format is Format.NCHW for desc in inputs)
    return TensorDesc(dtype, shape, Format.NCHW if is_image else Format.ND)


def map_sizes(function: Callable[..., Any], *inputs: TensorDesc) -> Array | None:
    """Applies a function to known elements, symbolic ones included. It gives None where it cannot tell."""
    values = [desc.value.astype(object) for desc in inputs if desc.value is not None]
    if len(values) < len(inputs):
        return None
    result = np.asarray(np.frompyfunc(function, len(values), 1)(*values), object)
    return None if any(each is None for each in result.flat) else result


class _Unary(Op):
    family = Family.ARITHMETIC
    traits = Trait.ELEMENTWISE
    function: ClassVar[np.ufunc]

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return x

    def evaluate(self, site: Site, x: Array, *others: Any, **unused: Any) -> Any:
        return self.function(x)


class _Binary(Op):
    family = Family.ARITHMETIC
    traits = Trait.ELEMENTWISE
    function: ClassVar[np.ufunc]
    result: ClassVar[DType | None] = None  # that of the first input unless set

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        return broadcast_result(self.result or a.dtype, a, b)

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return self.function(a, b)

    def propagate(self, site: Site, a: TensorDesc, b: TensorDesc) -> Array | None:
        return map_sizes(self.of_sizes, a, b)

    def of_sizes(self, a: Any, b: Any) -> Any:
        """The result for two sizes that may be symbolic, or None."""
        return None


class _Variadic(Op):
    family = Family.ARITHMETIC
    traits = Trait.ELEMENTWISE | Trait.COMMUTATIVE
    function: ClassVar[np.ufunc]

    def infer(self, site: Site, *inputs: TensorDesc) -> TensorDesc:
        return broadcast_result(inputs[0].dtype, *inputs)

    def evaluate(self, site: Site, *inputs: Array) -> Array:
        return reduce(self.function, inputs)
