"""Normalisations. They differ in the axes over which they take their statistics."""

from math import prod
from typing import Any

import numpy as np

from ..ir import Array, TensorDesc
from ..metadef import Family, Op, Site, at_least, one_of
from ..support.errors import UnsupportedError
from .convolution import per_channel
from .operands import (
    FLAG,
    IMAGE_FORMATS,
    MATRIX_FORMATS,
    axis_of,
    divided,
    dtype_of,
    image,
    is_before,
    require_broadcasts_to,
    require_rank_from,
    require_shape,
)


def _mean(x: Array, axes: tuple[int, ...]) -> Any:
    return x.sum(axes, keepdims=True) / prod(x.shape[axis] for axis in axes)


def standardized(x: Array, first_axis: int, epsilon: float) -> tuple[Array, Array, Array]:
    """`x` with mean 0 and variance 1 over the axes from `first_axis` on, its mean, and 1 / deviation."""
    axes = tuple(range(first_axis, x.ndim))
    mean = _mean(x, axes)
    centred = x - mean
    inverse = 1 / np.sqrt(_mean(centred * centred, axes) + epsilon)
    return centred * inverse, mean, inverse


class _Normalization(Op):
    family = Family.NORMALIZATION


class BatchNormalization(_Normalization):
    """Normalises each channel by a stored mean and variance, then scales and shifts it."""

    ranges = {"training_mode": FLAG, "spatial": FLAG}
    formats = {"X": IMAGE_FORMATS}
    deprecated_attributes = {"spatial": "Opset 9 dropped it: statistics are always by channel."}

    def infer(self, site: Site, x: TensorDesc, *parameters: TensorDesc) -> list[TensorDesc]:
        require_rank_from(x, "X", 1)
        for name, desc in zip(("scale", "B", "input_mean", "input_var"), parameters, strict=True):
            shape = x.dims[1:] if site["spatial"] == 0 and desc.rank > 1 else x.dims[1:2] or (1,)
            require_shape(desc, name, shape, "It takes one value for each channel, which is axis 1 of X.")
        statistics = 4 if is_before(site, 14) else 2 if site["training_mode"] else 0
        return [image(x.dtype, x.dims), *[parameters[2]] * statistics]

    def evaluate(self, site: Site, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Any:
        if is_before(site, 14) and any(site.node.tensor_names[1:]):
            raise UnsupportedError("BatchNormalization in training, before opset 14")
        running = []
        if site["training_mode"]:
            axes, keep = (0, *range(2, x.ndim)), site["momentum"]
            seen = x.mean(axes), x.var(axes)
            running = [old * keep + new * (1 - keep) for old, new in zip((mean, variance), seen, strict=True)]
            mean, variance = seen
        factor = scale / np.sqrt(variance + site["epsilon"])
        y = x * per_channel(factor, x.ndim)
        y += per_channel(bias - mean * factor, x.ndim)
        return y, *running


class InstanceNormalization(_Normalization):
    """Normalises each channel of each sample by its own mean and variance."""

    formats = {"input": IMAGE_FORMATS}

    def infer(self, site: Site, x: TensorDesc, scale: TensorDesc, bias: TensorDesc) -> TensorDesc:
        require_rank_from(x, "input", 2)
        for name, desc in (("scale", scale), ("B", bias)):
            require_shape(desc, name, x.dims[1:2], "It takes one value for each channel.")
        return image(x.dtype, x.dims)

    def evaluate(self, site: Site, x: Array, scale: Array, bias: Array) -> Any:
        return standardized(x, 2, site["epsilon"])[0] * per_channel(scale, x.ndim) + per_channel(bias, x.ndim)


class GroupNormalization(_Normalization):
    """Normalises each group of channels of each sample by its own mean and variance."""

    ranges = {"num_groups": at_least(1)}
    formats = {"X": IMAGE_FORMATS}

    def infer(self, site: Site, x: TensorDesc, scale: TensorDesc, bias: TensorDesc) -> TensorDesc:
        require_rank_from(x, "X", 2)
        divided(x.dims[1], site["num_groups"], "num_groups", "the number of channels")
        count, each = (site["num_groups"], "group") if is_before(site, 21) else (x.dims[1], "channel")
        for name, desc in (("scale", scale), ("bias", bias)):
            require_shape(desc, name, (count,), f"At this opset it takes one value for each {each}.")
        return image(x.dtype, x.dims)

    def evaluate(self, site: Site, x: Array, scale: Array, bias: Array) -> Any:
        groups = site["num_groups"]
        if is_before(site, 21):
            scale, bias = scale.repeat(x.shape[1] // groups), bias.repeat(x.shape[1] // groups)
        y = standardized(x.reshape(len(x), groups, prod(x.shape[1:]) // groups), 2, site["epsilon"])[0]
        return y.reshape(x.shape) * per_channel(scale, x.ndim) + per_channel(bias, x.ndim)


class LayerNormalization(_Normalization):
    """Normalises over the axes from `axis` on, then scales and shifts."""

    formats = {"X": MATRIX_FORMATS}

    def infer(
        self, site: Site, x: TensorDesc, scale: TensorDesc, bias: TensorDesc | None = None
    ) -> list[TensorDesc]:
        axis = axis_of(site["axis"], x.rank)
        require_broadcasts_to(scale, "Scale", x.dims)
        require_broadcasts_to(bias, "B", x.dims)
        statistic = TensorDesc(dtype_of(site, "stash_type"), x.dims[:axis] + (1,) * (x.rank - axis))
        return [x, statistic, statistic]

    def evaluate(self, site: Site, x: Array, scale: Array, bias: Array | None = None) -> tuple[Array, ...]:
        y, mean, inverse = standardized(x, axis_of(site["axis"], x.ndim), site["epsilon"])
        y *= scale
        if bias is not None:
            y += bias
        return y, mean, inverse


class RMSNormalization(_Normalization):
    """Divides by the root of the mean square over the axes from `axis` on, then scales."""

    formats = {"X": MATRIX_FORMATS}

    def infer(self, site: Site, x: TensorDesc, scale: TensorDesc) -> TensorDesc:
        axis_of(site["axis"], x.rank)
        require_broadcasts_to(scale, "scale", x.dims)
        return TensorDesc(scale.dtype, x.shape, x.format)

    def evaluate(self, site: Site, x: Array, scale: Array) -> Any:
        axes = tuple(range(axis_of(site["axis"], x.ndim), x.ndim))
        return rms_norm(x, scale, axes, site["epsilon"])


def rms_norm(x: Array, scale: Array, axes: tuple[int, ...], epsilon: float) -> Any:
    return x / np.sqrt(_mean(x * x, axes) + epsilon) * scale


class LpNormalization(_Normalization):
    """Scales to a norm of 1 along an axis. Zeros stay zeros."""

    ranges = {"p": one_of(1, 2)}

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        axis_of(site["axis"], x.rank)
        return x

    def evaluate(self, site: Site, x: Array) -> Any:
        norm = np.linalg.norm(x, site["p"], site["axis"], keepdims=True)
        return np.where(norm == 0, 0, x / norm)


class LRN(_Normalization):
    """Local response normalisation: damps each element by the squares in the channels around it."""

    ranges = {"size": at_least(1)}

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        require_rank_from(x, "X", 2)
        return image(x.dtype, x.dims)

    def evaluate(self, site: Site, x: Array) -> Any:
        size = site["size"]
        squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
        nearby = sum(squares[:, start : start + x.shape[1]] for start in range(size))
        return x / (site["bias"] + site["alpha"] / size * nearby) ** site["beta"]
