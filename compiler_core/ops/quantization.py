"""Quantised tensors, where an integer q stands for (q - zero point) × scale, and products of them.

Integer products go through BLAS in float64, whose 53 bits hold any int32 sum exactly.
"""

from typing import Any

import ml_dtypes
import numpy as np

from ..ir import Array, DType, Format, TensorDesc
from ..ir.dims import ceil_divide
from ..ir.dtypes import HALVES
from ..metadef import Family, InferenceError, Op, Site, at_least
from .casts import cast
from .convolution import convolution_shape, convolve, per_channel
from .matrix import matmul, product_shape
from .operands import (
    FLAG,
    IMAGE_FORMATS,
    MATRIX_FORMATS,
    axis_of,
    dtype_of,
    image,
    require_scalar,
    require_shape,
    with_size,
)
from .windows import WINDOW_RANGES


def _check_parameter(site: Site, x: TensorDesc, parameter: TensorDesc | None, where: str) -> None:
    """A scale or zero point is one value for the tensor, for each slice along an axis, or for each block."""
    if parameter is None or not parameter.is_static or parameter.elements == 1:
        return
    axis, block = axis_of(site["axis"], x.rank), site["block_size"]
    if block:
        shape = with_size(x.dims, axis, ceil_divide(x.dims[axis], block))
        require_shape(
            parameter, where, shape, f"It takes one value for each block of {block} along axis {axis}."
        )
    else:
        require_shape(
            parameter, where, (x.dims[axis],), f"It takes one value, or one for each slice of axis {axis}."
        )


