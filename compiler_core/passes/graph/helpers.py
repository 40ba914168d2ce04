"""Checks on matched tensors, and small replacements, that the rules of several passes share."""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from compiler_core.ir import DType, Shape, Sym
from compiler_core.ir.dims import format_shape
from compiler_core.ir.dtypes import FLOATS
from compiler_core.rewrite import Builder, Pattern, Reason, RefusedError, Tensor, any_of, require, var
from compiler_core.rewrite.patterns import PatternLike


def is_float(tensor: Tensor) -> bool:
    return tensor.dtype in FLOATS


def _is_number(tensor: Tensor) -> bool:
    return tensor.desc.constant is not None and tensor.desc.elements == 1


def number(name: str = "") -> Pattern:
    """A constant with one element."""
    return var(name).where(_is_number)


def scalar(tensor: Tensor) -> float:
    value = tensor.value
    require(value.size == 1, Reason.WRONG_SHAPE, f"{tensor} is not a single number", tensor)
    return float(value.item())


def integers(tensor: Tensor | None) -> list[int] | None:
    return None if tensor is None else [int(each) for each in tensor.value.ravel()]


def require_number(found: float, expected: float, at: Tensor) -> None:
    """A number that a float holds exactly must be exact. Others may be off by the rounding of their dtype."""
    tolerance = max(float(ml_dtypes.finfo(at.dtype.numpy).eps), 2e-6) if at.dtype in FLOATS else 0
    exact = expected * 4 == round(expected * 4)
    close = found == expected if exact else math.isclose(found, expected, rel_tol=tolerance)
    require(close, Reason.WRONG_VALUE, f"{at} has {found:.7g} where the formula has {expected:.7g}", at)


def require_value(tensor: Tensor, expected: float) -> None:
    require_number(scalar(tensor), expected, tensor)


def require_attribute(tensor: Tensor, name: str, *allowed: object) -> None:
    message = f"{tensor} has {name}={tensor[name]}, not {' or '.join(map(str, allowed))}"
    require(tensor[name] in allowed, Reason.WRONG_ATTRIBUTE, message, tensor)


def require_shape(tensor: Tensor, shape: Shape) -> None:
    message = f"{tensor} is {format_shape(tensor.shape)}, not {format_shape(shape)}"
    require(tensor.shape == shape, Reason.WRONG_SHAPE, message, tensor)


def scaled(x: PatternLike, name: str) -> Pattern:
    """`x` times a number, or divided by one. `factor` tells by how much."""
    return any_of(["Mul", "Div"], x, number()).named(name)


def factor(scaling: Tensor | None) -> float:
    if scaling is None:
        return 1.0
    numbers = [each for each in scaling.inputs if each and _is_number(each)]
    require(len(numbers) == 1, Reason.WRONG_VALUE, f"both operands of {scaling} are numbers", scaling)
    value = scalar(numbers[0])
    require(math.isfinite(value) and value != 0, Reason.WRONG_VALUE, f"{scaling} scales by {value}", scaling)
    return value if scaling.op == "Mul" else 1 / value


def reduced_axes(reduction: Tensor) -> list[int]:
    """The axes, sorted, of a reduction that keeps its rank, so that its result lines up with its input."""
    require_attribute(reduction, "keepdims", 1)
    axes = integers(reduction.input(1))
    if not axes:
        require_attribute(reduction, "noop_with_empty_axes", 0)
    return sorted({axis % reduction.rank for axis in axes or range(reduction.rank)})


def permutation(transpose: Tensor) -> tuple[int, ...]:
    return tuple(axis % transpose.rank for axis in transpose["perm"] or reversed(range(transpose.rank)))


def transposed(g: Builder, x: Tensor, perm: Sequence[int]) -> Tensor:
    return x if list(perm) == sorted(perm) else g.add("Transpose", x, perm=tuple(perm))


def reshape_target(source: Shape | None, shape: Shape | None) -> list[int] | None:
    """A constant target that turns `source` into `shape` whatever the symbols are, if there is one."""
    if shape is None:
        return None
    symbolic = [axis for axis, size in enumerate(shape) if isinstance(size, Sym)]
    if symbolic and 0 in shape:
        return None
    if all(source is not None and source[axis : axis + 1] == (shape[axis],) for axis in symbolic):
        return [0 if isinstance(size, Sym) else size for size in shape]  # 0 copies the input's size
    return [-1 if isinstance(size, Sym) else size for size in shape] if len(symbolic) == 1 else None


def reshaped(g: Builder, x: Tensor, like: Tensor) -> Tensor:
    if x.desc.shape == like.shape:
        return x
    target = reshape_target(x.desc.shape, like.shape)
    if target is None:
        raise RefusedError(Reason.WRONG_SHAPE, f"no constant can stand for {format_shape(like.shape)}", like)
    return g.add("Reshape", x, int64s(g, target), allowzero=1 if 0 in like.shape else None)


def int64s(g: Builder, values: Sequence[int]) -> Tensor:
    return g.constant(np.array(values, DType.INT64.numpy))
