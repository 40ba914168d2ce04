"""`simplify`: removes what does nothing, and merges neighbours that do one thing in two steps.

    x ─► Identity ─► Mul(1) ─► Cast(f64) ─► Cast(f16)    ──►    x ─► Cast(f16)

The rules on shapes are in simplify_shapes.py and simplify_layouts.py.
"""

import ml_dtypes
import numpy as np

from compiler_core.ir import DType
from compiler_core.ir.dtypes import FLOATS
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Builder, Pattern, Reason, Tensor, any_of, either, op, require, rule, var

from . import simplify_layouts, simplify_shapes
from .helpers import require_shape


def _all(value: float) -> Pattern:
    """A small constant, each of whose elements is `value`."""
    return var().where(lambda each: each.desc.constant is not None and bool(np.all(each.value == value)))


@rule(op.Identity("x"))
def remove_identity(g: Builder, x: Tensor) -> Tensor:
    """Identity hands on its input."""
    return x


@rule(op.Dropout("x"))
def remove_dropout(g: Builder, x: Tensor) -> Tensor:
    """Outside training, Dropout hands on its input."""
    return x


@rule(
    either(
        any_of(["Add", "Sub", "Or", "Xor"], "x", _all(0)), any_of(["Mul", "Div", "Pow", "And"], "x", _all(1))
    )
)
def remove_neutral_operand(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """Adding 0, or multiplying by 1, changes nothing. (Multiplying by 0 stays: infinity times 0 is NaN.)"""
    require_shape(x, root.shape)  # or else the op broadcasts it
    return x


@rule(either(op.Neg(op.Neg("x").shared()), op.Not(op.Not("x").shared())))
def cancel_negations(g: Builder, x: Tensor) -> Tensor:
    """Two negations undo each other."""
    return x


@rule(either(op.Where(_all(1), "x"), op.Where(_all(0), "", "x")))
def choose_where_branch(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """The condition is the same everywhere, so Where always takes the same input."""
    require_shape(x, root.shape)
    return x


def _keeps_dtype(cast: Tensor) -> bool:
    return cast.dtype is cast.operand(0).dtype


@rule(op.Cast("x").where(_keeps_dtype))
def remove_noop_cast(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """A Cast to the dtype that the tensor already has changes nothing."""
    saturates = x.dtype.is_float and x.dtype not in FLOATS and root["saturate"]
    require(not saturates, Reason.WRONG_DTYPE, f"{root} turns infinities into finite numbers", root)
    return x


@rule(op.Cast(op.Cast("x").named("first").shared()))
def merge_casts(g: Builder, root: Tensor, first: Tensor, x: Tensor) -> Tensor:
    """If the first of two Casts loses nothing, the second can start from the original."""
    message = f"{first} loses values on the way from {x.dtype} to {first.dtype}"
    require(_holds_all(first.dtype, x.dtype), Reason.WRONG_DTYPE, message, first)
    if root.dtype is x.dtype:
        return x
    # An integer that is too large wraps around, but a float does not; and each prints in its own way.
    wraps = x.dtype.is_integer and first.dtype.is_float and root.dtype.is_integer
    same = root.dtype is not DType.STRING and (not wraps or _holds_all(root.dtype, x.dtype))
    require(same, Reason.WRONG_DTYPE, f"{x.dtype} and {first.dtype} become {root.dtype} differently", root)
    return g.add("Cast", x, **root.node.attrs)


def _holds_all(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`. Of the rarer types, we claim nothing."""
    if wide not in FLOATS and not (wide.is_integer and wide.bits >= 8):
        return False
    if narrow is DType.BOOL:
        return True
    if narrow in FLOATS:
        return wide in FLOATS and (wide is narrow or wide.bits > narrow.bits)
    if not narrow.is_integer:
        return False
    if wide in FLOATS:
        return bool(narrow.bits <= ml_dtypes.finfo(wide.numpy).nmant + 1)
    have, need = ml_dtypes.iinfo(wide.numpy), ml_dtypes.iinfo(narrow.numpy)
    return bool(have.min <= need.min and need.max <= have.max)


class Simplify(Pass):
    """Removes ops that do nothing, and merges or cancels Reshapes, Transposes and Casts."""

    name = "simplify"
    rules = (
        remove_identity,
        remove_dropout,
        remove_noop_cast,
        merge_casts,
        remove_neutral_operand,
        cancel_negations,
        choose_where_branch,
        *simplify_shapes.RULES,
        *simplify_layouts.RULES,
    )
