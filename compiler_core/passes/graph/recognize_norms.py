"""The rules of `recognize` for LayerNorm and RMSNorm.

    x ─► ReduceMean ─► Sub ─► Pow ─► ReduceMean ─► Add ─► Sqrt ─► Div ─► Mul ─► Add
    ──►    x ─► LayerNormalization(scale, bias)

First the part up to Div becomes a norm with a scale of 1. The Mul and the Add then join it one by one,
so a model that lacks either, or uses the tensor between them, needs no pattern of its own.
"""

import numpy as np

from compiler_core.ir import DType
from compiler_core.ir.dims import is_static
from compiler_core.rewrite import (
    Builder,
    Pattern,
    Reason,
    RefusedError,
    Tensor,
    any_of,
    either,
    op,
    optional,
    require,
    rule,
    var,
)
from compiler_core.rewrite.patterns import PatternLike

from .helpers import is_float, number, reduced_axes, require_value, scalar


def _over_rms(first: PatternLike, name: str) -> Pattern:
    """A tensor over the root of its mean square. `first` is where the pattern binds it to `name`."""
    square = either(op.Pow(name, number("two")), op.Mul(name, name))
    padded = op.Add(op.ReduceMean(square).named("variance"), number("epsilon"))
    root = op.Sqrt(padded)
    inverse = either(op.Reciprocal(root), op.Div(number("one"), root), op.Pow(padded, number("minus_half")))
    return either(op.Div(first, root), op.Mul(first, inverse)).where(is_float)


def _norm(
    g: Builder, op: str, x: Tensor, variance: Tensor, epsilon: Tensor, *constants: Tensor | None
) -> Tensor:
    for constant, value in zip(constants, (2, 1, -0.5), strict=True):
        if constant:
            require_value(constant, value)
    require(x.dtype is not DType.FLOAT64, Reason.WRONG_DTYPE, f"{op} would compute {x} in float32", x)
    axes = reduced_axes(variance)
    last = bool(axes) and axes == list(range(axes[0], x.rank))
    require(last, Reason.WRONG_ATTRIBUTE, f"{variance} reduces the axes {axes}, not the last ones", variance)
    sizes = x.shape[axes[0] :]
    if not is_static(sizes):
        raise RefusedError(Reason.WRONG_SHAPE, f"the normalised axes of {x} have no fixed size", x)
    ones = g.derive(lambda: np.ones(sizes, x.dtype.numpy), shape=sizes, dtype=x.dtype)
    return g.add(op, x, ones, axis=-len(axes), epsilon=scalar(epsilon))


@rule(_over_rms(op.Sub("x", op.ReduceMean("x").named("mean")).named("centred"), "centred"))
def layer_norm(
    g: Builder, x: Tensor, mean: Tensor, variance: Tensor, epsilon: Tensor,
    two: Tensor | None, one: Tensor | None, minus_half: Tensor | None,
) -> Tensor:  # fmt: skip
    """(x − mean) / √(variance + ε) over the last axes is LayerNormalization."""
    same = reduced_axes(mean) == reduced_axes(variance)
    require(same, Reason.WRONG_ATTRIBUTE, f"{mean} and {variance} reduce different axes", mean)
    return _norm(g, "LayerNormalization", x, variance, epsilon, two, one, minus_half)


@rule(_over_rms("x", "x"))
def rms_norm(
    g: Builder, x: Tensor, variance: Tensor, epsilon: Tensor,
    two: Tensor | None, one: Tensor | None, minus_half: Tensor | None,
) -> Tensor:  # fmt: skip
    """x / √(mean(x²) + ε) over the last axes is RMSNormalization."""
    return _norm(g, "RMSNormalization", x, variance, epsilon, two, one, minus_half)


def _is_parameter(tensor: Tensor) -> bool:
    """A weight, or what may be one: an input that the caller can override."""
    return not tensor.node.is_operator


def _parameter(g: Builder, norm: Tensor, tensor: Tensor) -> Tensor:
    """`tensor` in the shape of the normalised axes, along which alone it may vary."""
    sizes = norm.shape[norm["axis"] % norm.rank :]
    if tensor.shape == sizes:
        return tensor
    own = tensor.shape[-len(sizes) :]
    fits = all(size == 1 for size in tensor.shape[: -len(sizes)]) and is_static(sizes)
    fits = fits and all(a in (1, b) for a, b in zip(reversed(own), reversed(sizes), strict=False))
    require(fits, Reason.WRONG_SHAPE, f"{tensor} varies along axes that {norm} does not normalise", tensor)
    full = norm.desc.with_shape(sizes).sizes
    shape = tensor.weight.desc.sizes[-len(sizes) :]
    return g.derive(
        lambda x: np.broadcast_to(x.reshape(shape), full), tensor, shape=sizes, dtype=tensor.dtype
    )


_NORM = any_of(["LayerNormalization", "RMSNormalization"], "x", "scale", optional("bias")).named("norm")


@rule(op.Mul(_NORM, var("weight").where(_is_parameter)))
def norm_scale(
    g: Builder, norm: Tensor, x: Tensor, scale: Tensor, bias: Tensor | None, weight: Tensor
) -> Tensor:
    """A Mul after a norm that has neither scale nor bias becomes its scale."""
    bare = bias is None and scale.is_constant and bool(np.all(scale.value == 1))
    require(bare, Reason.WRONG_VALUE, f"{norm} already has a scale or a bias", norm)
    return g.add(norm.op, x, _parameter(g, norm, weight), **norm.node.attrs)


@rule(op.Add(_NORM.where(lambda norm: norm.op == "LayerNormalization"), var("shift").where(_is_parameter)))
def norm_bias(
    g: Builder, norm: Tensor, x: Tensor, scale: Tensor, bias: Tensor | None, shift: Tensor
) -> Tensor:
    """An Add after a LayerNormalization that has no bias becomes its bias."""
    require(bias is None, Reason.WRONG_VALUE, f"{norm} already has a bias", norm)
    return g.add(norm.op, x, scale, _parameter(g, norm, shift), **norm.node.attrs)


RULES = (layer_norm, rms_norm, norm_scale, norm_bias)
