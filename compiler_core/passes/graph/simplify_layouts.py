"""The rule of `simplify` that frees a channels-last network of the Transposes around each convolution.

    Conv ─► Transpose ─► Relu ─► Transpose ─► Conv    ──►    Conv ─► Relu ─► Conv

It only moves the first Transpose down. `merge_transposes` cancels the two once they meet.
"""

from itertools import islice

import numpy as np

from compiler_core.ir import Array, Ref
from compiler_core.rewrite import Builder, Reason, Tensor, any_of, require, rule

from .helpers import permutation, transposed

# These hold all the parts of a decomposed activation, so that it moves as a whole and is still recognised.
# Exp is left out: it may start a Softmax, whose other parts cannot follow.
PASSABLE = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Erf", "Softplus"),
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Swish", "HardSwish", "Gelu", "Tanh"),
)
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
        if tensor.op not in PASSABLE or not _varying(tensor):
            break
        tensor = _varying(tensor)[0]
    return tensor.op in IMAGE_OPS


def _reads_turned_images(root: Tensor) -> bool:
    if root.desc.shape is None or root.rank < 4:
        return False
    order, operands = _channels_last(root.rank), _varying(root)
    return bool(operands) and all(
        _transposes(each, order) and _comes_from_image_op(each.operand(0)) for each in operands
    )


def _is_turned_back(root: Tensor) -> bool:
    """Whether the inverse Transpose follows, at once or after other ops that this rule can pass."""
    editor, reached = root.editor, [root.node.id]
    for id in islice(reached, REACH):  # the list grows meanwhile
        for user in editor.users(id):
            if user.op in PASSABLE and user.id not in reached[:REACH]:
                reached.append(user.id)
            elif _transposes(Tensor.at(editor, Ref(user.id)), _channels_second(root.rank)):
                return True
    return False


@rule(any_of(PASSABLE).where(_reads_turned_images))
def sink_transpose(g: Builder, root: Tensor) -> Tensor:
    """An elementwise op does not mind the order of the axes, so an image's Transpose can come after it."""
    rank, back = root.rank, _channels_second(root.rank)
    for shared in (each for each in _varying(root) if len(g.editor.users(each.node.id)) > 1):
        message = f"{shared} has other users, and no Transpose after {root} would cancel a second one"
        require(_is_turned_back(root), Reason.NO_GAIN, message, shared)

    def turned_back(weight: Array) -> Array:
        return np.transpose(weight.reshape((1,) * (rank - weight.ndim) + weight.shape), back)

    def operand(x: Tensor | None) -> Tensor | None:
        if x is None or (x.is_constant and (x.rank == 0 or root.op == "Clip")):
            return x
        if not x.is_constant:
            return x.operand(0)
        shape = (1,) * (rank - x.rank) + x.shape
        return g.derive(turned_back, x, shape=tuple(shape[axis] for axis in back), dtype=x.dtype)

    y = g.add(root.op, *map(operand, root.inputs), **root.node.attrs)
    return transposed(g, y, _channels_last(rank))


RULES = (sink_transpose,)
