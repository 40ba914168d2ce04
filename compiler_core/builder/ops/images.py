"""Convolutions, pools and resizing.

Images have their channels last by default, and ONNX's ops have them second, so Transposes go around those.
With `input_layout="NCHW"` and `filter_layout="FCRS"` there are none.
"""

from collections.abc import Sequence
from typing import Any

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import ValueLike, cast_to, promote
from compiler_core.builder.sizes import sizes_value
from compiler_core.builder.staging import stage, stage_node, tensor
from compiler_core.builder.types import ShapeLike, as_choice, as_float, as_int, as_shape
from compiler_core.builder.value import Value
from compiler_core.ir import DType
from compiler_core.ir.dims import format_shape, is_static

from .shapes import permute

Sizes = int | Sequence[int]  # one for all the spatial axes, or one for each

# In a filter's layout, Q, R and S are its depth, height and width, C its inputs and F its outputs.
FILTER_LAYOUTS = {2: ("RSCF", "FCRS"), 3: ("QRSCF", "FCQRS")}
INTERPOLATIONS = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}
ROI_ALIGN_OPSET = 21  # the next version only adds bfloat16, and ONNX Runtime has no kernel for it


def _each(sizes: Sizes, count: int, what: str) -> list[int]:
    given = list(sizes) if isinstance(sizes, list | tuple) else [sizes] * count
    if len(given) != count:
        raise BuildError(f"{what} is one number or {count}, not {len(given)}")
    return [as_int(each, what) for each in given]


def _pads(padding: Sizes, axes: int) -> list[int]:
    """From before and after for each axis, or one number for both, to ONNX's order: all befores first."""
    if isinstance(padding, list | tuple) and len(padding) == axes:
        return _each(padding, axes, "padding") * 2
    pairs = _each(padding, 2 * axes, "padding")
    return pairs[::2] + pairs[1::2]


def _window(axes: int, stride: Sizes, dilation: Sizes, padding: Sizes) -> dict[str, Any]:
    dilations = _each(dilation, axes, "dilation")
    window = {"strides": _each(stride, axes, "stride"), "pads": _pads(padding, axes)}
    return window if set(dilations) == {1} else window | {"dilations": dilations}


def _is_channels_last(layout: str) -> bool:
    return as_choice(layout, "input_layout", ("NHWC", "NCHW", "NDHWC", "NCDHW")).endswith("C")


def _channels_second(x: Value, axes: int, layout: str, op: str) -> Value:
    if tensor(x, op).rank != axes + 2:
        raise BuildError(f"{op} takes an input of rank {axes + 2}, not {x.desc}")
    return permute(x, [0, -1, *range(1, axes + 1)]) if _is_channels_last(layout) else x


def _restored(y: Value, layout: str) -> Value:
    return permute(y, [0, *range(2, y.rank), 1]) if _is_channels_last(layout) else y


def _convolve(
    op: str, name: str, axes: int, operands: list[Any], layouts: tuple[str, str], **attrs: Any
) -> Value:
    x, filter, *bias = promote(name, *(operands[:2] if operands[2] is None else operands))
    x = _channels_second(x, axes, layouts[0], name)
    if filter.rank != axes + 2:
        raise BuildError(f"{name} takes a filter of rank {axes + 2}, not {filter.desc}")
    if as_choice(layouts[1], "filter_layout", FILTER_LAYOUTS[axes]).endswith("F"):
        filter = permute(filter, [-1, -2, *range(axes)])
    window = filter.shape[2:] if is_static(filter.shape[2:]) else None
    return _restored(stage(op, x, filter, *bias, kernel_shape=window, **attrs), layouts[0])


def conv2d(
    x: ValueLike,
    filter: ValueLike,
    stride: Sizes = (1, 1),
    dilation: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    groups: int = 1,
    bias: ValueLike = None,
    input_layout: str = "NHWC",
    filter_layout: str = "RSCF",
) -> Value:
    """The filter is height × width × inputs of a group × outputs. `padding` is top, bottom, left, right."""
    window = _window(2, stride, dilation, padding)
    return _convolve(
        "Conv", "conv2d", 2, [x, filter, bias], (input_layout, filter_layout), group=groups, **window
    )


def conv3d(
    x: ValueLike,
    filter: ValueLike,
    stride: Sizes = (1, 1, 1),
    dilation: Sizes = (1, 1, 1),
    padding: Sizes = (0, 0, 0, 0, 0, 0),
    groups: int = 1,
    bias: ValueLike = None,
    input_layout: str = "NDHWC",
    filter_layout: str = "QRSCF",
) -> Value:
    """`conv2d` with a depth before the height."""
    window = _window(3, stride, dilation, padding)
    return _convolve(
        "Conv", "conv3d", 3, [x, filter, bias], (input_layout, filter_layout), group=groups, **window
    )


