"""Generators for the ops that compute."""

import numpy as np

from tests.helpers.dice import NUMBERS, generates, i64


@generates(
    """Abs Neg Erf Ceil Floor Round Sign Reciprocal Sqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh
    Cosh Asinh Acosh Atanh Not BitwiseNot IsNaN IsInf Relu LeakyRelu ThresholdedRelu Sigmoid HardSigmoid Tanh
    Swish HardSwish Gelu Mish Elu Selu Celu Softplus Softsign Shrink""",
    examples=8,
)
def unary(d):
    x = d.tensor(dtypes=("float32", "float32", "float16", *["int32", "bool"] * (d.op != "Erf")))
    if d.op in ("IsNaN", "IsInf", "Round") and x.size > 3:
        x.flat[:4] = np.nan, np.inf, -np.inf, 2.5
    floats = {
        name: d.pick(None, 0.3, 1.5) for name in ("alpha", "beta", "gamma", "lambd", "bias") if d.has(name)
    }
    flags = {name: d.flag() for name in ("detect_negative", "detect_positive") if d.has(name)}
    return d.case(x, approximate=d.maybe("tanh"), **floats, **flags)


@generates(
    """Add Sub Mul Div Mod Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor BitwiseAnd BitwiseOr
    BitwiseXor""",
    examples=30,
)
def binary(d):
    shape, dtype = d.shape(), d.dtype("int64", *NUMBERS, "bool")
    a, b = (d.array(d.stretchable(shape), dtype, -9, 9) for _ in "ab")
    if d.op in ("Div", "Mod"):
        b[b == 0] = 3
    return d.case(a, b, fmod=1 if "float" in dtype and d.opset < 28 else d.flag())


@generates("BitShift", examples=8)
def bit_shift(d):
    shape, dtype = d.shape(), d.dtype("uint8", "uint32", "int8")
    return d.case(
        d.array(shape, dtype, -99, 99), d.array(shape, dtype, 0, 7), direction=d.pick("LEFT", "RIGHT")
    )


@generates("Pow")
def power(d):
    shape, dtype = d.shape(), d.dtype(*NUMBERS)
    exponent = d.array(d.stretchable(shape), "int64", -2, 3).astype(
        d.dtype(*NUMBERS) if d.opset >= 12 else dtype
    )
    base = d.array(d.stretchable(shape), dtype)
    base[base == 0] = 1
    return d.case(base, exponent)


@generates("Sum Mean Max Min", examples=15)
def variadic(d):
    shape, dtype = d.shape(), d.dtype(*NUMBERS)
    return d.case(
        *(d.array(d.stretchable(shape) if d.opset >= 8 else shape, dtype) for _ in range(d.int(1, 3)))
    )


@generates("Where")
def where(d):
    shape, dtype = d.shape(), d.pick(*NUMBERS)
    return d.case(*(d.array(d.stretchable(shape), each) for each in ("bool", dtype, dtype)))


@generates("PRelu SwiGLU GeGLU", examples=10)
def gated(d):
    shape = d.shape()
    other = d.array(d.stretchable(shape) if d.op == "PRelu" else shape)
    return d.case(d.array(shape), other, alpha=d.maybe(1.7), approximate=d.maybe("tanh"))


@generates("Clip")
def clip(d):
    x = d.tensor(dtypes=("float32", "int32"))
    return d.case(x, d.maybe(np.array(-1, x.dtype)), d.maybe(np.array(2, x.dtype)))


@generates("Softmax LogSoftmax Hardmax LpNormalization")
def along_axis(d):
    x = d.tensor(2, dtypes=["float32"], empty=False)
    return d.case(x, axis=d.maybe(d.axis(x.ndim)), p=d.maybe(1))


