"""Each of Caffe's layers as ONNX's ops, as it computes at test time."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from compiler_core.ir import UNKNOWN, Shape
from compiler_core.ir.dims import is_static

from . import windows
from .definition import LARGEST, Fields
from .emitter import Emitter, Tensor

# Layers with weights


def inner_product(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("inner_product_param", "num_output bias_term axis transpose")
    x, axis, outputs = emit.x, _axis(emit, fields), fields.integer("num_output", least=1)
    is_transposed, rest = fields.flag("transpose", False), x.shape[axis:]
    shape: Shape = (outputs, math.prod(rest) if is_static(rest) else UNKNOWN)
    weights = [emit.weight("weight", shape[::-1] if is_transposed else shape)]
    weights += [emit.weight("bias", (outputs,))] if fields.flag("bias_term", True) else []
    rows = x if (len(x.shape), axis) == (2, 1) else emit.op("Flatten", x, part="flatten", axis=axis)
    y = emit.op("Gemm", rows, *weights, transB=int(not is_transposed))
    return y if axis == 1 else _reshaped(emit, y, (*x.shape[:axis], outputs), "unflatten")


def batch_norm(emit: Emitter) -> Tensor:
    """It only normalises, and leaves γ and β to a Scale layer."""
    known = "use_global_stats moving_average_fraction eps"
    fields, x = emit.layer.parameters("batch_norm_param", known), emit.x
    channels, epsilon = x.shape[emit.axis(1)], fields.number("eps", 1e-5)
    # The first two blobs are running sums, and the third is what to divide them by.
    count = 1.0 if (third := emit.blob(2)) is None else float(third.flat[0])
    if not fields.flag("use_global_stats", True):
        emit.blobs_used = 3
        return _by_batch_statistics(emit, epsilon)
    mean, variance = (
        emit.weight(part, (channels,), factor=count and 1 / count) for part in ("mean", "variance")
    )
    emit.next_blob((1,))
    if is_static(mean.shape):
        gamma, beta = emit.filled("gamma", mean.shape, 1), emit.filled("beta", mean.shape, 0)
    else:
        gamma, beta = (
            emit.draft.input(f"{emit.layer.name}.{part}", mean.shape) for part in ("gamma", "beta")
        )
    return emit.op("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon)


def _by_batch_statistics(emit: Emitter, epsilon: float) -> Tensor:
    axes = emit.constant("axes", [0, *range(2, len(emit.x.shape))], np.int64)
    centred = emit.op("Sub", emit.x, emit.op("ReduceMean", emit.x, axes, part="mean"), part="centre")
    variance = emit.op("ReduceMean", emit.op("Mul", centred, centred, part="square"), axes, part="variance")
    padded = emit.op("Add", variance, emit.constant("epsilon", epsilon), part="epsilon")
    return emit.op("Div", centred, emit.op("Sqrt", padded, part="deviation"))


def scale(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("scale_param", "axis num_axes bias_term")
    factor, shape, ones = _broadcast_operand(emit, fields, "scale")
    y = emit.op("Mul", emit.bottoms[0], factor)
    return (
        emit.op("Add", y, emit.weight("bias", shape, ones), part="bias")
        if fields.flag("bias_term", False)
        else y
    )


def bias(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("bias_param", "axis num_axes")
    return emit.op("Add", emit.bottoms[0], _broadcast_operand(emit, fields, "bias")[0])


def _broadcast_operand(emit: Emitter, fields: Fields, part: str) -> tuple[Tensor, Shape, int]:
    """A second bottom or else a blob, with its shape and the axes that it gains at its end.

    Caffe lines it up with `axis`, and ONNX with the last axis.
    """
    x, *given = emit.exactly(min(len(emit.bottoms), 2))
    axis, count = _axis(emit, fields), fields.integer("num_axes", 1, -1)
    shape = given[0].shape if given else x.shape[axis:] if count < 0 else x.shape[axis : axis + count]
    shape = shape if is_static(shape) or not given else shape[: len(x.shape) - axis]
    ones, is_known = len(x.shape) - axis - len(shape) if shape else 0, is_static((*x.shape, *shape))
    if len(shape) < count * (not given) or (is_known and shape != x.shape[axis : axis + len(shape)]):
        raise emit.layer.error(f"has a {part} that does not fit its input from axis {axis} on")
    if not given:
        return emit.weight(part, shape, ones), shape, ones
    return _reshaped(emit, given[0], (*shape, *(1,) * ones), "align") if ones else given[0], shape, ones


def prelu(emit: Emitter) -> Tensor:
    is_shared, x = (
        emit.layer.parameters("prelu_param", "channel_shared").flag("channel_shared", False),
        emit.x,
    )
    channels = 1 if is_shared else x.shape[emit.axis(1)]
    return emit.op("PRelu", x, emit.weight("slope", (channels,), len(x.shape) - 2))


# Elementwise layers


def unary(op: str, emit: Emitter) -> Tensor:
    return emit.op(op, emit.x)


def relu(emit: Emitter) -> Tensor:
    slope = emit.layer.parameters("relu_param", "negative_slope").number("negative_slope", 0.0)
    return emit.op("LeakyRelu", emit.x, alpha=slope) if slope else emit.op("Relu", emit.x)


def relu6(emit: Emitter) -> Tensor:
    for block in ("relu6_param", "relu_param"):  # the forks that have it differ in their fields
        if block in emit.layer.block.fields:
            emit.layer.parameters(block, "")
    return emit.op("Clip", emit.x, emit.constant("min", 0), emit.constant("max", 6))


def clip(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("clip_param", "min max")
    if "min" not in fields or "max" not in fields:
        raise emit.layer.error("needs a `clip_param` with `min` and `max`")
    return emit.op("Clip", emit.x, *(emit.constant(each, fields.number(each, 0)) for each in ("min", "max")))


def elu(emit: Emitter) -> Tensor:
    return emit.op("Elu", emit.x, alpha=emit.layer.parameters("elu_param", "alpha").number("alpha", 1.0))


def power(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("power_param", "power scale shift")
    return emit.op("Pow", _affine(emit, fields), emit.constant("power", fields.number("power", 1.0)))


def exp(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("exp_param", "base scale shift")
    return emit.op("Exp", _affine(emit, fields, _log_of_base(emit, fields)))


def log(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("log_param", "base scale shift")
    y, divisor = emit.op("Log", _affine(emit, fields)), _log_of_base(emit, fields)
    return y if divisor == 1 else emit.op("Div", y, emit.constant("base", divisor), part="base")


def _log_of_base(emit: Emitter, fields: Fields) -> float:
    if (base := fields.number("base", -1)) <= 0 and base != -1:
        raise emit.layer.error("must have a positive `base`, or -1 for e")
    return 1.0 if base == -1 else math.log(base)


def _affine(emit: Emitter, fields: Fields, factor: float = 1) -> Tensor:
    """(x × scale + shift) × factor."""
    y, times, plus = emit.x, factor * fields.number("scale", 1), factor * fields.number("shift", 0)
    y = y if times == 1 else emit.op("Mul", y, emit.constant("scale", times), part="scale")
    return y if plus == 0 else emit.op("Add", y, emit.constant("shift", plus), part="shift")


def eltwise(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("eltwise_param", "operation coeff stable_prod_grad")
    operation, terms = fields.choice("operation", ("PROD", "SUM", "MAX"), "SUM"), emit.bottoms
    if len(terms) < 2 or len({each.shape for each in terms if is_static(each.shape)}) > 1:
        shapes = " and ".join("×".join(map(str, each.shape)) for each in terms)
        raise emit.layer.error(f"takes two or more inputs of one shape, but has {shapes}")
    factors = fields.numbers("coeff")
    if factors and (len(factors) != len(terms) or operation == "PROD"):
        raise emit.layer.error("takes one `coeff` for each `bottom`, and only for a sum")
    if factors and operation == "SUM":
        terms = [
            x if factor == 1 else emit.op("Mul", x, emit.constant("coeff", factor), part="coeff")
            for x, factor in zip(terms, factors, strict=True)
        ]
    op = {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[operation]
    return emit.op(op, reduce(lambda a, b: emit.op(op, a, b, part="partial"), terms[:-1]), terms[-1])


def dropout(emit: Emitter) -> Tensor:
    emit.layer.parameters("dropout_param", "dropout_ratio")
    return emit.op("Dropout", emit.x)


def softmax(emit: Emitter) -> Tensor:
    return emit.op("Softmax", emit.x, axis=_axis(emit, emit.layer.parameters("softmax_param", "axis")))


# Layers that move elements


def split(emit: Emitter) -> list[Tensor]:
    return [emit.op("Identity", emit.x) for _ in emit.layer.tops]


def concat(emit: Emitter) -> Tensor:
    fields = emit.layer.parameters("concat_param", "axis concat_dim")
    return emit.op("Concat", *emit.bottoms, axis=_axis(emit, fields, fields.integer("concat_dim", 1)))


def slice_(emit: Emitter) -> list[Tensor]:
    fields, count = emit.layer.parameters("slice_param", "axis slice_dim slice_point"), len(emit.layer.tops)
    axis, points = _axis(emit, fields, fields.integer("slice_dim", 1)), fields.integers("slice_point", 1)
    if not isinstance(size := emit.x.shape[axis], int):
        raise NotImplementedError("the size that it slices is not known")
    sizes = (
        [end - start for start, end in pairwise([0, *points, size])] if points else [size // count] * count
    )
    if len(sizes) != count or sum(sizes) != size or min(sizes) < 1:
        raise emit.layer.error(f"cannot slice an axis of {size} into its {count} tops")
    return emit.ops("Split", [emit.x, emit.constant("sizes", sizes, np.int64)], count, "", {"axis": axis})


def flatten(emit: Emitter) -> Tensor:
    fields, x = emit.layer.parameters("flatten_param", "axis end_axis"), emit.x
    first, last = _axis(emit, fields), emit.axis(fields.integer("end_axis", -1, -LARGEST))
    if (first, last) == (1, len(x.shape) - 1):
        return emit.op("Flatten", x, axis=1)
    return _reshaped(emit, x, (*(0,) * first, -1, *x.shape[last + 1 :]))


def reshape(emit: Emitter) -> Tensor:
    """`shape` takes the place of `num_axes` axes from `axis` on. In it, 0 copies a size and −1 infers one."""
    fields, x = emit.layer.parameters("reshape_param", "shape axis num_axes"), emit.x
    axis, count = fields.integer("axis", 0, -LARGEST), fields.integer("num_axes", -1, -1)
    start = axis if axis >= 0 else len(x.shape) + axis + 1
    end = len(x.shape) if count < 0 else start + count
    if not 0 <= start <= end <= len(x.shape):
        raise emit.layer.error(f"names axes that its input, which has {len(x.shape)}, lacks")
    return _reshaped(emit, x, (*(0,) * start, *next(iter(fields.shapes("shape", -1)), ()), *x.shape[end:]))


def permute(emit: Emitter) -> Tensor:
    order = emit.layer.parameters("permute_param", "order").integers("order")
    return emit.op(
        "Transpose", emit.x, perm=(*order, *(x for x in range(len(emit.x.shape)) if x not in order))
    )


def crop(emit: Emitter) -> Tensor:
    """To the sizes of its second input, from `axis` on."""
    fields, (x, like) = emit.layer.parameters("crop_param", "axis offset"), emit.exactly(2)
    axes = range(_axis(emit, fields, 2), len(x.shape))
    starts = fields.integers("offset") or [0]
    starts, sizes, room = (
        starts * len(axes) if len(starts) == 1 else starts,
        like.shape[axes[0] :],
        x.shape[axes[0] :],
    )
    if not (is_static(sizes) and is_static(room)):
        raise NotImplementedError("the sizes that it crops are not known")
    ends = [start + size for start, size in zip(starts, sizes, strict=False)]
    if not len(starts) == len(sizes) == len(axes) or any(map(int.__gt__, ends, room)):
        raise emit.layer.error("cannot cut its second input's sizes out of its first at these offsets")
    bounds = {"starts": starts, "ends": ends, "axes": axes}
    return emit.op("Slice", x, *(emit.constant(part, each, np.int64) for part, each in bounds.items()))


def _axis(emit: Emitter, fields: Fields, default: int = 1) -> int:
    return emit.axis(fields.integer("axis", default, -LARGEST))


def _reshaped(emit: Emitter, x: Tensor, shape: Shape, part: str = "") -> Tensor:
    if not is_static(shape):
        raise NotImplementedError("the sizes of its input are not known")
    return emit.op("Reshape", x, emit.constant("shape", shape, np.int64), part=part)


_UNARY = {"sigmoid": "Sigmoid", "tanh": "Tanh", "absval": "Abs", "bnll": "Softplus"}
_CONVOLUTIONS = ("convolution", "deconvolution", "depthwiseconvolution", "convolutiondepthwise")
# By `Layer.kind`. A translation raises NotImplementedError for a mode that it lacks.
LAYERS: dict[str, Callable[[Emitter], Tensor | list[Tensor]]] = {
    **dict.fromkeys(_CONVOLUTIONS, windows.convolution),
    **{kind: partial(unary, op) for kind, op in _UNARY.items()},
    "pooling": windows.pooling,
    "lrn": windows.lrn,
    "innerproduct": inner_product,
    "batchnorm": batch_norm,
    "scale": scale,
    "bias": bias,
    "prelu": prelu,
    "relu": relu,
    "relu6": relu6,
    "clip": clip,
    "elu": elu,
    "power": power,
    "exp": exp,
    "log": log,
    "eltwise": eltwise,
    "dropout": dropout,
    "softmax": softmax,
    "split": split,
    "concat": concat,
    "slice": slice_,
    "flatten": flatten,
    "reshape": reshape,
    "permute": permute,
    "crop": crop,
}
