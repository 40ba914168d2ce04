"""The dtype in which an op takes operands of different dtypes.

It is always one of theirs: that of the highest category (bool < unsigned < signed < float) and, within it, of
the greatest width. An operand that does not fit it is an error, and never a reason to widen. Python's numbers
and NumPy's arrays are weak: they have no say, and must be representable in it.
"""

from typing import Any

import ml_dtypes

from ..ir import DType, Sym, Weight
from .errors import BuildError
from .literals import as_array, converted, holds_floats, integer_range
from .sizes import size_value
from .staging import common_device, stage, stage_weight
from .value import Value

ValueLike = Any  # a value, or something weak: a number, a size, nested lists or an array


def promote(op: str, *operands: ValueLike) -> list[Value]:
    """The operands as values of one dtype, on one device."""
    strong = [each for each in operands if isinstance(each, Value)]
    if not strong:
        raise BuildError(f"no operand of {op} is a value of the graph, so it has no dtype; use ops.constant")
    common_device(op, strong)
    dtype = max((each.dtype for each in strong), key=lambda each: (_category(each), each.bits))
    for each in strong:
        if not fits(each.dtype, dtype):
            raise BuildError(f"{op} cannot promote {each.dtype} to {dtype} safely; cast one of its operands")
    return [
        cast_to(each, dtype) if isinstance(each, Value) else weak(each, dtype, strong[0]) for each in operands
    ]


def _category(dtype: DType) -> int:
    return 3 if dtype.is_float else 1 if dtype.is_unsigned else 2 if dtype.is_integer else 0


def fits(dtype: DType, into: DType) -> bool:
    """Whether promotion may make the one into the other. An integer fits a float that is as wide."""
    if dtype is into or (dtype is DType.BOOL and _category(into)):
        return True
    if dtype.is_integer and into.is_integer:
        (low, high), (least, most) = integer_range(dtype), integer_range(into)
        return least <= low and high <= most
    if dtype.is_float and into.is_float:
        own, other = ml_dtypes.finfo(dtype.numpy), ml_dtypes.finfo(into.numpy)
        return own.nmant <= other.nmant and float(own.max) <= float(other.max)
    return dtype.is_integer and into.is_float and dtype.bits <= into.bits


def cast_to(x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else stage("Cast", x, to=dtype)


def weak(operand: ValueLike, dtype: DType, beside: Value) -> Value:
    """A number, a size or an array in this dtype, on the device of another operand."""
    if isinstance(operand, Sym):
        return cast_to(size_value(operand, beside), dtype)
    array = as_array(operand)
    if holds_floats(array) and array.size and not dtype.is_float:
        raise BuildError(f"a float cannot take the dtype {dtype} of the tensor beside it; cast the tensor")
    return stage_weight(Weight.of(converted(array, dtype, exact_integers=True)), beside.device, like=[beside])
