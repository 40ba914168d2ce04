"""Activation functions. Each passes NaN on, so that a fault stays visible downstream."""

from math import pi, sqrt
from typing import Any

import ml_dtypes
import numpy as np

from ..ir import Array, DType, TensorDesc
from ..metadef import Family, Op, Site, one_of
from .elementwise import _Binary, _Unary
from .functions import erf
from .operands import MATRIX_FORMATS, axis_of, is_before, require_broadcasts_to, require_scalar, require_shape


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Any:
    return np.logaddexp(x, 0)


def gelu(x: Array, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * sqrt(0.5)))


def softmax(x: Array, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))  # shifted, so that none overflows
    powers /= powers.sum(axis, keepdims=True)
    return powers


class _Activation(_Unary):
    family = Family.ACTIVATION


class Relu(_Activation):
    """max(x, 0)."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.maximum(x, 0)


class LeakyRelu(_Activation):
    """x, or alpha × x below zero."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.where(x < 0, x * site["alpha"], x)


class ThresholdedRelu(_Activation):
    """x above alpha, and 0 elsewhere."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.where(x > site["alpha"], x, 0)


class PRelu(_Binary):
    """x, or slope × x below zero, where the slope is a tensor."""

    family = Family.ACTIVATION

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        require_broadcasts_to(b, "slope", a.dims)
        return a

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return np.where(a < 0, a * b, a)


def default_bounds(dtype: DType) -> tuple[Any, Any]:
    """What a bound of Clip is if it is left out. ONNX makes it finite, so no infinity gets through."""
    if dtype.is_float:
        return -float(ml_dtypes.finfo(dtype.numpy).max), float(ml_dtypes.finfo(dtype.numpy).max)
    return np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max


class Clip(_Activation):
    """Limits x to the range from min to max. If they cross, max wins."""

    moved = {"min": "min", "max": "max"}

    def infer(
        self, site: Site, x: TensorDesc, low: TensorDesc | None = None, high: TensorDesc | None = None
    ) -> TensorDesc:
        require_scalar(low, "min")
        require_scalar(high, "max")
        return x

    def evaluate(self, site: Site, x: Array, low: Array | None = None, high: Array | None = None) -> Any:
        assert site.inputs[0] is not None
        least, most = default_bounds(site.inputs[0].origin.dtype)
        x = np.maximum(x, least if low is None else low.reshape(()))
        return np.minimum(x, most if high is None else high.reshape(()))


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return sigmoid(x)


class HardSigmoid(_Activation):
    """alpha × x + beta, limited to the range from 0 to 1."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.clip(x * site["alpha"] + site["beta"], 0, 1)


class Tanh(_Activation):
    """The hyperbolic tangent."""

    function = np.tanh


class Swish(_Activation):
    """x × sigmoid(alpha × x), also known as SiLU."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return x * sigmoid(x * site["alpha"])


class HardSwish(_Activation):
    """x × clip(x / 6 + 0.5, 0, 1)."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return x * np.clip(x / 6 + 0.5, 0, 1)


class Gelu(_Activation):
    """x times the normal distribution function of x, exactly or through tanh."""

    ranges = {"approximate": one_of("none", "tanh")}

    def evaluate(self, site: Site, x: Array) -> Any:
        return gelu(x, site["approximate"])


class _Gated(_Binary):
    family = Family.ACTIVATION

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        require_shape(b, "B", a.dims, "The gate and the value are not broadcast.")
        return a


class SwiGLU(_Gated):
    """Swish(A) × B."""

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return a * sigmoid(a * site["alpha"]) * b


class GeGLU(_Gated):
    """Gelu(A) × B."""

    ranges = Gelu.ranges

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return gelu(a, site["approximate"]) * b


class Mish(_Activation):
    """x × tanh(softplus(x))."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return x * np.tanh(softplus(x))


class Elu(_Activation):
    """x, or alpha × (exp(x) - 1) below zero."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.where(x < 0, site["alpha"] * np.expm1(x), x)


class Selu(_Activation):
    """Elu times gamma."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return site["gamma"] * np.where(x < 0, site["alpha"] * np.expm1(x), x)


class Celu(_Activation):
    """x, or alpha × (exp(x / alpha) - 1) below zero."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.where(x < 0, site["alpha"] * np.expm1(x / site["alpha"]), x)


class Softplus(_Activation):
    """log(1 + exp(x))."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return softplus(x)


class Softsign(_Activation):
    """x / (1 + |x|)."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return x / (1 + np.abs(x))


class Shrink(_Activation):
    """0 within lambd of zero; elsewhere x, moved towards zero by bias."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return np.where(
            x < -site["lambd"], x + site["bias"], np.where(x > site["lambd"], x - site["bias"], 0)
        )


class _AlongAxis(Op):
    family = Family.ACTIVATION

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        axis_of(site["axis"], x.rank)
        return x

    def evaluate(self, site: Site, x: Array) -> Any:
        axis = axis_of(site["axis"], x.ndim)
        if not x.size:
            return x
        if is_before(site, 13):  # it then took all the axes from `axis` on as one
            return self.along(x.reshape(*x.shape[:axis], -1), axis).reshape(x.shape)
        return self.along(x, axis)

    def along(self, x: Array, axis: int) -> Any:
        raise NotImplementedError


class Softmax(_AlongAxis):
    """exp(x), scaled so that it sums to 1 along an axis."""

    formats = {"input": MATRIX_FORMATS}

    def along(self, x: Array, axis: int) -> Any:
        return softmax(x, axis)


class LogSoftmax(_AlongAxis):
    """The logarithm of Softmax."""

    def along(self, x: Array, axis: int) -> Any:
        shifted = x - x.max(axis, keepdims=True)
        others = np.exp(shifted)
        np.put_along_axis(others, x.argmax(axis, keepdims=True), 0, axis)  # its 1 would swamp a small rest
        return shifted - np.log1p(others.sum(axis, keepdims=True))


class Hardmax(_AlongAxis):
    """1 at the first greatest element along an axis, and 0 elsewhere."""

    def along(self, x: Array, axis: int) -> Any:
        result = np.zeros_like(x)
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
        return result
