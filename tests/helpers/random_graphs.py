"""Seeded random graphs of nearly fusable patterns.

Each motif spells out something that a rule looks for, and now and then gets one thing wrong on purpose:
a constant, an axis, an attribute, an operand order or a second user. Sizes are small and often equal, so
that a wrong axis still gives a valid graph.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

SLIP = 0.07  # how often a detail is changed


class Draft:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick(11, 13, 17, 18, 21)
        self.nodes, self.weights, self.types, self.feeds, self.tensors = [], {}, {}, {}, []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def usually(self, value, *others):
        return self.pick(*others) if self.chance(SLIP) else value

    def shape(self, name):
        return [each.dim_value for each in self.types[name].tensor_type.shape.dim]

    def _declare(self, prefix, array):
        name = f"{prefix}{len(self.types)}"
        self.types[name] = helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        return name

    def feed(self, array):
        name = self._declare("in", array)
        self.feeds[name] = array
        return name

    def constant(self, value, dtype=np.float32):
        array = np.asarray(value, dtype)
        name = self._declare("c", array)
        self.weights[name] = numpy_helper.from_array(array, name)
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def number(self, value):
        value = self.usually(value, value * 1.05, value + 1)
        return self.constant(np.full(self.usually((), (1,), (1, 1, 1, 1, 1)), value))

    def weight(self, *shape, positive=False):
        array = self.random.uniform(0.5, 1.5, shape) if positive else self.random.standard_normal(shape) * 0.7
        return self.feed(np.asarray(array, np.float32)) if self.chance(SLIP / 2) else self.constant(array)

    def like(self, x):
        """An earlier tensor of the same shape if there is one, or else a new input."""
        same = [each for each in self.tensors if self.shape(each) == self.shape(x)]
        fresh = not same or self.chance(0.4)
        return (
            self.feed(self.random.standard_normal(self.shape(x)).astype(np.float32))
            if fresh
            else self.pick(*same)
        )

    def along(self, x, axis):
        """A weight that varies along one axis of `x`, which is usually the given one."""
        shape = self.shape(x)
        axis = self.usually(axis, *range(len(shape))) % len(shape)
        sizes = [shape[axis]] + [1] * (len(shape) - axis - 1)
        return self.weight(
            *self.usually(sizes, [], [1, *sizes], shape, [2] + [1] * len(shape)), positive=True
        )

    def op(self, op, *inputs, **attrs):
        """Raises if the node is invalid."""
        if len(inputs) == 2 and self.chance(0.5 if op in ("Add", "Mul") else SLIP if op == "Sub" else 0):
            inputs = inputs[::-1]
        name = f"t{len(self.types)}"
        node = helper.make_node(op, inputs, [name], **{key: x for key, x in attrs.items() if x is not None})
        schema = onnx.defs.get_schema(op, self.opset)
        types = {each: self.types[each] for each in inputs if each}
        self.types[name] = shape_inference.infer_node_outputs(schema, node, types, self.weights)[name]
        if not self.types[name].tensor_type.HasField("shape") or not all(
            each > 0 for each in self.shape(name)
        ):
            raise ValueError("empty or unknown")
        self.nodes.append(node)
        if self.types[name].tensor_type.elem_type == onnx.TensorProto.FLOAT:
            self.tensors.append(name)
        return name

    def with_axes(self, op, x, axes, **attrs):
        since = 13 if op in ("ReduceSum", "Unsqueeze", "Squeeze") else 18
        return (
            self.op(op, x, self.ints(*axes), **attrs)
            if self.opset >= since
            else self.op(op, x, axes=axes, **attrs)
        )

    def reduce(self, op, x, axes):
        return self.with_axes(op, x, self.usually(axes, [0], [-2], [-2, -1]), keepdims=self.usually(1, 0))

    def transpose(self, x, perm):
        return self.op("Transpose", x, perm=self.usually(perm, self.random.permutation(len(perm)).tolist()))


def activation(d, x):
    kind = d.pick("Relu", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid")
    if kind == "Clip":
        return d.op(kind, x, d.pick("", d.constant(-0.5)), d.constant(d.pick(0.5, 6, -1)))
    return d.op(kind, x, alpha=d.pick(None, 0.3) if kind in ("LeakyRelu", "HardSigmoid") else None)


def batchnorm(d, x):
    channels = d.shape(x)[1]
    stats = [d.weight(channels, positive=index == 3) for index in range(4)]
    return d.op("BatchNormalization", x, *stats, epsilon=d.pick(None, 0.3))


def epilogue(d, x, axis):
    for _ in range(d.random.integers(5)):
        kind = d.pick("norm", "affine", "affine", "sum", "activation")
        if kind == "affine":
            op = d.pick("Mul", "Add", "Sub", "Div")
            x = d.op(op, x, d.along(x, axis))
        else:
            x = (
                d.op("Add", x, d.like(x))
                if kind == "sum"
                else batchnorm(d, x)
                if kind == "norm"
                else activation(d, x)
            )
    return x


def pad(d, x):
    spatial = len(d.shape(x)) - 2
    amounts = [
        [d.usually(0, 1), d.usually(0, 1)] + [d.usually(d.pick(0, 1), -1, 2) for _ in range(spatial)]
        for _ in "ab"
    ]
    value = d.pick("", d.constant(d.usually(0, 1, -2)))
    return d.op("Pad", x, d.ints(*amounts[0], *amounts[1]), value, mode=d.usually("constant", "edge"))


def window(d, spatial):
    strides = {"strides": d.pick(None, [2] * spatial)}
    if d.chance(SLIP):
        return strides | {"auto_pad": d.pick("VALID", "SAME_UPPER")}
    return strides | {"pads": d.pick(None, [d.pick(0, 1) for _ in range(2 * spatial)])}


def convolution(d, x):
    x = pad(d, x) if d.chance(0.4) else x
    channels, spatial = d.shape(x)[1], len(d.shape(x)) - 2
    group, kernel = d.pick(1, 1, channels), [d.pick(1, 2, 3)] * spatial
    width = d.pick(channels, 2 * group)
    bias = [d.weight(width)] if d.chance(0.5) else []
    if d.chance(0.25):
        y = d.op("ConvTranspose", x, d.weight(channels, width // group, *kernel), *bias, group=group)
    else:
        y = d.op(
            "Conv", x, d.weight(width, channels // group, *kernel), *bias, group=group, **window(d, spatial)
        )
    return epilogue(d, y, 1)


def pool(d, x):
    x = pad(d, d.op("Relu", x) if d.chance(0.3) else x)
    spatial = len(d.shape(x)) - 2
    attrs = window(d, spatial) | {"kernel_shape": [d.pick(2, 3)] * spatial}
    if min(d.shape(x)[2:]) < attrs["kernel_shape"][0]:
        raise ValueError("ONNX defines no result, and that of ONNX Runtime changes with the opset")
    if "auto_pad" not in attrs and d.opset >= 21:
        attrs["ceil_mode"] = d.usually(0, 1)
    if d.chance(0.5):
        return d.op("MaxPool", x, **attrs)
    return d.op("AveragePool", x, count_include_pad=d.pick(0, 1), **attrs)


def dense(d, x):
    *leading, inner = d.shape(x)
    width = d.pick(inner, 1, 3)
    if d.chance(0.5):
        return epilogue(
            d, d.op("MatMul", x, d.weight(*d.usually([inner, width], [inner], [2, inner, width]))), -1
        )
    flat, flip = d.op("Reshape", x, d.ints(-1, inner)), d.pick(0, 1)
    weights = d.weight(*([width, inner] if flip else [inner, width]))
    bias = [d.weight(*d.usually([width], [], [d.shape(flat)[0], 1]))] if d.chance(0.7) else []
    attrs = {"alpha": d.usually(None, 0.5), "beta": d.usually(None, 2.0, 0.0), "transA": d.usually(None, 1)}
    y = d.op("Gemm", flat, weights, *bias, transB=flip, **attrs)
    return epilogue(
        d, d.op("Reshape", y, d.ints(*d.usually(leading, leading[::-1]), width)) if d.chance(0.6) else y, -1
    )


def norm(d, x):
    x = d.op("Add", x, d.like(x)) if d.chance(0.4) else x
    axes = d.pick([-1], [-1], [len(d.shape(x)) - 1], [-2, -1])
    centred = d.op("Sub", x, d.reduce("ReduceMean", d.usually(x, d.like(x)), axes)) if d.chance(0.6) else x
    square = (
        d.op("Pow", centred, d.constant(d.usually(2, 4))) if d.chance(0.6) else d.op("Mul", centred, centred)
    )
    padded = d.op("Add", d.reduce("ReduceMean", square, axes), d.number(d.pick(1e-2, 0.3)))
    top, form = d.usually(centred, x), d.pick(0, 0, 1, 2, 3)
    if form == 0:
        y = d.op("Div", top, d.op("Sqrt", padded))
    elif form == 1:
        y = d.op("Mul", top, d.op("Pow", padded, d.number(-0.5)))
    else:
        root = d.op("Sqrt", padded)
        y = d.op("Mul", top, d.op("Reciprocal", root) if form == 2 else d.op("Div", d.number(1), root))
    for op in d.pick([], ["Mul"], ["Mul", "Add"], ["Mul", "Add"], ["Add", "Mul"]):
        y = d.op(op, y, d.along(y, -1))
    return y


def scale(d, x, value):
    return d.op("Mul", x, d.number(value)) if d.chance(0.5) else d.op("Div", x, d.number(1 / value))


def scaled_product(d, a, b, value):
    a, b = d.pick((a, b), (b, a))
    return scale(d, d.op("Mul", a, b), value) if d.chance(0.5) else d.op("Mul", scale(d, a, value), b)


def gelu(d, x):
    if d.chance(0.5):
        curve = d.op("Erf", scale(d, x, 0.5**0.5))
    else:
        cube = (
            d.op("Pow", x, d.constant(d.usually(3, 2)))
            if d.chance(0.5)
            else d.op("Mul", d.op("Mul", x, x), x)
        )
        curve = d.op(
            "Tanh", scale(d, d.op("Add", x, d.op("Mul", cube, d.number(0.044715))), (2 / np.pi) ** 0.5)
        )
    return scaled_product(d, d.usually(x, d.like(x)), d.op("Add", curve, d.number(1)), 0.5)


def swish(d, x):
    form, same = d.pick(0, 1, 2, 3), d.usually(x, d.like(x))
    if form < 2:
        return d.op("Mul", same, d.op("Sigmoid", scale(d, x, 1.702) if form else x))
    if form == 2:
        return d.op(
            "Mul", same, d.op("HardSigmoid", x, alpha=d.usually(1 / 6, None), beta=d.usually(0.5, 0.4))
        )
    ramp = d.op("Clip", d.op("Add", x, d.number(3)), d.constant(d.usually(0, 1)), d.constant(d.usually(6, 4)))
    return scaled_product(d, same, ramp, 1 / 6)


def softmax(d, x):
    axes = [d.pick(-1, 0, 1)]
    x = d.op("Tanh", x)
    shifted = d.op("Sub", x, d.reduce("ReduceMax", x, axes)) if d.chance(0.7) else x
    exp = d.op("Exp", shifted)
    total = d.reduce("ReduceSum", exp, axes)
    return d.op("Div", exp, total) if d.chance(0.7) else d.op("Sub", shifted, d.op("Log", total))


def rotary(d, x):
    cut, axis = d.usually(d.shape(x)[-1] // 2, 1), d.usually(-1, -2)
    halves = [
        d.op("Slice", x, d.ints(start), d.ints(end), d.ints(axis)) for start, end in ((0, cut), (cut, 99))
    ]
    first, second = d.usually(halves, halves[::-1])
    turned = d.op("Concat", d.op("Neg", second), first, axis=axis)
    return d.op("Add", d.op("Mul", x, d.along(x, -1)), d.op("Mul", turned, d.along(x, -1)))


def split_heads(d, x, heads, group):
    batch, length, width = d.shape(x)
    y = d.op("MatMul", x, d.weight(width, heads // group * 2))
    y = d.transpose(
        d.op("Reshape", y, d.ints(*d.usually([0, 0], [length, batch]), heads // group, 2)), [0, 2, 1, 3]
    )
    if group == 1:
        return y
    copies = d.op("Expand", d.with_axes("Unsqueeze", y, [2]), d.ints(1, 1, group, 1, 1))
    if d.chance(SLIP):
        copies = d.op("Expand", d.with_axes("Unsqueeze", y, [1]), d.ints(1, group, 1, 1, 1))
    return d.op("Reshape", copies, d.ints(0, heads, length, 2))


def attention(d, x):
    x = d.op("Reshape", d.op("Tanh", x), d.ints(0, -1, d.shape(x)[-1]))
    heads, group = d.pick((2, 1), (4, 2), (2, 2), (None, 1))
    q, k, v = (split_heads(d, x, heads, share) if heads else d.like(x) for share in (1, group, group))
    kt = d.transpose(k, [0, 1, 3, 2] if heads else [0, 2, 1])
    scores = d.op("MatMul", *(scale(d, each, 0.8) if d.chance(0.2) else each for each in (q, kt)))
    scores = scale(d, scores, 0.5) if d.chance(0.7) else scores
    shape = [d.pick(size, 1) for size in d.shape(scores)][d.pick(0, 0, 1, 2) :]
    if d.chance(0.5):
        scores = d.op("Add", scores, d.weight(*shape))
    elif d.chance(0.6):
        sides = d.pick(1, -1)
        scores = d.op("Where", d.feed(d.random.random(shape) < 0.6), *[scores, d.number(-1e4)][::sides])
    y = d.op("MatMul", d.op("Softmax", scores, axis=d.usually(-1, 1, 2, None)), v)
    return (
        d.op("Reshape", d.transpose(y, [0, 2, 1, 3]), d.ints(*d.usually([0, 0, -1], [-1, 2]))) if heads else y
    )


def moves(d, x):
    for _ in range(d.pick(2, 3)):
        shape = d.shape(x)
        form = d.pick(0, 1, 2, 3, 4)
        if form == 0:
            x = d.op("Reshape", x, d.ints(*d.pick([0, -1], shape[::-1], [-1, *shape[-2:]], [*shape, 1])))
        elif form == 1:
            x = (
                d.op("Flatten", x, axis=d.pick(0, 1, -1))
                if d.chance(0.5)
                else d.with_axes("Unsqueeze", x, [1])
            )
        else:
            x = d.op("Transpose", x, perm=d.pick(None, d.random.permutation(len(shape)).tolist()))
    return x


def computed_reshape(d, x):
    y = d.op("Neg", x)
    batch = d.with_axes("Unsqueeze", d.op("Gather", d.op("Shape", y), d.constant(0, np.int64)), [0])
    rest = d.ints(d.pick(-1, int(np.prod(d.shape(x)[1:]))))
    order = d.pick(1, 1, -1)
    node = helper.make_node(
        "Reshape", [y, d.op("Concat", *[batch, rest][::order], axis=0)], [f"t{len(d.types)}"]
    )
    shape = [d.shape(x)[0], int(np.prod(d.shape(x)[1:]))][::order]
    d.types[node.output[0]] = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape)
    d.nodes.append(node)
    return node.output[0]


def casts(d, x):
    """It starts from an input: after other ops, a last bit of rounding could tip a Cast to an integer."""
    y = d.feed((d.random.standard_normal(d.shape(x)) * 3).astype(np.float32))
    for _ in range(d.pick(1, 2, 3)):
        y = d.op("Cast", y, to=d.pick(1, 3, 5, 6, 7, 9, 11))
    return d.op("Add", x, d.op("Cast", y, to=1))


def noops(d, x):
    form = d.pick(0, 1, 2, 3, 4)
    if form == 0:
        return d.op(d.pick("Identity", "Dropout"), x)
    if form == 1:
        return d.op("Neg", d.op("Neg", x))
    if form == 2:
        duplicates = [d.op("Sub", x, other) for other in [d.like(x)] * 2]
        return d.op("Add", d.op("Mul", *duplicates), d.like(x))
    op, value = d.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1))
    return d.op(op, x, d.number(value) if form == 3 else d.constant(np.full(d.shape(x)[-1:], value)))


MOTIFS = (convolution, convolution, pool, dense, dense, norm, norm, gelu, swish, softmax, rotary, attention)
MOTIFS += (attention, moves, computed_reshape, casts, noops)


def random_graph(seed):
    """A model and its inputs."""
    d = Draft(seed)
    size = d.pick(2, 3, 4)
    shape = [d.pick(size, size, 1, 2, 4) for _ in range(d.pick(2, 3, 4, 4, 4, 5))]
    x = first = d.feed(d.random.standard_normal(shape).astype(np.float32))
    wanted = d.pick(1, 2, 3)
    while wanted:
        nodes, tensors = len(d.nodes), len(d.tensors)
        try:
            y = d.pick(*MOTIFS)(d, x)
        except Exception:  # the motif does not fit this shape
            del d.nodes[nodes:], d.tensors[tensors:]
        else:
            x, wanted = y, wanted - 1
    outputs = [x]
    for each in list(d.tensors):
        if each != x and d.chance(SLIP / 2):
            outputs.append(each if d.chance(0.5) else d.op("Abs", each))
    return _model(d, first, outputs)


def _model(d, first, outputs):
    read = {name for node in d.nodes for name in node.input}
    feeds = {name: array for name, array in d.feeds.items() if name in read}
    inputs = [helper.make_value_info(name, d.types[name]) for name in feeds]
    for each in inputs:
        for axis, dim in enumerate(each.type.tensor_type.shape.dim if each.name == first else ()):
            if d.chance(0.4 if axis == 0 else 0.1):
                dim.dim_param = f"size{axis}"
    results = [helper.make_value_info(name, d.types[name]) for name in outputs]
    graph = helper.make_graph(
        d.nodes, "random", inputs, results, [x for name, x in d.weights.items() if name in read]
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", d.opset)]), feeds
