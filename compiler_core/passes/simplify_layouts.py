"""The rule of `simplify` that frees a channels-last network of the Transposes around each convolution.

Conv ─► Transpose ─► Relu ─► Transpose ─► Conv    ──►    Conv ─► Relu ─► Conv

It only moves the first Transpose down. `merge_transposes` cancels the two once they meet.
"""

import numpy as np

from ..ir import Array
from ..rewrite import Builder, Tensor, any_of, rule
from .helpers import permutation, transposed

ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div"),
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "Swish", "HardSwish", "Gelu", "Tanh"),
)
IMAGE_OPS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "BatchNormalization")


def _channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _is_turned_image(tensor: Tensor, rank: int) -> bool:
    """Only an image op's result: attention transposes in the same way, and its rules look for that."""
    if (
        tensor.op != "Transpose"
        or tensor.desc.shape is None
        or list(permutation(tensor)) != _channels_last(rank)
    ):
        return False
    source = tensor.operand(0)
    while source.op in ELEMENTWISE:
        source = next((each for each in source.inputs if each and not each.is_constant), source.operand(0))
    return source.op in IMAGE_OPS


def _reads_turned_images(root: Tensor) -> bool:
    if root.desc.shape is None or root.rank < 4 or root.node.opset is not None:
        return False
    varying = [each for each in root.inputs if each and not each.is_constant]
    return bool(varying) and all(_is_turned_image(each, root.rank) for each in varying)


@rule(any_of(ELEMENTWISE).where(_reads_turned_images))
def sink_transpose(g: Builder, root: Tensor) -> Tensor:
    """An elementwise op does not mind the order of the axes, so an image's Transpose can come after it."""
    rank = root.rank
    back = [0, rank - 1, *range(1, rank - 1)]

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
