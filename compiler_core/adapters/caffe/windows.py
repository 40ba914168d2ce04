"""The layers that slide a window: convolutions, pools and local response normalisation."""

import numpy as np

from compiler_core.ir import UNKNOWN

from .definition import LARGEST, Fields
from .emitter import Emitter, Tensor

_WINDOW = "kernel_size kernel_h kernel_w stride stride_h stride_w pad pad_h pad_w"


def _per_axis(fields: Fields, name: str, axes: int, default: int | None) -> tuple[int, ...]:
    """One number for all axes, one for each, or NAME_h and NAME_w."""
    least, apart = 0 if default == 0 else 1, [f"{name.removesuffix('_size')}_{each}" for each in "hw"]
    if any(each in fields for each in apart):
        if name in fields or axes != 2:
            raise fields.block.error(f"`{apart[0]}` and `{apart[1]}` are for two axes, and not with `{name}`")
        return tuple(fields.integer(each, 0 if default == 0 else None, least) for each in apart)
    values = fields.integers(name, least) or [fields.integer(name, default)]
    if len(values) not in (1, axes):
        raise fields.block.error(f"`{name}` must be given once, or once for each of the {axes} spatial axes")
    return tuple(values * (axes // len(values)))


def convolution(emit: Emitter) -> list[Tensor]:
    """Several bottoms are each convolved with the same weights."""
    known = f"{_WINDOW} num_output bias_term dilation group axis force_nd_im2col"
    fields, shape = emit.layer.parameters("convolution_param", known), emit.bottoms[0].shape
    if len(shape) < 3 or emit.axis(fields.integer("axis", 1, -LARGEST)) != 1:
        raise emit.layer.error("must have its channels on axis 1, and at least one axis after them")
    axes, channels, outputs = len(shape) - 2, shape[1], fields.integer("num_output", least=1)
    group = fields.integer("group", outputs if "depthwise" in emit.layer.kind else 1, 1)
    if outputs % group or (isinstance(channels, int) and channels % group):
        raise emit.layer.error(f"cannot split {channels} channels and {outputs} outputs into {group} groups")
    kernel, is_transposed = _per_axis(fields, "kernel_size", axes, None), emit.layer.kind == "deconvolution"
    each = channels // group if isinstance(channels, int) else UNKNOWN
    sizes = (channels, outputs // group) if is_transposed else (outputs, each)
    weights = [emit.weight("weight", (*sizes, *kernel), is_filter=True)]
    weights += [emit.weight("bias", (outputs,))] if fields.flag("bias_term", True) else []
    attrs = {
        "kernel_shape": kernel,
        "strides": _per_axis(fields, "stride", axes, 1),
        "pads": _per_axis(fields, "pad", axes, 0) * 2,
        "dilations": _per_axis(fields, "dilation", axes, 1),
        "group": group,
    }
    op = "ConvTranspose" if is_transposed else "Conv"
    return [emit.ops(op, (x, *weights), 1, "", attrs)[0] for x in emit.bottoms]


def pooling(emit: Emitter) -> Tensor:
    """Caffe rounds a pool's size up. A mean counts the pads, but not what hangs over them."""
    fields = emit.layer.parameters("pooling_param", f"{_WINDOW} pool global_pooling round_mode ceil_mode")
    method, x = fields.choice("pool", ("MAX", "AVE", "STOCHASTIC"), "MAX"), emit.x
    if len(x.shape) != 4:
        raise emit.layer.error(f"pools an image of 4 axes, but its input has {len(x.shape)}")
    if method == "STOCHASTIC":
        raise NotImplementedError("stochastic pooling is not implemented")
    if fields.flag("global_pooling", False):
        return emit.op("GlobalMaxPool" if method == "MAX" else "GlobalAveragePool", x)
    kernel, strides = _per_axis(fields, "kernel_size", 2, None), _per_axis(fields, "stride", 2, 1)
    pads = _per_axis(fields, "pad", 2, 0)
    if any(pad >= size for pad, size in zip(pads, kernel, strict=True)):
        raise emit.layer.error("must have pads that are smaller than its kernel")
    is_ceil = fields.choice("round_mode", ("CEIL", "FLOOR"), "CEIL") == "CEIL" and fields.flag(
        "ceil_mode", True
    )
    attrs = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": int(is_ceil)}
    op, more = ("MaxPool", {}) if method == "MAX" else ("AveragePool", {"count_include_pad": 1})
    [y] = emit.ops(op, [x], 1, "", attrs | more)
    return _with_empty_windows(emit, y, kernel, strides, method) if is_ceil and not any(pads) else y


def _with_empty_windows(
    emit: Emitter, y: Tensor, kernel: tuple[int, ...], strides: tuple[int, ...], method: str
) -> Tensor:
    """Without pads, Caffe keeps a last window that starts beyond the image, where ONNX drops it."""
    fills = {}
    for axis, (size, span, stride) in enumerate(zip(emit.x.shape[2:], kernel, strides, strict=True), 2):
        if isinstance(size, int) and (start := -((span - size) // stride) * stride) >= size:
            mean = np.nan if start == size else 0.0  # its divisor is 0, or negative
            fills[axis] = float(np.finfo(np.float32).min) if method == "MAX" else mean
    for axis in sorted(fills, key=lambda axis: np.isnan(fills[axis])):
        pads = emit.constant("pads", [0] * 4 + [int(each == axis) for each in range(4)], np.int64)
        y = emit.op("Pad", y, pads, emit.constant("fill", fills[axis]), part="empty_window")
    return y


def lrn(emit: Emitter) -> Tensor:
    fields, x = emit.layer.parameters("lrn_param", "local_size alpha beta k norm_region"), emit.x
    size, alpha, beta = (
        fields.integer("local_size", 5),
        fields.number("alpha", 1.0),
        fields.number("beta", 0.75),
    )
    if size % 2 == 0:
        raise emit.layer.error("must have an odd `local_size`")
    regions = ("ACROSS_CHANNELS", "WITHIN_CHANNEL")
    if fields.choice("norm_region", regions, regions[0]) == regions[0]:
        return emit.op("LRN", x, size=size, alpha=alpha, beta=beta, bias=fields.number("k", 1.0))
    # x × (1 + α × the mean of x² nearby) ^ −β. Here Caffe does not use k.
    window = {"kernel_shape": (size, size), "pads": (size // 2,) * 4, "count_include_pad": 1}
    [mean] = emit.ops("AveragePool", [emit.op("Mul", x, x, part="square")], 1, "mean", window)
    scaled = emit.op("Mul", mean, emit.constant("alpha", alpha), part="scale")
    shifted = emit.op("Add", scaled, emit.constant("one", 1), part="shift")
    return emit.op("Mul", x, emit.op("Pow", shifted, emit.constant("beta", -beta), part="power"))
