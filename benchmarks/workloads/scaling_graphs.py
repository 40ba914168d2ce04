"""Graphs of any size in four shapes, in which the passes have work everywhere."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 16


class Maker:
    def __init__(self):
        self.nodes, self.weights = [], []
        self.choose, self.numbers = random.Random(0).choice, np.random.default_rng(0)

    def add(self, op, *inputs, **attrs):
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attrs))
        return self.nodes[-1].output[0]

    def weight(self, *shape):
        values = self.numbers.uniform(0.01, 0.1, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def block(self, x):
        """Ten nodes: something to simplify, to deduplicate, to recognise and to fuse."""
        y = self.add("Conv", self.add("Identity", x), self.weight(CHANNELS, CHANNELS, 1, 1))
        y = self.add("BatchNormalization", y, *(self.weight(CHANNELS) for _ in range(4)))
        y = self.add("Relu", y)
        y = self.add("Mul", y, self.add("Sigmoid", y))
        y = self.add("Add", self.add("Tanh", y), self.add("Tanh", y))
        return self.add("Identity", y)


def deep(maker, size):
    """Residual blocks in a row."""
    last = "x"
    while len(maker.nodes) < size:
        last = maker.add("Add", maker.block(last), last)
    return last


def wide(maker, size):
    """Blocks side by side on one input, which one node joins."""
    return maker.add("Concat", *(maker.block("x") for _ in range(size // 10)), axis=1)


def dense(maker, size):
    """Each block starts from two results, anywhere before it. What nobody reads goes into one sum."""
    made, unread = ["x"], {}
    while len(maker.nodes) < size:
        sources = maker.choose(made), maker.choose(made[-20:])
        made.append(maker.block(maker.add("Add", *sources)))
        unread[made[-1]] = None
        for each in sources:
            unread.pop(each, None)
    return maker.add("Sum", *unread)


def branches(maker, size):
    """As many branches as there can be, of two nodes each, which one node joins."""
    ends = (maker.add("Relu", maker.add("MatMul", "x", maker.weight(8, 8))) for _ in range(size // 2))
    return maker.add("Concat", *ends, axis=1)


SHAPES = {each.__name__: each for each in (deep, wide, dense, branches)}


def scaling_graph(shape, size):
    maker = Maker()
    y = helper.make_tensor_value_info(SHAPES[shape](maker, size), TensorProto.FLOAT, None)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, CHANNELS, 8, 8])
    graph = helper.make_graph(maker.nodes, shape, [x], [y], maker.weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