def _spread(site: Site, x: Array, parameter: Array | None) -> Any:
    """A scale or zero point in a shape that broadcasts against `x`."""
    values: Array = np.zeros((), np.float32) if parameter is None else parameter.astype(np.float32)
    if values.size == 1:
        return values.reshape(())
    axis = site["axis"] % x.ndim
    if site["block_size"]:
        return values.take(np.arange(x.shape[axis]) // site["block_size"], axis)
    return values.reshape(len(values), *(1,) * (x.ndim - 1 - axis))


def saturated(x: Array, dtype: DType) -> Array:
    limits = ml_dtypes.iinfo(dtype.numpy)
    return cast(np.clip(x, limits.min, limits.max), dtype)


class _Scaling(Op):
    family = Family.CONVERSION
    ranges = {"block_size": at_least(0), "saturate": FLAG}
    formats = {"x": IMAGE_FORMATS + MATRIX_FORMATS}


class QuantizeLinear(_Scaling):
    """round(x / scale) + zero point, limited to the range of the narrow dtype."""

    def infer(
        self, site: Site, x: TensorDesc, scale: TensorDesc, zero: TensorDesc | None = None
    ) -> TensorDesc:
        _check_parameter(site, x, scale, "y_scale")
        _check_parameter(site, x, zero, "y_zero_point")
        dtype = dtype_of(site, "output_dtype", zero.dtype if zero else DType.UINT8)
        if zero and zero.dtype is not dtype:
            message = f"output_dtype is {dtype} but the zero point is {zero.dtype}"
            raise InferenceError(message, where="output_dtype", expected=zero.dtype, actual=dtype)
        return TensorDesc(dtype, x.shape, x.format)

    def evaluate(self, site: Site, x: Array, scale: Array, zero: Array | None = None) -> Array:
        descs = [desc for desc in site.inputs if desc]
        dtype = dtype_of(site, "output_dtype", DType.UINT8 if zero is None else descs[2].dtype)
        steps = x.astype(np.float32, copy=False) / _spread(site, x, scale)
        if (precision := dtype_of(site, "precision", descs[1].dtype)) in HALVES:
            steps = steps.astype(precision.numpy).astype(np.float32)
        if dtype.is_integer:
            return saturated(np.rint(steps) + _spread(site, x, zero), dtype)
        return cast(steps if zero is None else steps + _spread(site, x, zero), dtype, site["saturate"])


class DequantizeLinear(_Scaling):
    """(x - zero point) × scale."""

    def infer(
        self, site: Site, x: TensorDesc, scale: TensorDesc, zero: TensorDesc | None = None
    ) -> TensorDesc:
        _check_parameter(site, x, scale, "x_scale")
        _check_parameter(site, x, zero, "x_zero_point")
        default = DType.FLOAT32 if scale.dtype is DType.FLOAT8_E8M0 else scale.dtype
        return TensorDesc(dtype_of(site, "output_dtype", default), x.shape, x.format)

    def evaluate(self, site: Site, x: Array, scale: Array, zero: Array | None = None) -> Any:
        return (x.astype(np.float32) - _spread(site, x, zero)) * _spread(site, x, scale)


class DynamicQuantizeLinear(_Scaling):
    """Quantises to uint8 with the scale and zero point that just cover the input's range, and zero."""

    def infer(self, site: Site, x: TensorDesc) -> list[TensorDesc]:
        return [TensorDesc(DType.UINT8, x.shape, x.format), x.with_shape(()), TensorDesc(DType.UINT8, ())]

    def evaluate(self, site: Site, x: Array) -> tuple[Array, ...]:
        low, high = x.min(initial=0), x.max(initial=0)
        scale = (high - low) / 255 if high > low else np.float32(1)  # any scale serves for zeros
        zero = np.rint(-low / scale)
        return (
            saturated(np.rint(x / scale) + zero, DType.UINT8),
            np.asarray(scale),
            saturated(zero, DType.UINT8),
        )


def _centred(x: Array, zero: Array | None) -> Any:
    return x.astype(np.float64) - (0 if zero is None else zero.astype(np.float64))


def _lined_up(parameter: Array | None, trailing: int) -> Any:
    """One value for all, or a list that belongs to the axis which has `trailing` axes after it."""
    if parameter is None or parameter.ndim > 1:
        return parameter
    return parameter.reshape(() if parameter.size == 1 else (-1, *(1,) * trailing))


def integer_matmul(a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Any:
    return matmul(_centred(a, _lined_up(a_zero, 1)), _centred(b, _lined_up(b_zero, 0)))


def integer_conv(site: Site, x: Array, w: Array, x_zero: Array | None, w_zero: Array | None) -> Array:
    return convolve(site, _centred(x, x_zero), _centred(w, _lined_up(w_zero, w.ndim - 1)))


def _requantized(sums: Array, factor: Array, zero: Array) -> Array:
    dtype, steps = DType.from_numpy(zero.dtype), sums.astype(np.float32) * factor
    shift = _lined_up(zero, 1).astype(np.float32)
    return saturated(np.rint(steps) + shift, dtype) if dtype.is_integer else cast(steps + shift, dtype)


class MatMulInteger(Op):
    """The matrix product of 8-bit integers less their zero points, in int32."""

    family = Family.MATRIX
    formats = {"A": MATRIX_FORMATS, "B": MATRIX_FORMATS}

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc, *zeros: TensorDesc | None) -> TensorDesc:
        return TensorDesc(DType.INT32, product_shape(a, b))

    def evaluate(
        self, site: Site, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
    ) -> Any:
        return integer_matmul(a, b, a_zero, b_zero).astype(np.int64)  # so that an overflow wraps around


class QLinearMatMul(Op):
    """The matrix product of quantised tensors, quantised again."""

    family = Family.MATRIX
    formats = {"a": MATRIX_FORMATS, "b": MATRIX_FORMATS}

    def infer(self, site: Site, *inputs: TensorDesc) -> TensorDesc:
        a, _, _, b, *_, y_zero = inputs
        return y_zero.with_shape(product_shape(a, b))

    def evaluate(self, site: Site, *inputs: Array) -> Array:
        a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
        factor = _lined_up(a_scale, 1) * _lined_up(b_scale, 0) / _lined_up(y_scale, 1)
        return _requantized(integer_matmul(a, b, a_zero, b_zero), factor, y_zero)


class ConvInteger(Op):
    """The convolution of 8-bit integers less their zero points, in int32."""

    family = Family.CONVOLUTION
    ranges = WINDOW_RANGES
    formats = {"x": IMAGE_FORMATS, "w": (Format.FRACTAL_Z,)}

    def infer(
        self,
        site: Site,
        x: TensorDesc,
        w: TensorDesc,
        x_zero: TensorDesc | None = None,
        w_zero: TensorDesc | None = None,
    ) -> TensorDesc:
        require_scalar(x_zero, "x_zero_point")
        return image(DType.INT32, convolution_shape(site, x, w, None))

    def evaluate(
        self, site: Site, x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None
    ) -> Array:
        return integer_conv(site, x, w, x_zero, w_zero).astype(np.int64)  # so that an overflow wraps around


class QLinearConv(Op):
    """The convolution of quantised tensors, with an int32 bias, quantised again."""

    family = Family.CONVOLUTION
    ranges = WINDOW_RANGES
    formats = {"x": IMAGE_FORMATS, "w": (Format.FRACTAL_Z,)}

    def infer(self, site: Site, *inputs: TensorDesc) -> TensorDesc:
        x, x_scale, x_zero, w, _, _, y_scale, y_zero, *bias = inputs
        scalars = {"x_scale": x_scale, "x_zero_point": x_zero, "y_scale": y_scale, "y_zero_point": y_zero}
        for name, desc in scalars.items():
            require_scalar(desc, name)
        return image(y_zero.dtype, convolution_shape(site, x, w, bias[0] if bias else None))

    def evaluate(self, site: Site, *inputs: Array) -> Array:
        x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
        sums = integer_conv(site, x, w, x_zero, w_zero)
        if bias and bias[0] is not None:
            sums += per_channel(bias[0], x.ndim)
        return _requantized(sums, x_scale * _lined_up(w_scale, x.ndim - 2) / y_scale, y_zero)
