"""Inference takes a named size to be at least 1. That must not reach the results of an empty input."""

import numpy as np
import pytest

import passlens
from passlens import Graph, ops
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime

CONSTANTS = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64[1] far = {9999999999}>"
EMPTY, FULL = ({"x": np.ones((rows, 2), np.float32)} for rows in (0, 3))


@pytest.mark.parametrize("compiled_for", [None, EMPTY, FULL], ids=["nothing", "empty", "full"])
@pytest.mark.parametrize(
    "body",
    [
        "s = Slice(x, zero, one)  y = Shape(s)",
        "s = Slice(x, last, far)  y = Size(s)",
        "s = Slice(x, zero, one)  q = Shape(s)  y = ConstantOfShape(q)",
    ],
)
def test_a_slice_of_an_empty_input_is_empty(body, compiled_for):
    model = parse(f"g (float[n,2] x) => (y) {CONSTANTS} {{ {body} }}")
    compilation = passlens.compile(model, inputs=compiled_for)
    for inputs in (EMPTY, FULL, EMPTY):
        for step in (None, "fuse_ops"):
            assert_same_outputs(compilation.run(inputs, after=step), run_onnxruntime(model, inputs))


def test_an_export_for_an_empty_input_serves_any_size():
    model = parse(f"g (float[n,2] x) => (y) {CONSTANTS} {{ s = Slice(x, zero, one)  y = Shape(s) }}")
    exported = passlens.compile(model, inputs=EMPTY).export()
    assert exported.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"
    assert [run_onnxruntime(exported, each)["y"].tolist() for each in (EMPTY, FULL)] == [[0, 2], [1, 2]]


def test_a_built_graph_is_inferred_again():
    with Graph("first") as g:
        g.output(y=ops.relu(g.input("x", "float32", ["n", 2])[:1]))
    assert passlens.compile(g).run(EMPTY)["y"].shape == (0, 2)
