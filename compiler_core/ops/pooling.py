"""Pools: reductions over a sliding window, or over a whole image."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from ..ir import Array, DType, TensorDesc
from ..metadef import Family, Op, Site, at_least
from .operands import FLAG, IMAGE_FORMATS, image, require_rank_from
from .reduction import lowest
from .windows import WINDOW_RANGES, Window


def _combined(function: np.ufunc, taps: Iterator[Array]) -> Array:
    result = next(taps).copy()
    for tap in taps:
        function(result, tap, out=result)
    return result


class _Pool(Op):
    family = Family.POOLING
    ranges = {**WINDOW_RANGES, "count_include_pad": FLAG, "storage_order": FLAG, "p": at_least(1)}
    formats = {"X": IMAGE_FORMATS}

    def infer(self, site: Site, x: TensorDesc) -> Any:
        require_rank_from(x, "X", 3)
        return image(x.dtype, (*x.dims[:2], *Window.of(site, x.dims).output))

    def ambiguity(self, site: Site) -> str:
        if site["auto_pad"] != "VALID" or not site["ceil_mode"] or not (x := site.inputs[0]) or not x.shape:
            return ""
        floored = site.node.with_attrs(ceil_mode=0)
        if Window.of(Site(floored, site.defaults), x.dims).output == Window.of(site, x.dims).output:
            return ""
        return "with VALID, ceil_mode adds windows in ONNX's shape inference, but not in its specification"


class MaxPool(_Pool):
    """The greatest element of each window and, if asked, where it is."""

    def infer(self, site: Site, x: TensorDesc) -> list[TensorDesc]:
        y = super().infer(site, x)
        return [y, image(DType.INT64, y.dims)]

    def evaluate(self, site: Site, x: Array) -> Array | tuple[Array, Array]:
        window = Window.of(site, x.shape)
        y = _combined(np.maximum, window.taps(x, lowest(x.dtype)))
        if site.output_count == 1:
            return y
        places = np.arange(x.size).reshape(x.shape)
        if site["storage_order"]:  # the spatial axes are numbered column by column
            places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
        indices = np.full(y.shape, -1)
        for tap, place in zip(window.taps(x), window.taps(places, -1), strict=True):
            indices = np.where((indices < 0) & ((tap == y) | np.isnan(tap)), place, indices)
        return y, indices


class AveragePool(_Pool):
    """The mean of each window."""

    def evaluate(self, site: Site, x: Array) -> Array:
        window = Window.of(site, x.shape)
        ones = np.ones((1, 1, *x.shape[2:]), x.dtype)
        # What `ceil_mode` lets hang over the pads is neither an element nor a pad, so it never counts.
        counts = _combined(np.add, window.taps(ones, site["count_include_pad"], overhang=0))
        return _combined(np.add, window.taps(x)) / np.maximum(counts, 1)


class LpPool(_Pool):
    """The p-norm of each window."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return _combined(np.add, Window.of(site, x.shape).taps(np.abs(x) ** site["p"])) ** (1 / site["p"])


class _GlobalPool(Op):
    family = Family.POOLING
    formats = {"X": IMAGE_FORMATS}

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        require_rank_from(x, "X", 2)
        return image(x.dtype, x.dims[:2] + (1,) * (x.rank - 2))


class GlobalAveragePool(_GlobalPool):
    """The mean of each channel."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return x.sum(tuple(range(2, x.ndim)), keepdims=True) / prod(x.shape[2:])


class GlobalMaxPool(_GlobalPool):
    """The greatest element of each channel."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return x.max(tuple(range(2, x.ndim)), keepdims=True, initial=-np.inf)


class GlobalLpPool(_GlobalPool):
    """The p-norm of each channel."""

    ranges = {"p": at_least(1)}

    def evaluate(self, site: Site, x: Array) -> Any:
        return (np.abs(x) ** site["p"]).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / site["p"])
