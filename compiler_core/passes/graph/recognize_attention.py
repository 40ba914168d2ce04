"""The rules of `recognize` for rotary embedding and attention.

    Q ─► MatMul ─► Mul ─► Add ─► Softmax ─► MatMul    ──►    FusedAttention(Q, K, V, mask)
    Kᵀ ──┘         mask ──┘            V ───┘

The core comes first. The copies that repeat grouped heads, and the Reshapes and Transposes that split
and merge heads, then join it by rules of their own.
"""

from compiler_core.ir import Dim
from compiler_core.metadef import Trait
from compiler_core.rewrite import (
    Builder,
    Pattern,
    Reason,
    RefusedError,
    Tensor,
    either,
    having,
    op,
    optional,
    require,
    rule,
)
from compiler_core.rewrite.patterns import PatternLike

from .helpers import (
    factor,
    int64s,
    integers,
    is_float,
    number,
    permutation,
    require_attribute,
    require_shape,
    require_value,
    reshaped,
    scalar,
    scaled,
    transposed,
)

SWAP_HEADS = (0, 2, 1, 3)  # between batch×length×heads×size and batch×heads×length×size

_TURNED = op.Concat(op.Neg(op.Slice("x").named("second")), op.Slice("x").named("first")).named("turned")


@rule(op.Add(op.Mul("x", "cos"), op.Mul(_TURNED, "sin")).where(is_float))
def rotary(
    g: Builder, x: Tensor, cos: Tensor, sin: Tensor, turned: Tensor, first: Tensor, second: Tensor
) -> Tensor:
    """x·cos + (−x₂, x₁)·sin, where x₁ and x₂ are the halves of the last axis, is a rotary embedding."""
    size = _fixed(x, -1)
    require_attribute(turned, "axis", -1, x.rank - 1)
    require(len(turned.inputs) == 2, Reason.WRONG_SHAPE, f"{turned} joins more than two halves", turned)
    for half, span in ((first, range(size // 2)), (second, range(size // 2, size))):
        whole = size % 2 == 0 and _last_axis_span(half, size) == span
        require(whole, Reason.WRONG_VALUE, f"{half} does not take its half of the last axis", half)
    return g.add("Rotary", x, cos, sin)


def _last_axis_span(piece: Tensor, size: int) -> range | None:
    starts, ends, axes, steps = (integers(piece.input(index)) for index in range(1, 5))
    if (
        not starts
        or not ends
        or [axis % piece.rank for axis in axes or range(len(starts))] != [piece.rank - 1]
    ):
        return None
    return range(size)[starts[0] : ends[0]] if steps in (None, [1]) else None


def _fixed(tensor: Tensor, axis: int) -> int:
    size: Dim = tensor.shape[axis] if tensor.rank else 0
    if not isinstance(size, int) or size == 0:
        raise RefusedError(Reason.WRONG_SHAPE, f"axis {axis} of {tensor} has no fixed size", tensor)
    return size


def _maybe_scaled(x: PatternLike, name: str) -> Pattern:
    return either(scaled(x, name).shared(), x)


_KEYS = either(op.Transpose("keys").named("turn").shared(), "keys")
_PRODUCT = op.MatMul(_maybe_scaled("q", "q_scale"), _maybe_scaled(_KEYS, "k_scale")).named("product")
_SCORES = either(scaled(_PRODUCT, "scale"), _PRODUCT)
_MASKED = either(
    op.Add(_SCORES, "mask"),
    op.Where("mask", _SCORES, number("fill")),
    op.Where("hidden", number("fill"), _SCORES),
    _SCORES,
)
_SOFTMAX = op.Softmax(_MASKED).named("softmax")
_WEIGHTS = either(_SOFTMAX, op.Where(op.IsNaN(_SOFTMAX), number("zero"), "softmax"))


@rule(op.MatMul(_WEIGHTS, "v"))
def attention(
    g: Builder, q: Tensor, keys: Tensor, v: Tensor, turn: Tensor | None, product: Tensor, softmax: Tensor,
    scale: Tensor | None, q_scale: Tensor | None, k_scale: Tensor | None,
    mask: Tensor | None, hidden: Tensor | None, fill: Tensor | None, zero: Tensor | None,
) -> Tensor:  # fmt: skip
    """Softmax(scale·Q·Kᵀ + mask)·V is attention, whose scores need never be stored."""
    rank = softmax.rank
    for each in (q, keys, v, product):
        message = f"{each} has rank {each.rank}, where attention has 3 or 4 throughout"
        require(each.rank == rank and rank in (3, 4), Reason.WRONG_SHAPE, message, each)
    require_attribute(softmax, "axis", -1, rank - 1)
    if zero:
        require_value(zero, 0)
    *leading, rows, columns = permutation(turn) if turn else range(rank)
    k = transposed(g, keys, (*leading, columns, rows))
    mask = g.add("Not", hidden) if hidden else mask
    if mask and mask.rank == rank == 3:
        mask = g.add("Unsqueeze", mask, int64s(g, [1]))  # the scores gain an axis for the one head
    return g.add(
        "FusedAttention",
        *(q, k, v, mask),
        scale=factor(scale) * factor(q_scale) * factor(k_scale),
        heads=1 if rank == 3 else None,
        fill=scalar(fill) if fill else None,
        nan_to_zero=1 if zero else None,
    )


def _has_heads_apart(attention: Tensor) -> bool:
    return attention["heads"] is None


def _repeated(name: str) -> Pattern:
    return op.Reshape(op.Expand(having(Trait.VIEW, name).named(f"{name}_apart")).named(f"{name}_copies"))


@rule(op.FusedAttention("q", _repeated("k"), _repeated("v"), optional("mask")).where(_has_heads_apart))
def attention_groups(
    g: Builder, root: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None,
    k_apart: Tensor, k_copies: Tensor, v_apart: Tensor, v_copies: Tensor,
) -> Tensor:  # fmt: skip
    """Each head of K and V is copied for several of Q. Attention can read the one head again instead."""
    require_attribute(root, "group", 1)
    require(k.rank == v.rank == 4 and k_copies.rank == 5, Reason.WRONG_SHAPE, f"{k} has no axis of heads", k)
    group = _fixed(k_copies, 2)
    for x, apart, copies, whole in (
        (k, k_apart, k_copies, root.operand(1)),
        (v, v_apart, v_copies, root.operand(2)),
    ):
        batch, heads, length, size = x.shape
        require_shape(apart, (batch, _fixed(x, 1), 1, length, size))
        require_shape(copies, (batch, heads, group, length, size))
        require_shape(whole, (batch, heads * group, length, size))
    return g.add("FusedAttention", q, k, v, mask, **{**root.node.attrs, "group": group})


def _swapped(x: PatternLike) -> Pattern:
    return op.Transpose(x).where(lambda each: each.desc.shape is not None and permutation(each) == SWAP_HEADS)


def _split(name: str) -> Pattern:
    return _swapped(op.Reshape(name).named(f"{name}_split"))


_CORE = op.FusedAttention(_split("q"), _split("k"), _split("v"), optional("mask")).where(_has_heads_apart)


@rule(op.Reshape(_swapped(_CORE.named("core"))))
def attention_heads(
    g: Builder, root: Tensor, core: Tensor, mask: Tensor | None,
    q: Tensor, k: Tensor, v: Tensor, q_split: Tensor, k_split: Tensor, v_split: Tensor,
) -> Tensor:  # fmt: skip
    """Attention can find each head inside the last axis, so nothing has to be split, moved and merged."""
    heads = _fixed(core, 1)
    for x, split, share in ((q, q_split, 1), (k, k_split, core["group"]), (v, v_split, core["group"])):
        batch, length, _, size = split.shape
        require_shape(split, (batch, length, heads // share, _fixed(split, 3)))
        require_shape(x, (batch, length, heads // share * size))
    merged = g.add("FusedAttention", q, k, v, mask, **core.node.attrs, heads=heads)
    return reshaped(g, merged, like=root)


RULES = (rotary, attention, attention_groups, attention_heads)
