"""The rules of `fuse_ops` that fold a scale and a shift for each channel into the layer before them.

    s·(W∗x + b) + t  =  (s·W)∗x + (s·b + t)

BatchNorm is such a pair, with s = γ/√(σ² + ε) and t = β − s·μ. The new weights are new constants, so
another layer that shares the old ones is not affected.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from compiler_core.ir import Array, DType
from compiler_core.ir.dtypes import HALVES
from compiler_core.metadef import Trait
from compiler_core.rewrite import Builder, Reason, Tensor, any_of, constant, op, require, rule

from .helpers import is_float, require_attribute

MAX_FACTOR = 1e4  # a more extreme one stays in the graph, where `assign_precision` can see it
FAINTEST_HALF = 2**-10  # if the largest weight is below this, most are subnormal in float16
NEARBY = 8  # nodes; a longer search would take quadratic time along a chain

_CONV = any_of(["Conv", "ConvTranspose"]).named("layer")


def _is_dense(layer: Tensor) -> bool:
    """A product with a matrix of weights, to which at most a bias has been added."""
    weights = layer.operand(1)
    bare = not layer["activation"] and not layer.input(3)
    return is_float(layer) and bare and weights.is_constant and weights.rank == 2


_DENSE = any_of(["Gemm", "MatMul", "FusedMatMul"]).named("layer").where(_is_dense)


def _channel_axis(layer: Tensor) -> int:
    return 1 if layer.op.startswith("Conv") else layer.rank - 1


def _per_channel(layer: Tensor, operand: Tensor) -> Array:
    """The values of a constant that is broadcast against the layer's result, one for each channel."""
    axis = _channel_axis(layer)
    padded = (1,) * (layer.rank - operand.rank) + operand.shape
    varies = [index for index, size in enumerate(padded) if size != 1]
    fits = len(padded) == layer.rank and varies in ([], [axis]) and padded[axis] in (1, layer.shape[axis])
    require(fits, Reason.WRONG_SHAPE, f"{operand} is not one number for each channel of {layer}", operand)
    return operand.value.astype(np.float64).ravel()


