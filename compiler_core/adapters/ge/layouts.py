"""Undoes the formats in which the chip stores tensors. See compiler_core/ir/formats.py for their shapes.

The sizes of blocks are taken from the stored shape, as they vary with the dtype and the chip.
"""

import re
from collections.abc import Sequence
from math import prod

import numpy as np

from compiler_core.ir import Array, Format
from compiler_core.ir.formats import merged_groups, unpack

from ..recorded_kernels import UnreadableTensorError

# The axes of each format that splits the channels, once C1 and C0 are joined again.
_CHANNEL_BLOCKS = {"NC1HWC0": "NCHW", "NC1HWC0_C04": "NCHW", "NDC1HWC0": "NDCHW"}
_USUAL_ORDERS = {"NCHW": ("NCHW", "NHWC"), "NDCHW": ("NCDHW", "NDHWC")}
SMALL_CHANNELS = 4  # to which --enable_small_channel pads an image


def is_blocked(format: Format) -> bool:
    """Whether it splits axes into blocks. The others only name the axes, as NHWC and HWCN do."""
    return not re.fullmatch("[NCHWD]+", format)


def unpacked(array: Array, format: Format, shape: Sequence[int] | None, order: str, groups: int = 1) -> Array:
    """`shape` and `order` are the source's sizes and axes, such as NCHW. The order may be unknown, or ND."""
    if not is_blocked(format):
        return _reordered(array, format, shape, order)
    if shape is None:
        raise UnreadableTensorError(f"it is in {format}, and its dump does not say what shape it had")
    try:
        if not array.size:
            return array.reshape(shape)
        if format in _CHANNEL_BLOCKS:
            return _from_channel_blocks(array, _CHANNEL_BLOCKS[format], tuple(shape), order)
        if format is Format.FRACTAL_NZ:
            return _from_fractals(array, tuple(shape))
        if format in _FILTERS:
            axes, undo = _FILTERS[format]
            order = order if sorted(order) == sorted(axes) else axes
            sizes = tuple(
                size for axis in axes for size, each in zip(shape, order, strict=True) if each == axis
            )
            return _moved(undo(array, sizes, max(groups, 1)), axes, order)
    except (ValueError, IndexError, ZeroDivisionError):
        raise UnreadableTensorError(f"its {format} shape {array.shape} cannot hold {tuple(shape)}") from None
    raise UnreadableTensorError(f"passlens cannot unpack {format}")


def _moved(array: Array, axes: str, order: str) -> Array:
    return array.transpose([axes.index(axis) for axis in order])


def _reordered(array: Array, axes: str, shape: Sequence[int] | None, order: str) -> Array:
    """GE labels a tensor NHWC also where nothing was moved, so the source's shape has the last word."""
    others = [each for orders in _USUAL_ORDERS.values() for each in orders] if shape != array.shape else []
    for each in [order] if order else others:
        if sorted(each) == sorted(axes) and array.ndim == len(axes) > 2:
            moved = _moved(array, axes, each)
            if shape is None or moved.shape == tuple(shape):
                return moved
    return array


def _from_channel_blocks(array: Array, axes: str, shape: tuple[int, ...], order: str) -> Array:
    """A source with fewer axes has been padded with ones, so only the number of channels is taken from it."""
    at, block = axes.index("C"), array.shape[-1]
    if array.ndim != len(axes) + 1:
        raise ValueError
    blocks = np.moveaxis(array, -1, at + 1)
    joined = blocks.reshape(*array.shape[:at], array.shape[at] * block, *array.shape[at + 1 : -1])
    channels = prod(shape) * joined.shape[at] // joined.size
    if -(-channels // block) > array.shape[at]:
        raise ValueError
    plain = joined[(slice(None),) * at + (slice(channels),)]
    orders = [order] if sorted(order) == sorted(axes) else []
    moved = [_moved(plain, axes, each) for each in (*orders, *_USUAL_ORDERS[axes])]
    return next((each for each in moved if each.shape == shape), moved[0]).reshape(shape)


def _from_fractals(array: Array, shape: tuple[int, ...]) -> Array:
    """A vector has been stored as one row, or as one column."""
    columns = array.shape[-4] * array.shape[-1]
    matrix = shape if len(shape) > 1 else (1, prod(shape)) if prod(shape) <= columns else (prod(shape), 1)
    return unpack(array.reshape(-1, *array.shape[-4:]), Format.FRACTAL_NZ, (-1, *matrix[-2:])).reshape(shape)


def _from_filters(array: Array, shape: tuple[int, ...], groups: int) -> Array:
    return unpack(array, Format.FRACTAL_Z, shape, groups)


def _from_3d_filters(array: Array, shape: tuple[int, ...], groups: int) -> Array:
    """Each set of merged groups holds one FRACTAL_Z for each depth."""
    outputs, inputs, depth, *window = shape
    sets = -(-groups // merged_groups(groups, inputs, outputs // groups, array.shape[-1]))
    planes = array.reshape(sets, depth, -1, *array.shape[1:]).swapaxes(0, 1)
    flat = (plane.reshape(-1, *array.shape[1:]) for plane in planes)
    return np.stack([_from_filters(each, (outputs, inputs, *window), groups) for each in flat], axis=2)


def _from_small_filters(array: Array, shape: tuple[int, ...], groups: int) -> Array:
    """A matrix in FRACTAL_NZ, with a row of H×W×4 weights for each output channel."""
    outputs, inputs, height, width = shape
    rows = unpack(array, Format.FRACTAL_NZ, (outputs, height * width * SMALL_CHANNELS))
    filters = rows.reshape(outputs, height, width, SMALL_CHANNELS)[..., :inputs]
    return _moved(filters, "NHWC", "NCHW").reshape(shape)


# The formats of a convolution's weights, with the axes that unpacking each gives.
_FILTERS = {
    "FRACTAL_Z": ("NCHW", _from_filters),
    "FRACTAL_Z_3D": ("NCDHW", _from_3d_filters),
    "FRACTAL_Z_C04": ("NCHW", _from_small_filters),
}
