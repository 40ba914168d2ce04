"""Generators for the ops that move elements, and for those that only this compiler has."""

from math import prod

import numpy as np
import onnx
import onnx.parser

from tests.helpers.dice import ANY, generates, i64

SIZES = ("int64", *ANY)  # often the dtype of shapes, so that symbolic values are moved as well


@generates("Identity Size NonZero", examples=10)
def one_tensor(d):
    return d.case(d.tensor(1, dtypes=["float32", "int64"]))


@generates("Shape")
def shape(d):
    return d.case(d.tensor(), start=d.maybe(d.int(-5, 5)), end=d.maybe(d.int(-5, 5)))


@generates("Reshape", examples=80)
def reshape(d):
    x = d.tensor(dtypes=SIZES, empty=False)
    sizes = d.pick(list(x.shape), d.shuffled(x.shape))
    cut = d.int(0, len(sizes))
    target = d.pick(sizes, [*sizes[:cut], prod(sizes[cut:])], [prod(sizes[:cut]), 1, *sizes[cut:]])
    allow_zero = d.flag() if d.has("allowzero") else None
    if not allow_zero:
        target = [
            d.pick(size, 0) if x.shape[at : at + 1] == (size,) else size for at, size in enumerate(target)
        ]
    if target and d.flag():
        target[d.int(0, len(target) - 1)] = -1
    return d.case(x, i64(target), allowzero=allow_zero)


@generates("Flatten")
def flatten(d):
    x = d.tensor(1)
    return d.case(x, axis=d.pick(None, x.ndim, d.axis(x.ndim)))


@generates("Squeeze Unsqueeze")
def squeeze(d):
    x = d.tensor(0, 3, SIZES, empty=False)
    count = d.int(1, 2)
    axes = d.axes(x.ndim + count, least=count)[:count]
    return (
        d.case(x, i64(axes)) if d.op == "Unsqueeze" else d.case(np.expand_dims(x, axes), d.maybe(i64(axes)))
    )


@generates("Transpose", examples=15)
def transpose(d):
    x = d.tensor(1, dtypes=SIZES)
    return d.case(x, perm=d.maybe(d.shuffled(range(x.ndim))))


@generates("Concat")
def concat(d):
    x = d.tensor(1, 3, SIZES, empty=False)
    axis = d.axis(x.ndim)
    others = [x.take(d.array([d.int(0, 3)], "int64", 0, x.shape[axis] - 1), axis) for _ in range(d.int(0, 2))]
    return d.case(x, *others, axis=axis)


@generates("AppendToCache")
def append_to_cache(d):
    batch, heads, size = d.ints(3, 1, 3)
    return d.case(*(d.array([batch, heads, d.int(1, 3), size]) for _ in range(2)), axis=d.pick(2, -2))


@generates("Expand")
def expand(d):
    sizes = d.shape(1, empty=False)
    return d.case(d.array(d.stretchable(sizes), d.pick(*SIZES)), i64(d.stretchable(sizes)))


@generates("Tile", examples=15)
def tile(d):
    x = d.tensor(1, 3, ["float32", "int64"])
    return d.case(x, i64(d.ints(x.ndim, 0, 3)))


@generates("Pad", examples=60)
def pad(d):
    x = d.array(d.ints(d.int(1, 3), 4, 5), d.dtype("float32", "int64"))
    mode = d.pick(None, "constant", "reflect", "edge", *["wrap"] * (d.opset >= 19))
    axes = d.maybe(i64(d.axes(x.ndim))) if d.has("axes") else None
    pads = i64(d.ints(2 * (x.ndim if axes is None else len(axes)), -1, 1 if mode == "reflect" else 3))
    return d.case(x, pads, d.maybe(np.array(7, x.dtype)), axes, mode=mode)


@generates("Trilu", examples=15)
def trilu(d):
    return d.case(d.tensor(2, dtypes=["float32", "int64"]), d.maybe(i64(d.int(-4, 4))), upper=d.flag())


@generates("DepthToSpace SpaceToDepth", examples=15)
def blocks(d):
    n, c, h, w, block = d.ints(5, 1, 3)
    sizes = [n, c * block**2, h, w] if d.op == "DepthToSpace" else [n, c, h * block, w * block]
    return d.case(d.array(sizes), blocksize=block, mode=d.pick(None, "DCR", "CRD"))