@generates("Cast CastLike")
def cast(d):
    x = d.array(d.shape(), d.pick("int64", "float32", "float16", "uint8", "bool"), 0, 100)
    like = np.zeros(1, d.pick("int32", "int64", "float32", "float16", "int8", "bool"))
    return d.case(x, like) if d.op == "CastLike" else d.case(x, to=d.pick(6, 7, 1, 10, 3, 9))


@generates(
    "ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean ReduceSumSquare ReduceL1 ReduceL2 ReduceLogSum"
    " ReduceLogSumExp",
    examples=20,
)
def reduction(d):
    x = d.tensor(1, 3, ["float32"] if "Log" in d.op else ["float32", "int64"], empty=False)
    x = np.abs(x) if d.op == "ReduceLogSum" else x
    x = np.sign(x) if d.op == "ReduceProd" and x.size > 20 else x  # so that it does not overflow
    return d.case(x, d.maybe(i64(d.axes(x.ndim))), keepdims=d.flag(), noop_with_empty_axes=d.flag())


@generates("ArgMax ArgMin", examples=15)
def arg_extreme(d):
    x = d.tensor(1, dtypes=["float32", "int32"], empty=False)
    return d.case(x, axis=d.maybe(d.axis(x.ndim)), keepdims=d.flag(), select_last_index=d.flag())


@generates("CumSum CumProd", examples=15)
def cumulative(d):
    x = d.tensor(1, dtypes=NUMBERS)
    return d.case(x, i64(d.axis(x.ndim)), exclusive=d.flag(), reverse=d.flag())


@generates("TopK")
def top_k(d):
    x = d.tensor(1, dtypes=["float32", "int64"], empty=False)
    axis = d.axis(x.ndim)
    return d.case(x, i64([d.int(1, x.shape[axis])]), axis=axis, largest=d.flag(), outputs=2)


def _product_shapes(d):
    batch, (m, k, n) = d.shape(0, 2, empty=False), d.ints(3, 1, 4)
    return d.pick([*d.stretchable(batch), m, k], [m, k], [k]), d.pick(
        [*d.stretchable(batch), k, n], [k, n], [k]
    )


@generates("MatMul")
def matmul(d):
    dtype = d.dtype(*NUMBERS)
    return d.case(*(d.array(shape, dtype) for shape in _product_shapes(d)))


@generates("Gemm")
def gemm(d):
    (m, k, n), flip_a, flip_b = d.ints(3, 1, 4), d.flag(), d.flag()
    batch = d.shape(0, 1) if d.opset >= 29 else []
    a, b = d.array([*batch, k, m] if flip_a else [*batch, m, k]), d.array([n, k] if flip_b else [k, n])
    c = d.array(d.stretchable([m, n]))
    factors = {"alpha": d.maybe(0.5), "beta": d.pick(None, 0.0, 2.0)}
    return d.case(a, b, d.maybe(c) if d.opset >= 11 else c, transA=flip_a, transB=flip_b, **factors)


@generates("Einsum")
def einsum(d):
    equation = d.pick(
        "ij,jk->ik", "...ij, ...jk -> ...ik", "ii->i", "ji", "bij,bkj", "i,i", "...i->...", "ij,jk,kb->bi"
    )
    sizes = {letter: d.int(1, 4) for letter in "ijkb"}
    batch = d.shape(1, 2, empty=False)
    terms = equation.replace(" ", "").split("->")[0].split(",")
    shapes = [
        (batch if "." in term else []) + [sizes[letter] for letter in term.strip(".")] for term in terms
    ]
    return d.case(*map(d.array, shapes), equation=equation)


def _window(d):
    """Spatial sizes and attributes under which the window fits, and never lies in the pads alone."""
    rank = d.pick(2, 1, 3)
    kernel, strides, auto_pad = (
        d.ints(rank, 1, 3),
        d.ints(rank, 1, 3),
        d.pick(None, None, "VALID", "SAME_UPPER", "SAME_LOWER"),
    )
    is_same = auto_pad not in (None, "VALID")
    if is_same:  # runtimes disagree on a stride that leaves elements out
        strides = list(map(min, strides, kernel))
    dilations = d.ints(rank, 1, 2) if d.has("dilations") and not is_same else [1] * rank
    sizes = [(k - 1) * step + d.int(1, 5) for k, step in zip(kernel, dilations, strict=True)]
    pads = None if auto_pad else d.maybe([d.int(0, k - 1) for k in kernel * 2])
    return sizes, {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "auto_pad": auto_pad,
    }


