"""`recognize`: recovers the ops that an exporter decomposed.

    x ─► Sigmoid ─► Mul    ──►    x ─► Swish
    └───────────────┘

A pattern gives the wiring. The rule then checks every constant, axis and attribute, as a graph that only
looks like the formula computes something else. Normalisations and attention have files of their own.
"""

import math

from compiler_core.passes.base import Pass
from compiler_core.rewrite import (
    Builder,
    Pattern,
    Reason,
    Tensor,
    any_of,
    either,
    op,
    optional,
    require,
    rule,
)
from compiler_core.rewrite.patterns import PatternLike

from . import recognize_attention, recognize_norms
from .helpers import factor, is_float, number, reduced_axes, require_number, require_value, scaled


def _product(a: PatternLike, b: PatternLike, c: PatternLike) -> Pattern:
    """a·b·c, however it is bracketed."""
    return either(op.Mul(op.Mul(a, b), c), op.Mul(op.Mul(a, c), b), op.Mul(op.Mul(b, c), a))


def _scaled_product(a: PatternLike, b: PatternLike, name: str) -> Pattern:
    """a·b times a number, wherever the number comes in."""
    return either(scaled(op.Mul(a, b), name), op.Mul(scaled(a, name), b), op.Mul(a, scaled(b, name)))


def _gated(curve: Pattern) -> Pattern:
    """x/2·(1 + curve)"""
    return _scaled_product("x", op.Add(curve, number("one")), "half").where(is_float)


@rule(_gated(op.Erf(scaled("x", "narrow"))))
def gelu(g: Builder, x: Tensor, half: Tensor, one: Tensor, narrow: Tensor) -> Tensor:
    """x/2·(1 + erf(x/√2)) is GELU."""
    require_number(factor(half), 0.5, half)
    require_value(one, 1)
    require_number(factor(narrow), math.sqrt(0.5), narrow)
    return g.add("Gelu", x)


_CUBE = either(
    op.Mul(op.Pow("x", number("three")), number("k")), op.Mul(_product("x", "x", "x"), number("k"))
)
_FACTORED = op.Add(number("unit"), _product("x", "x", number("k")))


@rule(_gated(op.Tanh(either(scaled(op.Add("x", _CUBE), "slope"), _scaled_product("x", _FACTORED, "slope")))))
def gelu_tanh(
    g: Builder,
    x: Tensor,
    half: Tensor,
    one: Tensor,
    slope: Tensor,
    k: Tensor,
    three: Tensor | None,
    unit: Tensor | None,
) -> Tensor:
    """x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³))) is GELU's approximation."""
    require_number(factor(half), 0.5, half)
    require_number(factor(slope), math.sqrt(2 / math.pi), slope)
    for constant, value in ((one, 1), (k, 0.044715), (three, 3), (unit, 1)):
        if constant:
            require_value(constant, value)
    return g.add("Gelu", x, approximate="tanh")


@rule(any_of([f"com.microsoft.{each}Gelu" for each in ("", "Bias", "Fast", "Quick")], "x", optional("bias")))
def runtime_gelu(g: Builder, root: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    """ONNX Runtime's own GELUs are standard ops, which have kernels. Two of them add a bias first."""
    if root.op.endswith("QuickGelu"):
        return g.add("Swish", x, alpha=root["alpha"])
    form = "tanh" if root.op.endswith("FastGelu") else None
    return g.add("Gelu", g.add("Add", x, bias) if bias else x, approximate=form)


@rule(op.Mul("x", op.Sigmoid(either("x", scaled("x", "steeper")))))
def silu(g: Builder, x: Tensor, steeper: Tensor | None) -> Tensor:
    """x·σ(x) is SiLU, which ONNX calls Swish. With x scaled inside, it is Swish with an alpha."""
    return g.add("Swish", x, alpha=factor(steeper) if steeper else None)


_RAMP = op.Clip(op.Add("x", number("three")), number("zero"), number("six"))


@rule(
    either(op.Mul("x", op.HardSigmoid("x").named("gate")), _scaled_product("x", _RAMP, "sixth")).where(
        is_float
    )
)
def hard_swish(
    g: Builder, x: Tensor, gate: Tensor | None, three: Tensor, zero: Tensor, six: Tensor, sixth: Tensor
) -> Tensor:
    """x·clip(x + 3, 0, 6)/6 is HardSwish, as is x·HardSigmoid(x) with that slope."""
    if gate:
        require_number(gate["alpha"], 1 / 6, gate)
        require_number(gate["beta"], 0.5, gate)
    else:
        require_number(factor(sixth), 1 / 6, sixth)
        for constant, value in ((three, 3), (zero, 0), (six, 6)):
            require_value(constant, value)
    return g.add("HardSwish", x)


_SHIFTED = either(op.Sub("x", op.ReduceMax("x").named("peak")), "x")


def _softmax_axis(peak: Tensor | None, total: Tensor) -> int:
    axes = reduced_axes(total)
    require(len(axes) == 1, Reason.WRONG_ATTRIBUTE, f"{total} sums over {len(axes)} axes, not one", total)
    if peak:
        require(
            reduced_axes(peak) == axes, Reason.WRONG_ATTRIBUTE, f"{peak} and {total} differ in axes", peak
        )
    return axes[0]


@rule(op.Div(op.Exp(_SHIFTED).named("exp"), op.ReduceSum("exp").named("total")))
def softmax(g: Builder, x: Tensor, peak: Tensor | None, total: Tensor) -> Tensor:
    """exp(x − max) over its sum along one axis is Softmax."""
    return g.add("Softmax", x, axis=_softmax_axis(peak, total))


@rule(op.Sub(_SHIFTED.named("shifted"), op.Log(op.ReduceSum(op.Exp("shifted")).named("total"))))
def log_softmax(g: Builder, x: Tensor, peak: Tensor | None, total: Tensor) -> Tensor:
    """x − max, less the logarithm of the sum of its exponentials along one axis, is LogSoftmax."""
    return g.add("LogSoftmax", x, axis=_softmax_axis(peak, total))


class Recognize(Pass):
    """Recovers the ops that an exporter decomposed, such as LayerNorm, GELU and attention."""

    name = "recognize"
    rules = (
        *recognize_norms.RULES,
        gelu,
        gelu_tanh,
        runtime_gelu,
        silu,
        hard_swish,
        softmax,
        log_softmax,
        *recognize_attention.RULES,
    )