@generates("Slice", examples=150)
def slices(d):
    x = d.tensor(1, 2, SIZES, empty=False)
    axes = d.maybe(i64(d.axes(x.ndim)))
    count = d.int(1, x.ndim) if axes is None else len(axes)
    steps = d.maybe(i64([d.pick(1, -1, 2, -2, 3) for _ in range(count)])) if d.has("steps") else None
    far = (2**63 - 2, -(2**63))  # ONNX Runtime gives 2**63 - 1 a meaning of its own
    starts, ends = (
        i64([d.pick(d.int(-7, 7), d.int(-2, 2), d.pick(*far)) for _ in range(count)]) for _ in "se"
    )
    return d.case(x, starts, ends, axes, steps)


@generates("Split", examples=40)
def split(d):
    sizes, count = d.shape(1, 3, empty=False), d.int(1, 3)
    axis, parts = d.axis(len(sizes)), d.maybe(i64(d.ints(count, 1, 3)))
    short = d.int(0, count - 1) if d.has("num_outputs") else 0
    sizes[axis] = 3 * count - short if parts is None else int(parts.sum())
    x = d.array(sizes, d.pick("float32", "int64"))
    return d.case(x, parts, axis=axis, outputs=count, num_outputs=count if parts is None else None)


@generates("ConstantOfShape", examples=15)
def constant_of_shape(d):
    return d.case(i64(d.shape(1)), value=d.maybe(onnx.numpy_helper.from_array(d.array([1], d.pick(*ANY)))))


@generates("Range", examples=60)
def numbers(d):
    dtype = d.pick("int64", "int64", "int32", "float32")
    delta = d.pick(1, 2, -1, -3) * (0.75 if dtype == "float32" else 1)
    return d.case(*(np.array(value, dtype) for value in (d.int(-3, 6), d.int(-3, 6), delta)))


@generates("EyeLike", examples=10)
def eye_like(d):
    return d.case(d.array(d.shape(2, 2, empty=False)), k=d.maybe(d.int(-2, 2)), dtype=d.maybe(7))


@generates("OneHot", examples=15)
def one_hot(d):
    indices = d.array(d.shape(1, 2, empty=False), "int64", -5 * (d.opset >= 11), 5)
    return d.case(indices, i64(d.int(1, 4)), d.array([2]), axis=d.maybe(d.axis(indices.ndim + 1)))


def _positions(d, shape, size):
    return d.array(shape, "int64", -size if d.opset >= 11 else 0, size - 1)


@generates("Gather")
def gather(d):
    x = d.tensor(1, 3, SIZES, empty=False)
    axis = d.axis(x.ndim)
    return d.case(x, _positions(d, d.shape(0, 2), x.shape[axis]), axis=axis)


def _reduction(d):
    known = {16: ["add", "mul"], 18: ["max", "min"], 29: ["mean"]}
    return d.pick(None, *(name for opset, names in known.items() if d.opset >= opset for name in names))


@generates("GatherElements ScatterElements Scatter")
def elements(d):
    d.opset = 9 if d.op == "Scatter" else d.opset  # runtimes refuse it from the opset that deprecates it
    x = d.tensor(1, 3, ["float32", "int64"], empty=False)
    axis, sizes, reduction = d.axis(x.ndim), [d.int(1, size) for size in x.shape], _reduction(d)
    if d.op != "GatherElements" and not reduction:
        sizes[axis] = 1  # of two writes to one place, either may win
    indices = _positions(d, sizes, x.shape[axis])
    updates = None if d.op == "GatherElements" else d.array(sizes, x.dtype.name)
    return d.case(x, indices, updates, axis=axis, reduction=reduction)


@generates("GatherND ScatterND")
def tuples(d):
    x, reduction = d.tensor(1, 4, ["float32", "int64"], empty=False), _reduction(d)
    batch = d.int(0, x.ndim - 1) if d.has("batch_dims") else 0
    length = d.int(1, x.ndim - batch)
    outer = [*x.shape[:batch], *(d.shape(1, 2, empty=False) if d.op == "GatherND" or reduction else [1])]
    indices = np.stack([_positions(d, outer, size) for size in x.shape[batch : batch + length]], -1)
    updates = d.array([*outer, *x.shape[length:]], x.dtype.name) if d.op == "ScatterND" else None
    return d.case(x, indices, updates, batch_dims=batch, reduction=reduction)


@generates("Compress", examples=15)
def compress(d):
    x = d.tensor(1, 3, empty=False)
    axis = d.maybe(d.axis(x.ndim))
    return d.case(x, d.array([d.int(1, x.size if axis is None else x.shape[axis])], "bool"), axis=axis)


def _scales(d, *options):
    return np.array([1, 1, d.pick(*options), d.pick(*options)], np.float32)


