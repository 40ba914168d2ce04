"""Random graphs inside control flow and functions, with random options and rules switched off."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from compiler_core.passes.sequence import PASSES
from device_sim import device_names
from passlens.loading.switches import switchable
from tests.helpers.differential import check_model
from tests.helpers.random_graphs import random_graph


def _rebuilt(model, nodes, inputs=(), outputs=None, **extra):
    graph = model.graph
    outputs = outputs or [helper.make_value_info(f"outer_{each.name}", each.type) for each in graph.output]
    outer = helper.make_graph(nodes, "outer", [*graph.input, *inputs], outputs, graph.initializer)
    opsets = [*model.opset_import, helper.make_opsetid("local", 1)]
    return helper.make_model(outer, ir_version=10, opset_imports=opsets, **extra)


def _outer_names(model):
    return [f"outer_{each.name}" for each in model.graph.output]


def as_it_is(model, inputs):
    return model, inputs


def in_a_branch(model, inputs):
    branch = helper.make_graph(model.graph.node, "branch", [], model.graph.output)
    node = helper.make_node("If", ["flag"], _outer_names(model), then_branch=branch, else_branch=branch)
    flag = helper.make_tensor_value_info("flag", TensorProto.BOOL, [])
    return _rebuilt(model, [node], [flag]), inputs | {"flag": np.array(True)}


def in_a_loop(model, inputs):
    trip, go, again = (
        helper.make_tensor_value_info(name, dtype, [])
        for name, dtype in (
            ("trip", TensorProto.INT64),
            ("go", TensorProto.BOOL),
            ("again", TensorProto.BOOL),
        )
    )
    nodes = [*model.graph.node, helper.make_node("Identity", ["go"], ["again"])]
    body = helper.make_graph(nodes, "body", [trip, go], [again, *model.graph.output])
    two = helper.make_node("Constant", [], ["two"], value=numpy_helper.from_array(np.array(2)))
    loop = helper.make_node("Loop", ["two", ""], _outer_names(model), body=body)
    stacked = [
        helper.make_tensor_value_info(
            name, TensorProto.FLOAT, [None] * (1 + len(each.type.tensor_type.shape.dim))
        )
        for name, each in zip(_outer_names(model), model.graph.output, strict=True)
    ]
    return _rebuilt(model, [two, loop], outputs=stacked), inputs


def in_a_function(model, inputs):
    graph = model.graph
    arguments = [each.name for each in (*graph.input, *graph.initializer)]
    results = [each.name for each in graph.output]
    function = helper.make_function("local", "F", arguments, results, graph.node, model.opset_import)
    call = helper.make_node("F", arguments, _outer_names(model), domain="local")
    return _rebuilt(model, [call], functions=[function]), inputs


def random_options(seed):
    random = np.random.default_rng(seed)
    return {
        "device": str(random.choice(device_names())),
        "placement": str(random.choice(["all", "cost"])),
        "layout": str(random.choice(["optimal", "greedy", "nd"])),
        "disable": [name for name in switchable(PASSES) if random.random() < 0.08],
    }


def check(wrap, seed):
    return check_model(*wrap(*random_graph(seed)), **random_options(seed))


@pytest.mark.parametrize("wrap", [as_it_is, in_a_branch, in_a_loop, in_a_function])
def test_every_step_gives_the_oracles_numbers(wrap):
    checked = [each for seed in range(1000, 1020) if (each := check(wrap, seed))]
    assert len(checked) >= 15
    assert sum(len(each.trace["fuse_ops"].rewrites) for each in checked) >= 5
    assert all(each.simulate().latency_us >= 0 for each in checked)
