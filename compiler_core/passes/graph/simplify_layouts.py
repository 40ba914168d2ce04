"""The rules of `simplify` that free a channels-last network of the Transposes around each convolution.

    Conv ─► Transpose ─► Relu ─► Transpose ─► Conv    ──►    Conv ─► Relu ─► Conv

They only move the first Transpose down. `merge_transposes` cancels the two once they meet.
"""

from itertools import islice
from math import prod

import numpy as np

from compiler_core.ir import Array, Ref
from compiler_core.rewrite import Builder, Reason, Tensor, any_of, require, rule

from .helpers import int64s, integers, permutation, transposed

# These hold all the parts of a decomposed activation, so that it moves as a whole and is still recognised.
# Exp is left out: it may start a Softmax, whose other parts cannot follow.
PASSABLE = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Erf", "Softplus"),
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Swish", "HardSwish", "Gelu", "Tanh"),
    *("Max", "Min", "Neg", "Elu", "PRelu", "Mish"),
)
QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
FOLLOWED = (*PASSABLE, *QUANTIZERS, "Pad", "Concat")  # all that a Transpose can sink past
IMAGE_OPS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "BatchNormalization")
REACH = 32  # nodes that are looked at on either side, or a long chain would take quadratic time


def _channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def _channels_second(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


def _transposes(tensor: Tensor, order: tuple[int, ...]) -> bool:
    return tensor.op == "Transpose" and tensor.desc.shape is not None and permutation(tensor) == order


def _varying(tensor: Tensor) -> list[Tensor]:
    return [each for each in tensor.inputs if each and not each.is_constant]


def _comes_from_image_op(tensor: Tensor) -> bool:
    """Attention transposes in the same way as an image does, and its rules look for that."""
    for _ in range(REACH):
        if tensor.op not in FOLLOWED or not _varying(tensor):
            break
        tensor = _varying(tensor)[0]
    return tensor.op in IMAGE_OPS


def _is_turned_image(x: Tensor) -> bool:
    is_image = x.desc.shape is not None and x.rank >= 4
    return is_image and _transposes(x, _channels_last(x.rank)) and _comes_from_image_op(x.operand(0))


def _is_one_pixel(x: Tensor) -> bool:
    """Such as the gate of a squeeze-and-excitation block. Its Transpose moves nothing."""
    return x.desc.shape is not None and set(x.shape[1:-1]) == {1}


def _reads_turned_images(root: Tensor) -> bool:
    operands = _varying(root)
    if root.desc.shape is None or not any(map(_is_turned_image, operands)):
        return False
    return all((_is_turned_image(x) or _is_one_pixel(x)) and x.rank == root.rank for x in operands)


def _has_one_turned_image(root: Tensor) -> bool:
    """Its other operands are known."""
    return _varying(root) == [root.operand(0)] and _is_turned_image(root.operand(0))


def _is_turned_back(root: Tensor) -> bool:
    """Whether the inverse Transpose follows, at once or after other ops that this rule can pass."""
    editor, reached = root.editor, [root.node.id]
    for id in islice(reached, REACH):  # the list grows meanwhile
        for user in editor.users(id):
            if user.op in FOLLOWED and user.id not in reached[:REACH]:
                reached.append(user.id)
            elif _transposes(Tensor.at(editor, Ref(user.id)), _channels_second(root.rank)):
                return True
    return False


def _require_gain(g: Builder, root: Tensor) -> None:
    for shared in (x for x in _varying(root) if _is_turned_image(x) and len(g.editor.users(x.node.id)) > 1):
        message = f"{shared} has other users, and no Transpose after {root} would cancel a second one"
        require(_is_turned_back(root), Reason.NO_GAIN, message, shared)


@rule(any_of(PASSABLE).where(_reads_turned_images))
def sink_transpose(g: Builder, root: Tensor) -> Tensor:
    """An elementwise op does not mind the order of the axes, so an image's Transpose can come after it."""
    rank, back = root.rank, _channels_second(root.rank)
    _require_gain(g, root)

    def turned_back(weight: Array) -> Array:
        return np.transpose(weight.reshape((1,) * (rank - weight.ndim) + weight.shape), back)

    def operand(x: Tensor | None) -> Tensor | None:
        if x is None or (x.is_constant and (x.rank == 0 or root.op == "Clip")):
            return x
        if not x.is_constant:
            return x.operand(0) if _is_turned_image(x) else transposed(g, x, back)
        shape = (1,) * (rank - x.rank) + x.shape
        return g.derive(turned_back, x, shape=tuple(shape[axis] for axis in back), dtype=x.dtype)

    y = g.add(root.op, *map(operand, root.inputs), **root.node.attrs)
    return transposed(g, y, _channels_last(rank))


@rule(
    any_of(QUANTIZERS).where(lambda root: _has_one_turned_image(root) and root.operand(1).desc.elements == 1)
)
def sink_transpose_past_quantizer(g: Builder, root: Tensor) -> Tensor:
    """One scale for the whole tensor makes it elementwise."""
    _require_gain(g, root)
    y = g.add(root.op, root.operand(0).operand(0), *root.inputs[1:], **root.node.attrs)
    return transposed(g, y, _channels_last(root.rank))


@rule(any_of(["Pad"]).where(lambda root: _has_one_turned_image(root) and root.input(3) is None))
def sink_transpose_past_pad(g: Builder, root: Tensor) -> Tensor:
    """The pads are put in the order of the image's own axes."""
    _require_gain(g, root)
    pads = root.operand(1).value.reshape(2, -1)[:, _channels_second(root.rank)]
    y = g.add(
        "Pad", root.operand(0).operand(0), int64s(g, pads.ravel().tolist()), root.input(2), **root.node.attrs
    )
    return transposed(g, y, _channels_last(root.rank))


@rule(any_of(["Concat"]).where(lambda root: all(x and _is_turned_image(x) for x in root.inputs)))
def sink_transpose_past_concat(g: Builder, root: Tensor) -> Tensor:
    """The images are joined first, and then turned as one."""
    _require_gain(g, root)
    order = _channels_last(root.rank)
    return transposed(
        g, g.add("Concat", *(x.operand(0) for x in _varying(root)), axis=order[root["axis"]]), order
    )


def _pools_an_image(root: Tensor) -> bool:
    if not _has_one_turned_image(root):
        return False
    rank = root.operand(0).rank
    return sorted(axis % rank for axis in integers(root.input(1)) or ()) == list(range(1, rank - 1))


@rule(any_of(["ReduceMean", "ReduceMax", "ReduceSum"]).where(_pools_an_image))
def pool_before_transpose(g: Builder, root: Tensor) -> Tensor:
    """A reduction over all pixels leaves only the batch and the channels, whose order is the same."""
    image = root.operand(0).operand(0)
    y = g.add(root.op, image, int64s(g, range(2, image.rank)), **root.node.attrs)
    return transposed(g, y, _channels_last(image.rank)) if root["keepdims"] else y


def _moves_quantized_weight(root: Tensor) -> bool:
    x = root.operand(0)
    return x.op == "DequantizeLinear" and not _varying(x) and not x["block_size"] and root.desc.is_static


@rule(any_of(["Transpose", "Reshape"]).where(_moves_quantized_weight))
def move_quantized_weight(g: Builder, root: Tensor) -> Tensor:
    """The integers are rearranged once, in the place of the floats at every run."""
    x, shape = root.operand(0), root.desc.sizes
    axis = _axis_after(root, x["axis"] % x.rank) if x.operand(1).desc.elements > 1 else None
    order = permutation(root) if root.op == "Transpose" else range(x.rank)
    stored = x.operand(0)
    moved = g.derive(lambda w: w.transpose(*order).reshape(shape), stored, shape=shape, dtype=stored.dtype)
    return g.add(x.op, moved, *x.inputs[1:], **{**x.node.attrs, "axis": axis})


def _axis_after(root: Tensor, axis: int) -> int:
    """Where a Transpose or a Reshape puts an axis of its input."""
    if root.op == "Transpose":
        return permutation(root).index(axis)
    old, new = root.operand(0).desc.sizes, root.desc.sizes
    same = [at for at, size in enumerate(new) if (prod(new[:at]), size) == (prod(old[:axis]), old[axis])]
    require(
        same, Reason.WRONG_SHAPE, f"{root} splits or merges the axis that has a scale for each slice", root
    )
    return same[0]


RULES = (
    sink_transpose,
    sink_transpose_past_quantizer,
    sink_transpose_past_pad,
    sink_transpose_past_concat,
    pool_before_transpose,
    move_quantized_weight,
)