@generates("Upsample")
def upsample(d):
    d.opset = min(d.opset, 9)  # runtimes refuse it from the opset that deprecates it
    return d.case(d.array([1, 2, *d.ints(2, 2, 5)]), _scales(d, 1, 2, 1.5, 3), mode=d.maybe("linear"))


@generates("Resize", examples=150)
def resize(d):
    x, scales = d.array([1, 2, *d.ints(2, 4, 7)]), _scales(d, 2, 0.5, 1.5, 0.6, 3)
    if d.opset == 10:
        return d.case(x, scales, mode=d.maybe("linear"))
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    modes += ["tf_half_pixel_for_nn"] * (d.opset == 11) + ["half_pixel_symmetric"] * (d.opset >= 19)
    mode, coordinates = d.pick("nearest", "linear", "cubic"), d.pick(*modes)
    attrs = {"mode": mode, "coordinate_transformation_mode": coordinates, "extrapolation_value": d.maybe(9.0)}
    if mode == "nearest":
        attrs["nearest_mode"] = d.pick(None, "round_prefer_ceil", "floor", "ceil")
    elif mode == "cubic":
        attrs |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.flag()}
    if mode != "nearest" and "half" in coordinates:
        attrs["antialias"] = d.flag()
    unused = np.zeros(0, np.float32) if d.opset == 11 else None
    roi = np.array([0, 0, 0.13, 0.21, 1, 1, 0.83, 1.17], np.float32) if "crop" in coordinates else unused
    if d.flag() and "crop" not in coordinates:
        return d.case(x, roi, scales, **attrs)
    if d.has("axes") and roi is None and d.flag():
        policy = d.pick(None, "not_larger", "not_smaller")
        return d.case(
            x, None, None, i64(d.ints(2, 8, 11)), axes=[3, 2], keep_aspect_ratio_policy=policy, **attrs
        )
    return d.case(x, roi, unused, i64([1, 2, d.pick(2, 3, 8, 9), d.pick(2, 3, 8, 9)]), **attrs)


def _sequence(d):
    return [d.array([2, d.pick(3, 3, 1)]) for _ in range(d.int(1, 3))]


@generates("SequenceEmpty SequenceConstruct Optional OptionalHasElement OptionalGetElement", examples=8)
def containers(d):
    if d.op.startswith("Optional"):
        d.opset = 18  # a tensor may stand for an optional, and ONNX Runtime is the oracle
        return d.case(d.array(d.shape()))
    return d.case(*_sequence(d)) if d.op == "SequenceConstruct" else d.case(dtype=d.maybe(7))


@generates("SequenceInsert SequenceErase SequenceAt SequenceLength ConcatFromSequence", examples=10)
def sequences(d):
    sequence = _sequence(d)
    at = i64(d.int(-len(sequence), len(sequence) - 1))
    others = {
        "SequenceInsert": [_sequence(d)[0], d.maybe(at)],
        "SequenceErase": [d.maybe(at)],
        "SequenceAt": [at],
    }
    stack = d.flag() if len({each.shape for each in sequence}) == 1 else 0
    return d.case(sequence, *others.get(d.op, []), axis=d.pick(1, -1), new_axis=stack)


@generates("SplitToSequence", examples=15)
def split_to_sequence(d):
    parts = d.pick(None, i64(2), i64(4), i64([3, 3]), i64([1, 5]))
    return d.case(d.array([2, 6]), parts, axis=d.pick(1, -1), keepdims=d.flag() if parts is None else None)


@generates("Call FusedKernel SequenceMap", examples=8)
def with_body(d):
    body = onnx.parser.parse_graph("body (float[?,?] a) => (float[?,?] b) { b = Concat<axis=1>(a, a) }")
    x = _sequence(d) if d.op == "SequenceMap" else d.array(d.shape(2, 2))
    return d.case(x, body=body, function="twice" if d.op == "Call" else None)


@generates("If", examples=8)
def branches(d):
    d.opset = max(d.opset, 13)
    text = "{0} () => (float[?] {0}_y) {{ {0}_y = Constant<value_floats={1}>() }}"
    bodies = {name: text.format(name, [1.0] * d.int(1, 2)) for name in ("then_branch", "else_branch")}
    return d.case(
        d.array([], "bool"), **{name: onnx.parser.parse_graph(each) for name, each in bodies.items()}
    )


