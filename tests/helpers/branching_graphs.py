"""Seeded graphs for the device passes: branches, views, shared tensors, host nodes and control flow."""

import itertools
import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import passlens
from tests.helpers.lowering import assert_sound_lowering
from tests.helpers.support import assert_same_outputs, run_onnxruntime

DEVICES = ("ascend310p3", "ascend910b", "ascend310b4", "ascend310", "toy")
SWITCHES = (
    *("assign_precision", "place", "assign_layout", "fuse_kernels", "fuse_ops", "simplify", "alias_view"),
    *("fall_back_to_host", "run_in_place", "absorb_conversion", "prefetch_weight"),
)


class Maker:
    """Each method adds nodes that read `x`, and gives the name and shape of the result, or None."""

    def __init__(self, dice, names, tensors):
        self.dice, self.names, self.tensors = dice, names, list(tensors)
        self.nodes, self.weights = [], []

    def pick(self, options):
        return options[self.dice.integers(len(options))]

    def node(self, op, *inputs, **attrs):
        name = f"t{next(self.names)}"
        self.nodes.append(helper.make_node(op, inputs, [name], f"{op}_{name}", **attrs))
        return name

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{next(self.names)}"))
        return self.weights[-1].name

    def weight(self, *shape, fan_in=1):
        return self.constant((self.dice.standard_normal(shape) / math.sqrt(fan_in)).astype(np.float32))

    def like(self, shape):
        return self.pick([name for name, other in self.tensors if other == shape])

    def grow(self, count, depth=0):
        moves = [self.conv, self.matmul, self.unary, self.binary, self.reshape] * 3
        moves += [self.bias, self.pool, self.transpose, self.concat, self.split, self.softmax, self.on_host]
        moves += [self.through_half, self.mean, *([self.branch, self.loop] if depth < 2 else [])]
        self.depth, wanted = depth, len(self.tensors) + count
        while len(self.tensors) < wanted:
            x, shape = self.pick(self.tensors[-3:] if self.dice.random() < 0.6 else self.tensors)
            if made := self.pick(moves)(x, shape):
                self.tensors.append(made)

    def conv(self, x, shape):
        if len(shape) == 4 and shape[1] <= 64:
            group = self.pick([1, 1, shape[1], 2 - shape[1] % 2])
            out, k, each = (
                self.pick([16, 24, 32]) if group == 1 else shape[1],
                self.pick([1, 3]),
                shape[1] // group,
            )
            w = self.weight(out, each, k, k, fan_in=each * k * k)
            return self.node("Conv", x, w, self.weight(out), group=group, pads=[k // 2] * 4), (
                shape[0],
                out,
                *shape[2:],
            )
        return None

    def matmul(self, x, shape):
        out = self.pick([5, 16, 48, shape[-1]])
        if max(math.prod(shape[:-1]), shape[-1]) * out > 20_000:
            return None
        return self.node("MatMul", x, self.weight(shape[-1], out, fan_in=shape[-1])), (*shape[:-1], out)

    def unary(self, x, shape):
        return self.node(self.pick(["Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Cos"]), x), shape

    def binary(self, x, shape):
        return self.node(self.pick(["Add", "Mul", "Sub", "Max"]), x, self.like(shape)), shape

    def bias(self, x, shape):
        return self.node("Add", self.weight(*(self.pick([1, size]) for size in shape[1:])), x), shape

    def reshape(self, x, shape):
        flat = (shape[0], math.prod(shape[1:]))
        rows = (math.prod(shape[:-1]), shape[-1])
        options = [flat, rows, (1, *rows), (*flat, 1, 1), (*shape[:-2], shape[-1], shape[-2]), (1, 1, *rows)]
        new = self.pick(options)
        return self.node("Reshape", x, self.constant(np.array(new, np.int64))), new

    def pool(self, x, shape):
        op = self.pick(["MaxPool", "AveragePool"])
        return (self.node(op, x, kernel_shape=[3, 3], pads=[1] * 4), shape) if len(shape) == 4 else None

    def transpose(self, x, shape):
        perm = self.dice.permutation(len(shape)).tolist()
        return self.node("Transpose", x, perm=perm), tuple(shape[axis] for axis in perm)

    def concat(self, x, shape):
        if math.prod(shape) > 10_000:
            return None
        return self.node("Concat", x, self.like(shape), axis=1), (shape[0], 2 * shape[1], *shape[2:])

    def split(self, x, shape):
        if shape[1] % 2:
            return None
        first, half = self.node("Split", x, axis=1, num_outputs=2), (shape[0], shape[1] // 2, *shape[2:])
        self.nodes[-1].output.append(f"{first}b")
        self.tensors.append((f"{first}b", half))
        return first, half

    def softmax(self, x, shape):
        return self.node("Softmax", x), shape

    def mean(self, x, shape):
        return self.node("Add", x, self.node("ReduceMean", x, self.constant(np.array([-1])))), shape

    def through_half(self, x, shape):
        """The rounding is scaled down, so that the last bit of a float32 cannot tip it noticeably."""
        rounded = self.node("Cast", self.node("Cast", x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
        return self.node("Add", x, self.node("Mul", rounded, self.constant(np.float32(0.01)))), shape

    def on_host(self, x, shape):
        sequence = self.node("SequenceConstruct", self.like(shape), x)
        picked = self.node("SequenceAt", sequence, self.constant(np.array(1)))
        return self.node("Reshape", picked, self.constant(np.array(shape, np.int64))), shape

    def body(self, x, shape, inputs=(), first_outputs=()):
        inner = Maker(self.dice, self.names, [*self.tensors[-2:], (x, shape)])
        inner.grow(3, self.depth + 1)
        mean = inner.node("ReduceMean", inner.tensors[-1][0], keepdims=0)
        result = inner.node("Tanh", inner.node("Add", inner.like(shape), mean))
        outputs = [*first_outputs, _info(result, shape)]
        return helper.make_graph(inner.nodes, f"body{next(self.names)}", inputs, outputs, inner.weights)

    def branch(self, x, shape):
        bodies = {name: self.body(x, shape) for name in ("then_branch", "else_branch")}
        return self.node("If", "flag", **bodies), shape

    def loop(self, x, shape):
        trip, going, carried = (f"{name}{next(self.names)}" for name in ("trip", "going", "carried"))
        inputs = [
            _info(trip, (), TensorProto.INT64),
            _info(going, (), TensorProto.BOOL),
            _info(carried, shape),
        ]
        body = self.body(carried, shape, inputs, inputs[1:2])
        return self.node("Loop", self.constant(np.array(2)), "", x, body=body), shape


def _info(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def branching_graph(seed):
    """A model and inputs for it."""
    dice = np.random.default_rng(seed)
    shapes = {"image": (int(dice.integers(1, 3)), int(dice.choice([3, 16, 20])), 4, 16), "rows": (32, 16)}
    maker = Maker(dice, itertools.count(), shapes.items())
    maker.grow(int(dice.integers(4, 24)))
    outputs = dict([*maker.tensors[-3:], *(maker.pick(maker.tensors) for _ in range(3))])
    inputs = [*(_info(*each) for each in shapes.items()), _info("flag", (), TensorProto.BOOL)]
    graph = helper.make_graph(
        maker.nodes, "random", inputs, [_info(*each) for each in outputs.items()], maker.weights
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    values = {name: dice.standard_normal(shape).astype(np.float32) for name, shape in shapes.items()}
    return model, values | {"flag": np.array(dice.random() < 0.5)}


def random_options(seed):
    dice = np.random.default_rng([seed, 1])
    return {
        "device": str(dice.choice(DEVICES)),
        "precision": str(dice.choice(["origin", "mixed", "fp16"])),
        "layout": str(dice.choice(["optimal", "optimal", "greedy", "nd"])),
        "placement": "cost" if dice.random() < 0.15 else "all",
        "aipp": bool(dice.random() < 0.2),
        "memory_reuse": bool(dice.random() < 0.9),
        "disable": [name for name in SWITCHES if dice.random() < 0.1],
    }


def check_branching_graph(seed):
    model, inputs = branching_graph(seed)
    options = random_options(seed)
    compilation = passlens.compile(model, **options)
    assert_sound_lowering(compilation, inputs)
    tolerance = 1e-4 if options["precision"] == "origin" else 2e-2
    assert_same_outputs(compilation.run(inputs), run_onnxruntime(model, inputs), tolerance)
    return compilation