@generates("MaxPool AveragePool LpPool", examples=100)
def pool(d):
    sizes, attrs = _window(d)
    outputs = d.int(1, 2) if d.has("storage_order") else 1
    flags = {name: d.flag() for name in ("ceil_mode", "count_include_pad", "storage_order")}
    return d.case(d.array([*d.ints(2, 1, 2), *sizes]), outputs=outputs, p=d.maybe(3), **attrs, **flags)


@generates("GlobalAveragePool GlobalMaxPool GlobalLpPool", examples=8)
def global_pool(d):
    return d.case(d.array(d.shape(3, 5, empty=False)), p=d.maybe(3))


def _convolution(d):
    sizes, attrs = _window(d)
    groups, inputs, outputs = d.ints(3, 1, 3)
    kernel = attrs["kernel_shape"]
    attrs |= {"group": groups, "kernel_shape": d.maybe(kernel)}
    return [d.int(1, 2), groups * inputs, *sizes], [groups * outputs, inputs, *kernel], attrs


@generates("Conv", examples=60)
def conv(d):
    x, w, attrs = _convolution(d)
    return d.case(d.array(x), d.array(w), d.maybe(d.array(w[:1])), **attrs)


@generates("ConvTranspose", examples=60)
def conv_transpose(d):
    x, w, attrs = _convolution(d)
    x[1], channels = w[0], x[1]
    x[2:] = [size + 2 for size in x[2:]]
    if not attrs["auto_pad"] and not attrs["pads"] and d.flag():
        axes = zip(x[2:], attrs["strides"], w[2:], attrs["dilations"], strict=True)
        attrs["output_shape"] = [
            (n - 1) * s + (k - 1) * step + 1 + d.int(-1, s - 1) for n, s, k, step in axes
        ]
    elif not attrs["auto_pad"]:
        attrs["output_padding"] = d.maybe([d.int(0, stride - 1) for stride in attrs["strides"]])
    return d.case(d.array(x), d.array(w), d.maybe(d.array([channels])), **attrs)


@generates("BatchNormalization")
def batch_norm(d):
    shape = d.shape(2, 4, empty=False)
    spatial = d.flag() if d.has("spatial") else None
    training = d.flag() if d.has("training_mode") else None
    parameters = [d.array(shape[1:] if spatial == 0 else shape[1:2], low=0.5) for _ in range(4)]
    attrs = {"spatial": spatial, "training_mode": training, "epsilon": d.maybe(0.1), "momentum": d.maybe(0.7)}
    return d.case(d.array(shape), *parameters, outputs=3 if training else 1, **attrs)


@generates("InstanceNormalization GroupNormalization", examples=15)
def group_norm(d):
    groups, each = d.ints(2, 1, 3)
    count = groups if d.op == "GroupNormalization" and d.opset < 21 else groups * each
    x = d.array([d.int(1, 2), groups * each, *d.ints(d.int(1, 2), 3, 4)])
    return d.case(x, d.array([count]), d.array([count]), num_groups=groups, epsilon=d.maybe(0.1))


@generates("LayerNormalization RMSNormalization", examples=15)
def layer_norm(d):
    shape = [*d.shape(0, 3, empty=False), d.int(3, 5)]
    axis, is_layer = d.axis(len(shape)), d.op == "LayerNormalization"
    bias = d.maybe(d.array(shape[axis:])) if is_layer else None
    outputs = d.pick(1, 3) if is_layer else 1
    return d.case(
        d.array(shape), d.array(shape[axis:]), bias, axis=axis, epsilon=d.maybe(0.1), outputs=outputs
    )


