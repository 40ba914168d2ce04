"""Memory formats, and how a tensor is packed into each.

The cube unit reads 16×C0 blocks, so its formats split an axis into blocks and pad the last with zeros:

    NC1HWC0      N×C×H×W      →  N, ⌈C/C0⌉, H, W, C0
    FRACTAL_NZ   …×M×N        →  …, ⌈N/C0⌉, ⌈M/16⌉, 16, C0
    FRACTAL_Z    Cout×Cin×H×W →  ⌈Cin/C0⌉·H·W, ⌈Cout/16⌉, 16, C0

A grouped convolution's FRACTAL_Z weights put several groups on the diagonal of one block.
"""

from enum import StrEnum
from functools import cached_property
from math import gcd, lcm

import numpy as np

from .dims import Shape, ceil_divide, is_static
from .dtypes import Array, DType

BLOCK = 16


class Format(StrEnum):
    ND = "ND"
    NCHW = "NCHW"
    NHWC = "NHWC"
    NC1HWC0 = "NC1HWC0"
    FRACTAL_Z = "FRACTAL_Z"
    FRACTAL_NZ = "FRACTAL_NZ"

    @cached_property
    def is_plain(self) -> bool:
        """ND and NCHW are two names for the source's own row-major order."""
        return self is Format.ND or self is Format.NCHW

    def fits_rank(self, rank: int) -> bool:
        return self is Format.ND or (rank >= 2 if self is Format.FRACTAL_NZ else rank == 4)


def c0_of(dtype: DType) -> int:
    return 32 if dtype.bits == 8 else 16


def merged_groups(groups: int, inputs: int, outputs: int, c0: int) -> int:
    """How many groups of `inputs` and `outputs` channels share a block: the fewest that fill it."""
    return min(lcm(c0 // gcd(inputs, c0), BLOCK // gcd(outputs, BLOCK)), groups)


def packed_shape(shape: Shape, format: Format, dtype: DType, groups: int = 1) -> Shape:
    """The shape in which a tensor of this logical shape is stored."""
    c0 = c0_of(dtype)
    if format.is_plain:
        return shape
    if format is Format.FRACTAL_NZ:
        return (*shape[:-2], ceil_divide(shape[-1], c0), ceil_divide(shape[-2], BLOCK), BLOCK, c0)
    n, c, h, w = shape
    if format is Format.NHWC:
        return (n, h, w, c)
    if format is Format.NC1HWC0:
        return (n, ceil_divide(c, c0), h, w, c0)
    if not is_static(shape):
        raise ValueError("FRACTAL_Z needs known sizes")
    outputs, inputs = shape[0] // groups, shape[1]
    merged = merged_groups(groups, inputs, outputs, c0)
    rows = ceil_divide(groups, merged) * ceil_divide(merged * inputs, c0) * h * w
    return (rows, ceil_divide(merged * outputs, BLOCK), BLOCK, c0)


def pack(array: Array, format: Format, groups: int = 1) -> Array:
    if format.is_plain:
        return array
    c0 = c0_of(DType.from_numpy(array.dtype))
    if format is Format.NHWC:
        packed = array.transpose(0, 2, 3, 1)
    elif format is Format.NC1HWC0:
        packed = _split(array, 1, c0).transpose(0, 1, 3, 4, 2)
    elif format is Format.FRACTAL_NZ:
        blocks = _split(_split(array, array.ndim - 1, c0), array.ndim - 2, BLOCK)
        packed = np.moveaxis(blocks, -2, -4)
    else:
        packed = _pack_weights(array, groups, c0)
    return np.ascontiguousarray(packed)


def unpack(array: Array, format: Format, shape: tuple[int, ...], groups: int = 1) -> Array:
    """The inverse of `pack`, given the logical shape."""
    if format.is_plain:
        return array
    if format is Format.NHWC:
        return array.transpose(0, 3, 1, 2)
    if format is Format.NC1HWC0:
        return _join(array.transpose(0, 1, 4, 2, 3), 1)[:, : shape[1]]
    if format is Format.FRACTAL_NZ:
        rows = len(shape) - 2
        return _join(_join(np.moveaxis(array, -4, -2), rows), rows + 1)[..., : shape[-2], : shape[-1]]
    return _unpack_weights(array, shape, groups)


def _split(array: Array, axis: int, block: int) -> Array:
    """Pads `axis` with zeros to whole blocks, and makes it two axes: which block, and where in it."""
    before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if spare := -size % block:
        array = np.concatenate([array, np.zeros((*before, spare, *after), array.dtype)], axis)
    return array.reshape(*before, (size + spare) // block, block, *after)


def _join(array: Array, axis: int) -> Array:
    shape = array.shape
    return array.reshape(*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def _pack_weights(weights: Array, groups: int, c0: int) -> Array:
    total, inputs, h, w = weights.shape
    outputs = total // groups
    merged = merged_groups(groups, inputs, outputs, c0)
    grouped = _split(weights.reshape(groups, outputs, inputs, h, w), 0, merged)
    diagonal = np.zeros((len(grouped), merged, outputs, merged, inputs, h, w), weights.dtype)
    for group in range(merged):
        diagonal[:, group, :, group] = grouped[:, group]
    dense = _join(_join(diagonal, 1), 2)
    blocks = _split(_split(dense, 2, c0), 1, BLOCK)  # set, Cout1, 16, Cin1, C0, H, W
    return blocks.transpose(0, 3, 5, 6, 1, 2, 4).reshape(-1, blocks.shape[1], BLOCK, c0)


def _unpack_weights(packed: Array, shape: tuple[int, ...], groups: int) -> Array:
    total, inputs, h, w = shape
    outputs, c0 = total // groups, packed.shape[-1]
    merged = merged_groups(groups, inputs, outputs, c0)
    sets = -(-groups // merged)
    blocks = packed.reshape(sets, -1, h, w, *packed.shape[1:]).transpose(0, 4, 5, 1, 6, 2, 3)
    dense = _join(_join(blocks, 1), 2)[:, : merged * outputs, : merged * inputs]
    diagonal = dense.reshape(sets, merged, outputs, merged, inputs, h, w)
    grouped = np.stack([diagonal[:, group, :, group] for group in range(merged)], axis=1)
    return _join(grouped, 0)[:groups].reshape(shape)
