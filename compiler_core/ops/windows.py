"""The window that a convolution or a pool slides over its input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..ir import Array, Dim, Shape
from ..ir.dims import ceil_divide, format_shape, is_static
from ..metadef import InferenceError, Site, at_least, one_of
from ..metadef.schema import AttributeRange
from .operands import FLAG, require_count

_AUTO_PAD = one_of("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")  # some exporters write "" for the first
WINDOW_RANGES = {
    "auto_pad": AttributeRange(_AUTO_PAD.text, lambda mode: not mode or _AUTO_PAD.allows(mode)),
    "ceil_mode": FLAG,
    "dilations": at_least(1),
    "group": at_least(1),
    "kernel_shape": at_least(1),
    "pads": at_least(0),
    "strides": at_least(1),
}


def per_axis(site: Site, name: str, count: int, default: int) -> tuple[int, ...]:
    """A list attribute over the spatial axes."""
    values: tuple[int, ...] = site[name] or (default,) * count
    require_count(
        len(values), count, name, f"{'two entries' if name == 'pads' else 'one'} for each spatial axis"
    )
    return values


@dataclass(frozen=True)
class Window:
    """A node's attributes with their defaults filled in and `auto_pad` resolved, by spatial axis."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...] | None  # all beginnings, then all ends; None if they depend on a symbolic size
    output: Shape

    @staticmethod
    def of(site: Site, shape: Shape, kernel: Sequence[int] | None = None) -> Window:
        """The window on an input of this whole shape. A convolution's `kernel` comes from its weights."""
        sizes, is_pool = shape[2:], kernel is None
        kernel = per_axis(site, "kernel_shape", len(sizes), 1) if kernel is None else tuple(kernel)
        strides, dilations = (per_axis(site, name, len(sizes), 1) for name in ("strides", "dilations"))
        spans = _spans(kernel, dilations)
        if site["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):
            same = _same_pads(sizes, spans, strides, site["auto_pad"] == "SAME_UPPER")
            return Window(kernel, strides, dilations, same, tuple(map(ceil_divide, sizes, strides)))
        pads = (
            (0,) * 2 * len(sizes)
            if site["auto_pad"] == "VALID"
            else per_axis(site, "pads", 2 * len(sizes), 0)
        )
        axes = zip(sizes, spans, strides, pads, pads[len(sizes) :], strict=False)
        output = tuple(_positions(*axis, bool(site["ceil_mode"]), is_pool) for axis in axes)
        if any(
            isinstance(count, int) and count < 1 and size != 0
            for count, size in zip(output, sizes, strict=True)
        ):
            raise InferenceError(
                f"a window of {format_shape(spans)} does not fit into an input of {format_shape(sizes)}",
                where="kernel_shape",
                expected=f"at most {format_shape(sizes)} plus the pads",
                actual=format_shape(spans),
                hint="The input may be smaller than the model was made for.",
            )
        return Window(kernel, strides, dilations, pads, output)

    @property
    def spans(self) -> tuple[int, ...]:
        """How far the kernel reaches, with its dilation."""
        return _spans(self.kernel, self.dilations)

    @property
    def _reach(self) -> list[Any]:
        """From the start of the first window to the end of the last."""
        return [(n - 1) * s + span for n, s, span in zip(self.output, self.strides, self.spans, strict=True)]

    def patches(self, x: Array, fill: float = 0, overhang: float | None = None) -> Array:
        """A view of `x` as N × C × kernel × output.

        Pads hold `fill`. So does what `ceil_mode` lets hang over them, unless `overhang` is given.
        """
        assert self.pads is not None and is_static(self.output)
        rank = len(self.kernel)
        before, after = self.pads[:rank], self.pads[rank:]
        if overhang is not None:
            x, before, fill = _padded(x, before, after, fill), (0,) * rank, overhang
        missing = [max(r - b - n, 0) for r, b, n in zip(self._reach, before, x.shape[2:], strict=True)]
        x = _padded(x, before, missing, fill)
        spatial = tuple(range(2, 2 + rank))
        view = sliding_window_view(x, self.spans, spatial)
        index = [slice(None), slice(None)]
        index += [slice(0, n * s, s) for n, s in zip(self.output, self.strides, strict=True)]
        index += [slice(None, None, step) for step in self.dilations]
        return np.moveaxis(view[tuple(index)], spatial, range(-rank, 0))

    def taps(self, x: Array, fill: float = 0, overhang: float | None = None) -> Iterator[Array]:
        """For each element of the kernel, what it sees at every position."""
        patches = self.patches(x, fill, overhang)
        return (patches[(slice(None), slice(None), *tap)] for tap in np.ndindex(self.kernel))


def _spans(kernel: Sequence[int], dilations: Sequence[int]) -> tuple[int, ...]:
    return tuple((size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True))


def _positions(size: Dim, span: int, stride: int, before: int, after: int, ceil: bool, is_pool: bool) -> Dim:
    if ceil:  # the last window may hang over the end, but may not start in the pad there
        return ceil_divide(size + before + min(after - span + stride, 0), stride)
    room = size + before + after - span
    # Runtimes round towards zero, so a pool keeps one window that is a little too large for its input.
    # A symbolic size is taken to hold a whole window.
    if is_pool and isinstance(room, int) and -stride < room < 0 and size != 0:
        return 1
    return (room + stride) // stride


def _same_pads(
    sizes: Shape, spans: Sequence[int], strides: Sequence[int], upper: bool
) -> tuple[int, ...] | None:
    totals = []
    for size, span, stride in zip(sizes, spans, strides, strict=True):
        total = 0 if span == 1 else (ceil_divide(size, stride) - 1) * stride + span - size
        if not isinstance(total, int):
            return None
        totals.append(max(total, 0))
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (*less, *more) if upper else (*more, *less)


def _padded(x: Array, before: Sequence[int], after: Sequence[int], fill: float) -> Array:
    if not any(before) and not any(after):
        return x
    return np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=fill)