@generates("LRN", examples=10)
def local_response(d):
    attrs = {"size": d.pick(1, 3, 5), "alpha": d.maybe(0.5), "beta": d.maybe(0.6), "bias": d.maybe(2.0)}
    return d.case(d.array(d.shape(4, 4, empty=False)), **attrs)


@generates("Attention", examples=60)
def attention(d):
    batch, shared, group, queries, keys, size, value_size, past = d.ints(8, 1, 3)
    keys = max(keys, queries) if queries > 1 else 1  # ONNX Runtime lets a lone query see the future
    shapes = [(shared * group, queries, size), (shared, keys, size), (shared, keys, value_size)]
    attrs = {"is_causal": d.flag(), "scale": d.maybe(0.3), "softcap": d.maybe(2.0)}
    if d.flag():
        shapes = [(length, heads * width) for heads, length, width in shapes]
        attrs |= {"q_num_heads": shared * group, "kv_num_heads": shared}
    cache = d.pick([], [d.array([batch, shared, past, width]) for width in (size, value_size)])
    mask = d.maybe(d.array([*d.stretchable([batch, shared * group]), queries, keys + past * bool(cache)]))
    if mask is not None and d.flag():
        mask = (mask > 0) | (np.arange(mask.shape[-1]) == 0)
    inputs = [d.array([batch, *shape]) for shape in shapes]
    return d.case(*inputs, mask, *cache, outputs=3 if cache else 1, left_window_size=d.maybe(1), **attrs)


@generates("RotaryEmbedding")
def rotary(d):
    batch, heads, length, pairs = d.ints(4, 1, 3)
    size, positions = 2 * pairs + d.pick(0, 2), d.maybe(d.array([batch, length], "int64", 0, 4))
    x = d.array(d.pick([batch, heads, length, size], [batch, length, heads * size]))
    tables = [d.array([batch, length, pairs] if positions is None else [5, pairs]) for _ in range(2)]
    part = 2 * pairs if size > 2 * pairs else None
    return d.case(x, *tables, positions, num_heads=heads, rotary_embedding_dim=part, interleaved=d.flag())


@generates("RNN GRU LSTM")
def recurrent(d):
    steps, batch, size, hidden = d.ints(4, 1, 3)
    direction, is_lstm = d.pick("forward", "reverse", "bidirectional"), d.op == "LSTM"
    sides, width = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op] * hidden
    shapes = [(steps, batch, size), (sides, width, size), (sides, width, hidden), (sides, 2 * width)]
    shapes += [(sides, batch, hidden), *[(sides, batch, hidden), (sides, 3 * hidden)] * is_lstm]
    x, w, r, bias, *states = (d.array(shape, low=-1, high=1) for shape in shapes)
    optional = map(d.maybe, [bias, d.array([batch], "int32", 1, steps), *states])
    attrs = {"direction": direction, "hidden_size": hidden, "clip": d.maybe(0.5)}
    flags = {"linear_before_reset": d.flag(), "input_forget": d.flag()}
    return d.case(x, w, r, *optional, outputs=2 + is_lstm, **attrs, **flags)