def _scaling(layer: Tensor, scale: Array) -> Callable[[Array], Array]:
    """Scales each output channel of the layer's weights, wherever its op keeps them."""
    groups = layer["group"]
    if layer.op == "ConvTranspose":  # Cin × Cout/groups × …
        rows = scale.reshape(groups, 1, -1, 1)
        return lambda w: (w.reshape(groups, len(w) // groups, w.shape[1], -1) * rows).reshape(w.shape)
    if layer.op == "Conv" or layer["transB"]:  # Cout × …
        return lambda w: w * scale.reshape(-1, *[1] * (w.ndim - 1))
    return lambda w: w * scale


def _fold(g: Builder, layer: Tensor, at: Tensor, scale: Array | None, shift: Array | None) -> Tensor:
    x, weights, bias = layer.operand(0), layer.operand(1), layer.input(2)
    channels = layer.shape[_channel_axis(layer)]
    require(isinstance(channels, int) and channels, Reason.WRONG_SHAPE, f"{layer} has no fixed width", layer)
    zeros = np.zeros(layer.desc.with_shape((channels,)).sizes)
    attrs = dict(layer.node.attrs)
    new_bias = None if bias is None else bias.value.astype(np.float64) * attrs.pop("beta", 1.0)
    if scale is not None:
        _check_range(weights, scale, at)
        exact = (zeros + scale).astype(np.result_type(weights.dtype.numpy, np.float32))
        weights = g.derive(_scaling(layer, exact), weights, shape=weights.shape, dtype=weights.dtype)
        new_bias = None if new_bias is None else new_bias * scale
    if shift is not None:
        new_bias = zeros + shift + (0 if new_bias is None else new_bias)
        attrs.pop("beta", None)
    if new_bias is None:
        return g.add(layer.op, x, weights, **attrs)
    stored = new_bias.astype(layer.dtype.numpy)
    require(np.isfinite(stored).all(), Reason.WRONG_VALUE, f"the new bias is not finite in {layer.dtype}", at)
    return g.add("FusedMatMul" if layer.op == "MatMul" else layer.op, x, weights, g.constant(stored), **attrs)


def _check_range(weights: Tensor, scale: Array, at: Tensor) -> None:
    """Only half floats are at risk, and only they are read for this."""
    factor = largest = float(np.abs(scale).max())
    if weights.dtype in HALVES:
        largest *= max(map(abs, weights.weight.range))
    finite = np.isfinite(np.array(largest).astype(weights.dtype.numpy))
    require(finite, Reason.WRONG_VALUE, f"the scaled weights are not finite in {weights.dtype}", at)
    fades = weights.dtype is DType.FLOAT16 and factor < 1 and 0 < largest < FAINTEST_HALF
    require(not fades, Reason.WRONG_VALUE, "the scaled weights are too small for float16's precision", at)


def _fold_batchnorm(g: Builder, norm: Tensor, layer: Tensor) -> Tensor:
    require_attribute(norm, "training_mode", 0)
    message = f"{norm} normalises axis 1, which is not the channels of {layer}"
    require(_channel_axis(layer) == 1, Reason.WRONG_SHAPE, message, norm)
    gamma, beta, mean, variance = (norm.operand(index).value.astype(np.float64) for index in range(1, 5))
    scale = gamma / np.sqrt(variance + norm["epsilon"])
    return _fold(g, layer, norm, scale, beta - mean * scale)


def _fold_scale(g: Builder, root: Tensor, layer: Tensor, by: Tensor) -> Tensor:
    values = _per_channel(layer, by)
    factors = values if root.op == "Mul" else 1 / values
    moderate = 1 / MAX_FACTOR <= np.abs(factors).max() <= MAX_FACTOR
    require(moderate, Reason.WRONG_VALUE, f"weights scaled by {by} might not survive half precision", by)
    # 900 / 100 is 9, but a sum of products with weights / 100 may be 8.9999995.
    cut = _truncation_of(root)
    require(cut is None, Reason.WRONG_VALUE, f"{cut} would turn the fold's rounding into a whole step", root)
    return _fold(g, layer, by, factors, None)


def _truncation_of(root: Tensor) -> str | None:
    """The name of a node nearby that drops the fraction of this tensor."""
    editor, waiting = root.editor, deque([root.node])
    for _ in range(NEARBY):
        for user in editor.users(waiting.popleft().id) if waiting else ():
            if user.op in ("Floor", "Ceil") or (user.op == "Cast" and user.desc().dtype.is_integer):
                return user.name
            if editor.registry.traits(user) & (Trait.ELEMENTWISE | Trait.VIEW) or user.op == "Transpose":
                waiting.append(user)
    return None


def _fold_shift(g: Builder, root: Tensor, layer: Tensor, by: Tensor) -> Tensor:
    values = _per_channel(layer, by)
    return _fold(g, layer, by, None, values if root.op == "Add" else -values)


@rule(op.BatchNormalization(_CONV))
def conv_batchnorm(g: Builder, root: Tensor, layer: Tensor) -> Tensor:
    """Folds BatchNorm into the weights and the bias of the convolution before it."""
    return _fold_batchnorm(g, root, layer)


@rule(any_of(["Mul", "Div"], _CONV, constant("by")))
def conv_scale(g: Builder, root: Tensor, layer: Tensor, by: Tensor) -> Tensor:
    """Folds a factor for each channel into the weights of the convolution before it."""
    return _fold_scale(g, root, layer, by)


@rule(any_of(["Add", "Sub"], _CONV, constant("by")))
def conv_bias(g: Builder, root: Tensor, layer: Tensor, by: Tensor) -> Tensor:
    """Folds a shift for each channel into the bias of the convolution before it."""
    return _fold_shift(g, root, layer, by)


@rule(op.BatchNormalization(_DENSE))
def dense_batchnorm(g: Builder, root: Tensor, layer: Tensor) -> Tensor:
    """Folds BatchNorm into the weights and the bias of the Gemm or MatMul before it."""
    return _fold_batchnorm(g, root, layer)


@rule(any_of(["Mul", "Div"], _DENSE, constant("by")))
def dense_scale(g: Builder, root: Tensor, layer: Tensor, by: Tensor) -> Tensor:
    """Folds a factor for each column into the weights of the Gemm or MatMul before it."""
    return _fold_scale(g, root, layer, by)


@rule(any_of(["Add", "Sub"], _DENSE, constant("by")))
def dense_bias(g: Builder, root: Tensor, layer: Tensor, by: Tensor) -> Tensor:
    """Folds a shift for each column into the bias of the Gemm or MatMul before it."""
    return _fold_shift(g, root, layer, by)


RULES = (conv_batchnorm, conv_scale, conv_bias, dense_batchnorm, dense_scale, dense_bias)