def conv2d_transpose(
    x: ValueLike,
    filter: ValueLike,
    stride: Sizes = (1, 1),
    dilation: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    output_paddings: Sizes = (0, 0),
    bias: ValueLike = None,
    input_layout: str = "NHWC",
    filter_layout: str = "RSCF",
) -> Value:
    """The gradient of the `conv2d` with this filter, which is therefore height × width × outputs × inputs."""
    window = _window(2, stride, dilation, padding) | {
        "output_padding": _each(output_paddings, 2, "output_paddings")
    }
    layouts = input_layout, filter_layout
    return _convolve("ConvTranspose", "conv2d_transpose", 2, [x, filter, bias], layouts, **window)


def max_pool2d(
    input: Value,
    kernel_size: Sizes,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    *,
    input_layout: str = "NHWC",
) -> Value:
    """The greatest element of each window."""
    x = _channels_second(input, 2, input_layout, "max_pool2d")
    window = _window(2, stride, dilation, padding) | {"kernel_shape": _each(kernel_size, 2, "kernel_size")}
    return _restored(stage("MaxPool", x, ceil_mode=bool(ceil_mode), **window), input_layout)


def avg_pool2d(
    input: Value,
    kernel_size: Sizes,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_boundary: bool = True,
    *,
    input_layout: str = "NHWC",
) -> Value:
    """The average of each window. With `count_boundary`, the padding counts as zeros."""
    x = _channels_second(input, 2, input_layout, "avg_pool2d")
    window = _window(2, stride, dilation, padding) | {"kernel_shape": _each(kernel_size, 2, "kernel_size")}
    y = stage("AveragePool", x, ceil_mode=bool(ceil_mode), count_include_pad=bool(count_boundary), **window)
    return _restored(y, input_layout)


def global_avg_pool2d(input: Value, *, input_layout: str = "NHWC") -> Value:
    """The average of each channel, as an image of 1×1."""
    x = _channels_second(input, 2, input_layout, "global_avg_pool2d")
    return _restored(stage("GlobalAveragePool", x), input_layout)


def roi_align(
    input: Value,
    rois: ValueLike,
    output_height: int,
    output_width: int,
    spatial_scale: float = 1.0,
    sampling_ratio: float = 0.0,
    aligned: bool = False,
    mode: str = "AVG",
    *,
    input_layout: str = "NHWC",
) -> Value:
    """Resamples regions to one size, as ONNX's RoiAlign. A row of `rois` is image, x1, y1, x2, y2.

    "MAX" is ONNX's too: the greatest of the four weighted pixels around any sample, not the greatest sample.
    """
    x, rois = promote("roi_align", input, rois)
    if rois.rank != 2 or rois.shape[1] != 5:
        raise BuildError(f"rois must have a row of 5 for each region, but is {rois.desc}")
    if as_float(sampling_ratio, "sampling_ratio") < 0 or sampling_ratio % 1:
        raise BuildError(f"sampling_ratio is a count of points, or 0 to adapt it, not {sampling_ratio}")
    attrs = {
        "output_height": as_int(output_height, "output_height", least=1),
        "output_width": as_int(output_width, "output_width", least=1),
        "spatial_scale": as_float(spatial_scale, "spatial_scale"),
        "sampling_ratio": int(sampling_ratio),
        "coordinate_transformation_mode": "half_pixel" if aligned else "output_half_pixel",
        "mode": as_choice(mode, "mode", ("AVG", "MAX")).lower(),
    }
    x = _channels_second(x, 2, input_layout, "roi_align")
    opset = None if x.dtype is DType.BFLOAT16 else ROI_ALIGN_OPSET
    [y] = stage_node("RoiAlign", [x, rois[:, 1:], cast_to(rois[:, 0], DType.INT64)], attrs, opset=opset)
    return _restored(y, input_layout)


def resize(
    input: Value,
    shape: ShapeLike,
    interpolation: str = "bilinear",
    *,
    align_corners: bool = False,
    antialias: bool = False,
) -> Value:
    """Resamples to a whole new shape, by "nearest", "bilinear" or "bicubic", from the pixels' centres."""
    x, sizes = tensor(input, "resize"), as_shape(shape, least=1)
    if len(sizes) != x.rank:
        raise BuildError(f"resize takes the whole new shape of {x.desc}, not {format_shape(sizes)}")
    mode = INTERPOLATIONS[as_choice(interpolation, "interpolation", tuple(INTERPOLATIONS))]
    if antialias and mode == "nearest":
        raise BuildError('antialias widens a filter, and "nearest" has none; use "bilinear" or "bicubic"')
    return stage(
        "Resize",
        x,
        None,
        None,
        sizes_value(sizes, x),
        mode=mode,
        coordinate_transformation_mode="align_corners" if align_corners else "half_pixel",
        antialias=bool(antialias),
    )