@generates("QuantizeLinear DequantizeLinear")
def quantize(d):
    shape, dtype = d.shape(2, 3, empty=False), d.pick("uint8", "int8")
    axis, block, parameter = d.axis(len(shape)), None, []
    if d.has("axis") and d.flag():
        parameter = [shape[axis]]
    elif d.has("block_size") and d.flag():
        block, parameter = (
            2,
            [-(-size // 2) if at == axis % len(shape) else size for at, size in enumerate(shape)],
        )
    x = d.array(shape, "float32" if d.op == "QuantizeLinear" else dtype, -100, 100)
    scale = np.asarray(2.0 ** d.array(parameter, "int64", -2, 1), np.float32)
    return d.case(x, scale, d.maybe(d.array(parameter, dtype, -9, 9)), axis=axis, block_size=block)


@generates("DynamicQuantizeLinear", examples=10)
def dynamic_quantize(d):
    return d.case(d.array(d.shape(1, 3, empty=False), low=d.pick(-4, 0, 1), high=d.pick(4, 1)), outputs=3)


@generates("MatMulInteger QLinearMatMul ConvInteger QLinearConv", examples=20)
def integer_product(d):
    """Scales are powers of two, so that no rounding depends on the order of a product."""
    is_conv = "Conv" in d.op
    left, right, attrs = (
        _convolution(d) if is_conv else ([*d.shape(1, 2, empty=False), 3], [3, d.int(1, 4)], {})
    )
    each = [] if d.op == "ConvInteger" else d.pick([], [right[0 if is_conv else 1]])
    a, b, zero = d.array(left, "uint8", 0, 60), d.array(right, "uint8", 0, 60), d.array([], "uint8", 0, 60)
    b_zero = np.full(each, 25, np.uint8) if is_conv else d.array(each, "uint8", 0, 60)
    if "Integer" in d.op:
        return d.case(a, b, d.maybe(zero), d.maybe(b_zero), **attrs)
    scale = np.asarray(2.0 ** d.array(each, "int64", -4, -2), np.float32)
    bias = d.maybe(d.array(right[:1], "int32", -99, 99)) if is_conv else None
    half, one, middle = np.array(0.5, np.float32), np.array(1, np.float32), np.array(128, np.uint8)
    return d.case(a, half, zero, b, scale, b_zero, one, middle, bias, **attrs)


@generates("Int8Conv Int8MatMul", examples=8)
def int8_layer(d):
    x, w, attrs = ([*d.shape(1, 2, empty=False), 3], [3, 4], {})
    if d.op == "Int8Conv":
        x, w, attrs = [1, 4, *d.ints(2, 2, 5)], [6, 2, 2, 2], {"group": 2, "pads": d.ints(4, 0, 1)}
    channels = w[0 if d.op == "Int8Conv" else 1]
    attrs |= d.pick({}, {"y_scale": 0.5, "y_zero": 3, "to": 3})
    operands = d.array(x, "uint8", 0, 60), d.array(w, "int8", -60, 60), d.maybe(d.array([channels]))
    return d.case(*operands, None, np.full(channels, 0.25, np.float32), x_scale=0.5, x_zero=7, **attrs)


@generates("RepackGGUF", examples=8)
def repack_gguf(d):
    encoding, block = d.pick(("q4_0", 18), ("q8_0", 34))
    blocks = d.array([*d.shape(0, 2, empty=False), block * d.int(1, 3)], "uint8", 0, 60)
    return d.case(blocks, encoding=encoding, outputs=2)


@generates("RepackGPTQ", examples=8)
def repack_gptq(d):
    groups, size, outputs = d.int(1, 3), d.pick(8, 16), d.pick(5, 8, 16)
    packed, zeros = (
        d.array([groups * size // 8, outputs], "int32"),
        d.array([groups, -(-outputs // 8)], "int32"),
    )
    order = np.array(d.shuffled(range(groups * size)), np.int32) // size
    return d.case(
        packed, d.array([groups, outputs]), d.maybe(zeros), d.maybe(order), group_size=size, outputs=4
    )


@generates("Dropout")
def dropout(d):
    training = d.maybe(np.array(False)) if d.has("training_mode") else None
    return d.case(d.array(d.shape()), d.maybe(np.array(0.25, np.float32)), training, outputs=d.int(1, 2))


@generates("RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli", examples=8)
def random(d):
    like = d.array(d.shape(1), low=0, high=1)
    return d.case(*[like][: len(d.schema.inputs)], shape=like.shape, dtype=d.maybe(11))
