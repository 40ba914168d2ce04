"""Graphs of any size in three shapes, with scopes in their names or with no names at all."""

import random

from onnx import TensorProto, helper

SHAPES = ("deep", "wide", "dense")
BLOCK = 25


def deep(size, add):
    """Residual blocks in a row. Each has an Identity, so that a pass has work everywhere."""
    last = "x"
    for block in range(size // BLOCK):
        last = add("Add", [chain(last, BLOCK - 1, f"layer.{block}", add), last], f"layer.{block}")
    return last


def wide(size, add):
    """Branches side by side, each with ops of its own, which one sum joins."""
    choose = random.Random(0).choice
    ends = []
    for branch in range(size // BLOCK):
        last = add("Identity", ["x"], f"branch.{branch}")
        for _ in range(BLOCK - 1):
            last = add(choose(["Sin", "Cos", "Tanh", "Sigmoid"]), [last], f"branch.{branch}")
        ends.append(last)
    return add("Sum", ends, "head")


def dense(size, add):
    """Each node reads the one before it, and one of the two hundred before that."""
    choose = random.Random(0).choice
    made = ["x"]
    for index in range(size):
        op = "Identity" if index % BLOCK == 0 else choose(["Add", "Mul", "Max", "Sub"])
        inputs = made[-1:] if op == "Identity" else [made[-1], choose(made[-200:])]
        made.append(add(op, inputs, f"stage.{index // 2500}/cell.{index // 100}"))
    return made[-1]


def chain(last, length, scope, add):
    for op in ["Identity", *["Sin", "Tanh", "Cos"] * length][:length]:
        last = add(op, [last], scope)
    return last


def huge_graph(shape, size, named):
    nodes = []

    def add(op, inputs, scope):
        name = f"/{scope}/{op}_{len(nodes)}" if named else ""
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], name))
        return nodes[-1].output[0]

    last = {"deep": deep, "wide": wide, "dense": dense}[shape](size, add)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 64]) for name in ("x", last))
    graph = helper.make_graph(nodes, shape, [x], [y])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
