"""Tensors that are made from sizes, such as positions and masks."""

from typing import Any

import numpy as np

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import cast_to, weak
from compiler_core.builder.sizes import named_size, sizes_value
from compiler_core.builder.staging import int64s, stage, tensor
from compiler_core.builder.types import DTypeLike, ShapeLike, as_dim, as_dtype, as_int, as_shape
from compiler_core.builder.value import Value
from compiler_core.ir import DType

from .constants import constant
from .elementwise import mul, where
from .shapes import unsqueeze


def range(
    start: Any,
    stop: Any,
    step: Any = 1,
    out_dim: str | None = None,
    *,
    dtype: DTypeLike = None,
    device: int | None = None,
) -> Value:
    """start, start + step and so on, before stop. Each is a number, a size or a scalar tensor."""
    bounds = [as_dim(each) if isinstance(each, str) else each for each in (start, stop, step)]
    tensors = [each for each in bounds if isinstance(each, Value)]
    is_float = any(
        x.dtype.is_float if isinstance(x, Value) else isinstance(x, float | np.floating) for x in bounds
    )
    counted = DType.FLOAT32 if is_float else DType.INT64
    result = as_dtype(dtype) if dtype is not None else tensors[0].dtype if tensors else counted
    if is_float and not result.is_float:
        raise BuildError(f"a range of {result} cannot have a float among its bounds")
    counted = result if is_float and result is DType.FLOAT64 else counted
    beside = tensors[0] if tensors else constant(0, device=device)
    ends = [cast_to(x, counted) if isinstance(x, Value) else weak(x, counted, beside) for x in bounds]
    return named_size(cast_to(stage("Range", *ends), result), 0, out_dim)


def shape_to_tensor(shape: ShapeLike, device: int | None = None) -> Value:
    """The sizes as an int64 vector."""
    return sizes_value(as_shape(shape), constant(0, device=device))


def outer(lhs: Value, rhs: Value) -> Value:
    """The product of each element of one vector with each of the other."""
    if (tensor(lhs, "outer").rank, tensor(rhs, "outer").rank) != (1, 1):
        raise BuildError(f"outer takes two vectors, not {lhs.desc} and {rhs.desc}")
    return mul(unsqueeze(lhs, 1), rhs)


def band_part(
    x: Value, num_lower: int | None = None, num_upper: int | None = None, exclude: bool = False
) -> Value:
    """Keeps this many diagonals below and above the main one (None or -1: all), and zeroes the rest.

    With `exclude`, it zeroes that band instead.
    """
    if tensor(x, "band_part").rank < 2:
        raise BuildError(f"band_part takes matrices, not {x.desc}")
    band = stage("Expand", np.array(True), sizes_value(x.shape[-2:], x)) if exclude else x
    if num_lower is not None and as_int(num_lower, "num_lower", least=-1) >= 0:
        band = stage("Trilu", band, int64s(-num_lower), upper=1)
    if num_upper is not None and as_int(num_upper, "num_upper", least=-1) >= 0:
        band = stage("Trilu", band, int64s(num_upper), upper=0)
    return where(band, 0, x) if exclude else band
