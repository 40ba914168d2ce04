"""The rules of `fuse_ops` and `fuse_int8` that move a Pad into the window op after it.

    x ─► Pad(1) ─► Conv(pads=0)    ──►    x ─► Conv(pads=1)

Each op pads with a value of its own: Conv with 0, MaxPool with −∞. The Pad must use the same.
"""

import math

from compiler_core.rewrite import Builder, Reason, Tensor, any_of, op, require, rule

from .helpers import integers, require_attribute, scalar

_PAD = op.Pad("x").named("pad").shared()


def _value(pad: Tensor) -> float:
    value = pad.input(2)
    return scalar(value) if value else 0.0


def _require_zeros(pad: Tensor, user: Tensor) -> None:
    require(_value(pad) == 0, Reason.WRONG_VALUE, f"{pad} pads with {_value(pad)}, and {user} with 0", pad)


def _joined_pads(pad: Tensor, user: Tensor) -> tuple[int, ...]:
    """The user's `pads` with those of the Pad added."""
    require_attribute(pad, "mode", "constant")
    require_attribute(user, "auto_pad", "NOTSET", "VALID")
    amounts, rank = integers(pad.operand(1)) or [], pad.rank
    axes = integers(pad.input(3)) or range(len(amounts) // 2)
    before, after = [0] * rank, [0] * rank
    for index, axis in enumerate(axes):
        before[axis], after[axis] = amounts[index], amounts[index + len(axes)]
    require(min(before + after) >= 0, Reason.WRONG_VALUE, f"{pad} also crops", pad)
    require(not any(before[:2] + after[:2]), Reason.WRONG_SHAPE, f"{pad} pads the batch or the channels", pad)
    own = user["pads"] if user["auto_pad"] == "NOTSET" else None
    return tuple(a + b for a, b in zip(before[2:] + after[2:], own or [0] * 2 * (rank - 2), strict=True))


def _with_pads(g: Builder, root: Tensor, x: Tensor, pads: tuple[int, ...], **attrs: int) -> Tensor:
    return g.add(root.op, x, *root.inputs[1:], **{**root.node.attrs, "auto_pad": None, "pads": pads, **attrs})


@rule(op.Conv(_PAD))
def pad_conv(g: Builder, root: Tensor, pad: Tensor, x: Tensor) -> Tensor:
    """A convolution can pad with zeros by itself, so the padded copy need not be made."""
    pads = _joined_pads(pad, root)
    _require_zeros(pad, root)
    return _with_pads(g, root, x, pads)


@rule(op.Int8Conv(op.QuantizeLinear(_PAD).named("rounded").shared()))
def pad_integer_conv(g: Builder, root: Tensor, rounded: Tensor, pad: Tensor, x: Tensor) -> Tensor:
    """An integer convolution pads with its zero point, which is what a Pad's zeros are quantised to."""
    pads, zero = _joined_pads(pad, root), rounded.input(2)
    _require_zeros(pad, root)
    scalar(rounded.operand(1))
    same = (scalar(zero) if zero else 0) == root["x_zero"]
    require(same, Reason.WRONG_VALUE, f"{rounded} has another zero point than {root}", rounded)
    return _with_pads(g, root, g.add(rounded.op, x, *rounded.inputs[1:], **rounded.node.attrs), pads)


@rule(any_of(["AveragePool", "MaxPool"], _PAD))
def pad_pool(g: Builder, root: Tensor, pad: Tensor, x: Tensor) -> Tensor:
    """A pool can pad by itself: AveragePool with zeros that it counts, and MaxPool with −∞."""
    pads = _joined_pads(pad, root)
    require_attribute(root, "ceil_mode", 0)  # it drops a last window that starts in its own padding
    inside = all(amount < size for amount, size in zip(pads, root["kernel_shape"] * 2, strict=True))
    inside = inside and set(root["dilations"] or [1]) == {1}
    require(inside, Reason.WRONG_VALUE, f"a window of {root} could hold nothing but padding", root)
    if root.op == "MaxPool":
        never_wins = _value(pad) == -math.inf or (_value(pad) <= 0 and x.op == "Relu")
        require(never_wins, Reason.WRONG_VALUE, f"{pad} pads with {_value(pad)}, and {root} with −∞", pad)
        return _with_pads(g, root, x, pads)
    _require_zeros(pad, root)
    counted = root["count_include_pad"] or not any(root["pads"] or ())
    require(counted, Reason.WRONG_ATTRIBUTE, f"{root} counts the zeros of {pad} but not its own", root)
    return _with_pads(g, root, x, pads, count_include_pad=1)
