"""Ops that rearrange, repeat, join or pad whole axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import UNKNOWN, Array, DType, Shape, TensorDesc
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait, at_least, one_of
from .operands import (
    FLAG,
    IMAGE_FORMATS,
    axes_of,
    axis_of,
    divided,
    image,
    ints,
    known_ints,
    length_of,
    require_count,
    require_rank,
    require_rank_from,
    require_scalar,
    resized,
    same_size,
)
from .sizes import broadcast


def _zero(site: Site, x: Array) -> Array:
    """An array of objects may hold strings, or symbolic sizes."""
    is_text = site.inputs[0] is not None and site.inputs[0].dtype is DType.STRING
    return np.array("" if is_text else 0, x.dtype)


STRIP = 16  # rows of a matrix that are transposed together


class _Movement(Op):
    family = Family.SHAPE
    traits = Trait.MOVES_DATA


class Transpose(_Movement):
    """Reorders the axes. Without `perm` it reverses them."""

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        perm = site.get("perm", range(x.rank)[::-1])
        if sorted(perm) != list(range(x.rank)):
            message = f"perm is {list(perm)}, which is no order of the input's {x.rank} axes"
            raise InferenceError(
                message, where="perm", expected=f"0 to {x.rank - 1}, once each", actual=list(perm)
            )
        return x.with_shape(tuple(x.dims[axis] for axis in perm))

    def evaluate(self, site: Site, x: Array) -> Array:
        result = x.transpose(site["perm"])
        is_large_matrix = x.ndim == 2 and min(x.shape) > 8 * STRIP and not result.flags.c_contiguous
        return _copied_in_strips(result) if is_large_matrix else result


def _copied_in_strips(matrix: Array) -> Array:
    """NumPy would read down whole columns, and miss the cache at each element. A strip's rows stay in it."""
    copy = np.empty(matrix.shape, matrix.dtype)
    for start in range(0, matrix.shape[1], STRIP):
        copy[:, start : start + STRIP] = matrix[:, start : start + STRIP]
    return copy


class Concat(_Movement):
    """Joins tensors along an axis."""

    formats = {"inputs": IMAGE_FORMATS}

    def infer(self, site: Site, first: TensorDesc, *others: TensorDesc) -> TensorDesc:
        axis, sizes = axis_of(site["axis"], first.rank), list(first.dims)
        hint = f"The inputs may differ only along axis {axis}."
        for index, desc in enumerate(others, 1):
            require_rank(desc, f"input {index}", first.rank)
            for at, size in enumerate(desc.dims):
                if at == axis:
                    sizes[at] += size
                else:
                    sizes[at] = same_size(sizes[at], size, f"input {index}", f"the size of axis {at}", hint)
        return resized(first, tuple(sizes))

    def evaluate(self, site: Site, *inputs: Array) -> Array:
        return np.concatenate(inputs, site["axis"])


class AppendToCache(Concat):
    """A Concat of a KV cache and new tokens, which writes them behind the cached ones and copies nothing."""

    inputs = (Port("cache"), Port("tokens"))
    attributes = {"axis": Attribute(int, required=True)}
    formats = {}


class Expand(_Movement):
    """Broadcasts a tensor against a shape."""

    def infer(self, site: Site, x: TensorDesc, shape: TensorDesc) -> TensorDesc:
        rank = length_of(shape, "shape")
        if rank is None:
            return x.with_shape(None)
        return x.with_shape(broadcast([x.dims, shape.integers or (UNKNOWN,) * rank]))

    def evaluate(self, site: Site, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, ints(shape)))


class Tile(_Movement):
    """Repeats a whole tensor along each axis."""

    def infer(self, site: Site, x: TensorDesc, repeats: TensorDesc) -> TensorDesc:
        if (count := length_of(repeats, "repeats")) is not None:
            require_count(count, x.rank, "repeats", "one count for each axis")
        counts = repeats.integers or (UNKNOWN,) * x.rank
        return resized(x, tuple(size * times for size, times in zip(x.dims, counts, strict=True)))

    def evaluate(self, site: Site, x: Array, repeats: Array) -> Array:
        return np.tile(x, ints(repeats))


