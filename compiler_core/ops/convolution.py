"""Convolutions of any rank, computed as matrix products."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..ir import UNKNOWN, Array, Dim, Format, Shape, TensorDesc
from ..ir.dims import format_shape, is_static
from ..metadef import Family, InferenceError, Op, Site, at_least
from .operands import IMAGE_FORMATS, divided, image, require_rank, require_rank_from, require_shape, same_size
from .windows import WINDOW_RANGES, Window, per_axis

COLUMN_BYTES = 1 << 23  # patches are copied out this much at a time, however large the image


def convolution_shape(site: Site, x: TensorDesc, w: TensorDesc, bias: TensorDesc | None) -> Shape:
    kernel = _kernel(site, x, w)
    hint = "W is output channels × (input channels / group) × kernel."
    same_size(w.dims[1] * site["group"], x.dims[1], "X", "the number of channels", hint)
    divided(w.dims[0], site["group"], "group", "the number of output channels")
    require_shape(bias, "B", w.dims[:1], "It takes one bias for each output channel.")
    sizes = Window.of(site, x.dims, kernel).output if is_static(kernel) else (UNKNOWN,) * len(kernel)
    return (x.dims[0], w.dims[0], *sizes)


def _kernel(site: Site, x: TensorDesc, w: TensorDesc) -> Shape:
    require_rank_from(x, "X", 3)
    require_rank(w, "W", x.rank)
    kernel: Shape = site["kernel_shape"] or w.dims[2:]
    require_shape(w, "W", (*w.dims[:2], *kernel), f"kernel_shape is {format_shape(kernel)}.")
    return kernel


def convolve(site: Site, x: Array, w: Array) -> Array:
    """Lays each patch out as a column ("im2col"), so that each group is one matrix product."""
    patches = Window.of(site, x.shape, w.shape[2:]).patches(x)
    groups, batch, sizes = site["group"], len(x), patches.shape[w.ndim :]
    depth, row = prod(w.shape[1:]), prod(sizes[1:])
    filters = w.reshape(groups, len(w) // groups, depth)
    y = np.empty((batch, groups, len(w) // groups, prod(sizes)), x.dtype)
    rows_at_once = max(COLUMN_BYTES // max(batch * groups * depth * row * x.itemsize, 1), 1)
    for start in range(0, sizes[0], rows_at_once):
        stop = min(start + rows_at_once, sizes[0])
        rows = patches[(slice(None),) * w.ndim + (slice(start, stop),)]
        columns = np.ascontiguousarray(rows).reshape(batch, groups, depth, (stop - start) * row)
        np.matmul(filters, columns, out=y[..., start * row : stop * row])
    return y.reshape(batch, len(w), *sizes)


def per_channel(values: Array, rank: int) -> Array:
    """Lines values up with axis 1 of a tensor of this rank."""
    return values.reshape(values.shape + (1,) * (rank - 1 - values.ndim))


class Conv(Op):
    """Slides filters over the input, in groups of channels, and adds a bias."""

    family = Family.CONVOLUTION
    ranges = WINDOW_RANGES
    formats = {"X": IMAGE_FORMATS, "W": (Format.FRACTAL_Z,)}

    def infer(self, site: Site, x: TensorDesc, w: TensorDesc, bias: TensorDesc | None = None) -> TensorDesc:
        return image(x.dtype, convolution_shape(site, x, w, bias))

    def evaluate(self, site: Site, x: Array, w: Array, bias: Array | None = None) -> Array:
        y = convolve(site, x, w)
        if bias is not None:
            y += per_channel(bias, y.ndim)
        return y


class ConvTranspose(Op):
    """The reverse of Conv's data flow: each input element adds a scaled filter to the output."""

    family = Family.CONVOLUTION
    ranges = {**WINDOW_RANGES, "output_padding": at_least(0), "output_shape": at_least(0)}
    formats = Conv.formats

    def infer(self, site: Site, x: TensorDesc, w: TensorDesc, bias: TensorDesc | None = None) -> TensorDesc:
        kernel = _kernel(site, x, w)
        hint = "W is input channels × (output channels / group) × kernel."
        same_size(w.dims[0], x.dims[1], "X", "the number of channels", hint)
        divided(w.dims[0], site["group"], "group", "the number of input channels")
        channels = w.dims[1] * site["group"]
        require_shape(bias, "B", (channels,), "It takes one bias for each output channel.")
        return image(x.dtype, (x.dims[0], channels, *_crop(site, x.dims[2:], kernel)[1]))

    def evaluate(self, site: Site, x: Array, w: Array, bias: Array | None = None) -> Array:
        groups, (batch, channels, *sizes), kernel = site["group"], x.shape, w.shape[2:]
        filters = w.reshape(groups, channels // groups, prod(w.shape[1:])).swapaxes(1, 2)
        parts = filters @ x.reshape(batch, groups, channels // groups, prod(sizes))
        parts = parts.reshape(batch, groups * w.shape[1], *kernel, *sizes)
        starts, output = _crop(site, x.shape[2:], kernel)
        assert is_static(starts) and is_static(output)
        strides, dilations = (per_axis(site, name, len(sizes), 1) for name in ("strides", "dilations"))
        y = np.zeros((*parts.shape[:2], *output), x.dtype)
        for tap in np.ndindex(kernel):
            offsets = [
                k * dilation - start for k, dilation, start in zip(tap, dilations, starts, strict=True)
            ]
            source, target = zip(*map(_overlap, offsets, strides, sizes, output), strict=True)
            y[(..., *target)] += parts[(..., *tap, *source)]
        if bias is not None:
            y += per_channel(bias, y.ndim)
        return y


def _overlap(offset: int, stride: int, size: int, output: int) -> tuple[slice, slice]:
    """Input element i lands at `offset + i * stride`. The elements that land inside, and where."""
    first = max(-(offset // stride), 0)
    stop = max(min(-((offset - output) // stride), size), first)
    return slice(first, stop), slice(offset + first * stride, offset + stop * stride, stride)


def _crop(site: Site, sizes: Shape, kernel: Sequence[Dim]) -> tuple[Shape, Shape]:
    """Where a transposed convolution's output starts within all that the filters reach, and its sizes."""
    rank = len(sizes)
    strides, dilations = (per_axis(site, name, rank, 1) for name in ("strides", "dilations"))
    axes = zip(sizes, strides, kernel, dilations, per_axis(site, "output_padding", rank, 0), strict=True)
    reach = [
        (size - 1) * stride + (k - 1) * dilation + 1 + extra for size, stride, k, dilation, extra in axes
    ]
    if site["output_shape"]:
        output: Shape = site["output_shape"][-rank:]  # some exporters put N and C in front
        if len(site["output_shape"]) not in (rank, rank + 2):
            message = "output_shape must have one size for each spatial axis"
            raise InferenceError(
                message, where="output_shape", expected=rank, actual=len(site["output_shape"])
            )
    elif site["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):
        output = tuple(size * stride for size, stride in zip(sizes, strides, strict=True))
    else:
        pads = (0,) * 2 * rank if site["auto_pad"] == "VALID" else per_axis(site, "pads", 2 * rank, 0)
        return pads[:rank], tuple(full - pads[axis] - pads[axis + rank] for axis, full in enumerate(reach))
    totals = [full - size for full, size in zip(reach, output, strict=True)]
    totals = [max(total, 0) if isinstance(total, int) else UNKNOWN for total in totals]
    upper = site["auto_pad"] == "SAME_UPPER"
    return tuple(total // 2 if upper else total - total // 2 for total in totals), output