@generates("Loop", examples=8)
def loop(d):
    step = d.pick("Neg(a)", "Concat<axis=0>(a, a)")
    body = onnx.parser.parse_graph(
        "body (int64 i, bool go, float[?] a) => (bool again, float[?] b, int64 seen)"
        f"{{ again = Identity(go) b = {step} seen = Identity(i) }}"
    )
    return d.case(i64(d.int(1, 3)), np.array(True), d.array([2]), body=body, outputs=2)


@generates("Scan", examples=8)
def scan(d):
    d.opset = max(d.opset, 11)
    body = onnx.parser.parse_graph(
        "body (float[?] a, float[?] x) => (float[?] b, float[?] y) { b = Add(a, x) y = Neg(b) }"
    )
    steps, size = d.ints(2, 1, 3)
    attrs = {"num_scan_inputs": 1, "scan_output_axes": d.maybe([1])}
    return d.case(d.array([size]), d.array([steps, size]), body=body, outputs=2, **attrs)


@generates("FusedConv FusedMatMul MulAdd AddLayerNormalization Rotary FusedAttention TransData", examples=8)
def own_ops(d):
    n, c, h, w = d.ints(4, 2, 4)
    x = [n, c, h, 2 * w]
    shapes, attrs = {
        "FusedConv": ([x, [3, c, 2, 2], [3]], {"activation": "Relu", "strides": d.ints(2, 1, 2)}),
        "FusedMatMul": ([x, [3, 2 * w], [3]], {"transB": 1}),
        "MulAdd": ([d.stretchable(x) for _ in "abc"], {}),
        "AddLayerNormalization": ([x, d.stretchable(x), x[-1:]], {}),
        "Rotary": ([x, x[2:], x[2:]], {}),
        "FusedAttention": ([x, [n, c, 3, 2 * w], [n, c, 3, 5], [h, 3]], {}),
        "TransData": ([x], {"format": "NCHW"}),
    }[d.op]
    return d.case(*map(d.array, shapes), **attrs)


@generates("Transfer DistributedBroadcast DistributedScatter ShardAndStack", examples=8)
def from_one_device(d):
    count = 1 if d.op == "Transfer" else 2 * d.int(1, 2)
    devices = {"from_devices": [d.int(0, 3)], "to_devices": d.shuffled(range(count))}
    x = [d.int(1, 3), count * d.int(1, 2)]
    if d.op == "ShardAndStack":
        return d.case(*[d.array(x)] * d.int(1, 3), axis=d.pick(1, -1), outputs=count, **devices)
    chunks = [x, d.shape()] if d.op == "DistributedScatter" else [x]
    return d.case(*map(d.array, chunks), outputs=count, **devices)


@generates(
    "AllReduce AllGather ReduceScatter AllGatherRMSNorm ReduceScatterRMSNorm ExpertDispatch ExpertCombine",
    examples=8,
)
def among_devices(d):
    count = d.int(1, 3)
    attrs = dict.fromkeys(("from_devices", "to_devices"), d.shuffled(range(count)))
    rows = d.ints(count, 1, 5)
    even, uneven = [d.array([rows[0], 32]) for _ in rows], [d.array([each, 32]) for each in rows]
    choices = [d.array([each, 2], "int64", -1, count - 1) for each in rows]
    if d.op == "AllReduce":
        return d.case(*even, *[d.array([3])] * count, outputs=2 * count, **attrs)
    if d.op == "ExpertDispatch":
        attrs |= {"experts": 2 * count, "capacity": d.maybe(2)}
        return d.case(*uneven, *choices, outputs=3 * count, **attrs)
    if d.op == "ExpertCombine":
        weights = [d.array(each.shape) for each in choices]
        return d.case(*[d.array([2, 3, 4])] * count, *choices, *weights, outputs=count, **attrs)
    sent = uneven if d.op.startswith("AllGather") else even
    if not d.op.endswith("RMSNorm"):
        return d.case(*sent, axis=0, outputs=count, **attrs)
    element = d.pick(None, "float8_e4m3fn", "float6_e2m3")
    return d.case(
        *sent, *[d.array([32])] * count, element=element, outputs=(2 + bool(element)) * count, **attrs
    )


@generates("QuantizeMX DequantizeMX", examples=8)
def microscaling(d):
    leading, blocks = d.shape(most=2), d.int(1, 2)
    x = d.array([*leading, 32 * blocks])
    if d.op == "QuantizeMX":
        return d.case(x, element=d.pick("float8_e5m2", "float6_e3m2"), outputs=2)
    return d.case(x.astype("float8_e4m3fn"), np.full([*leading, blocks], 4).astype("float8_e8m0fnu"))