class Pad(_Movement):
    """Adds elements at both ends of axes or, where a pad is negative, removes them."""

    ranges = {"mode": one_of("constant", "reflect", "edge", "wrap")}
    moved = {"pads": "pads", "value": "constant_value"}
    formats = {"data": IMAGE_FORMATS}

    def infer(
        self,
        site: Site,
        x: TensorDesc,
        pads: TensorDesc,
        value: TensorDesc | None = None,
        axes: TensorDesc | None = None,
    ) -> TensorDesc:
        require_scalar(value, "constant_value")
        chosen = known_ints(axes) if axes else range(x.rank)
        if chosen is None:
            return resized(x, (UNKNOWN,) * x.rank)
        widths = _widths(
            (UNKNOWN,) * 2 * len(chosen) if pads.integers is None else pads.integers, chosen, x.rank
        )
        return resized(x, tuple(size + sum(width) for size, width in zip(x.dims, widths, strict=True)))

    def evaluate(
        self, site: Site, x: Array, pads: Array, value: Array | None = None, axes: Array | None = None
    ) -> Array:
        widths = _widths(ints(pads), range(x.ndim) if axes is None else ints(axes), x.ndim)
        if not any(map(any, widths)):
            return x
        added = [(max(before, 0), max(after, 0)) for before, after in widths]
        if site["mode"] != "constant":  # what is removed is not mirrored or wrapped either
            padded: Array = np.pad(_cropped(x, widths), added, site["mode"])
            return padded
        fill = _zero(site, x) if value is None else value.reshape(())
        y = np.full([size + sum(width) for size, width in zip(x.shape, added, strict=True)], fill, x.dtype)
        y[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, added, strict=True))] = x
        return _cropped(y, widths)


def _widths(pads: Shape, axes: Sequence[int], rank: int) -> list[tuple[Any, Any]]:
    """What goes before and after each axis."""
    require_count(len(pads), 2 * len(axes), "pads", "each axis's beginning, and then each axis's end")
    given = dict(zip(axes_of(axes, rank), zip(pads, pads[len(axes) :], strict=False), strict=True))
    return [given.get(axis, (0, 0)) for axis in range(rank)]


def _cropped(x: Array, widths: list[tuple[int, int]]) -> Array:
    return x[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in widths)]


class Trilu(_Movement):
    """Keeps the upper or lower triangle of each matrix, and zeroes the rest."""

    ranges = {"upper": FLAG}

    def infer(self, site: Site, x: TensorDesc, k: TensorDesc | None = None) -> TensorDesc:
        require_rank_from(x, "input", 2)
        require_scalar(k, "k")
        return x

    def evaluate(self, site: Site, x: Array, k: Array | None = None) -> Array:
        diagonal = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        first = 0 if k is None else int(k.item())
        return np.where(diagonal >= first if site["upper"] else diagonal <= first, x, _zero(site, x))


class _Blocks(_Movement):
    ranges = {"blocksize": at_least(1), "mode": one_of("DCR", "CRD")}


class DepthToSpace(_Blocks):
    """Spreads channels over square blocks of pixels, as PixelShuffle does."""

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        require_rank(x, "input", 4)
        (n, c, h, w), block = x.dims, site["blocksize"]
        return image(
            x.dtype, (n, divided(c, block**2, "blocksize", "the number of channels"), h * block, w * block)
        )

    def evaluate(self, site: Site, x: Array) -> Array:
        (n, c, h, w), block = x.shape, site["blocksize"]
        c //= block**2
        if site["mode"] == "DCR":
            y = x.reshape(n, block, block, c, h, w).transpose(0, 3, 4, 1, 5, 2)
        else:
            y = x.reshape(n, c, block, block, h, w).transpose(0, 1, 4, 2, 5, 3)
        return y.reshape(n, c, h * block, w * block)


class SpaceToDepth(_Blocks):
    """Gathers square blocks of pixels into channels."""

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        require_rank(x, "input", 4)
        (n, c, h, w), block = x.dims, site["blocksize"]
        h, w = divided(h, block, "blocksize", "the height"), divided(w, block, "blocksize", "the width")
        return image(x.dtype, (n, c * block**2, h, w))

    def evaluate(self, site: Site, x: Array) -> Array:
        (n, c, h, w), block = x.shape, site["blocksize"]
        blocks = x.reshape(n, c, h // block, block, w // block, block)
        order = (0, 3, 5, 1, 2, 4) if site["mode"] == "DCR" else (0, 1, 3, 5, 2, 4)
        return blocks.transpose(order).reshape(n, c * block**2, h // block, w // block)
