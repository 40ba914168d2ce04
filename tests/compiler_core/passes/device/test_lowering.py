"""All the device passes together, on odd graphs and on random ones."""

import numpy as np
import pytest

from compiler_core.passes.sequence import DEVICE_PASSES
from tests.helpers.branching_graphs import branching_graph, check_branching_graph
from tests.helpers.lowering import lowered, model_of

SWITCHES = [
    name
    for each in DEVICE_PASSES
    for name in (
        [rule.name for rule in each.optional_rules]
        if each.required
        else [each.name, *(r.name for r in each.rules)]
    )
]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_with_random_options(seed):
    check_branching_graph(seed)


@pytest.mark.parametrize("name", SWITCHES)
def test_whatever_can_be_switched_off_leaves_a_right_program(name):
    compilation = lowered(*branching_graph(7), disable=name, aipp=True)
    assert name not in [each.rule for step in compilation.steps for each in step.rewrites]


@pytest.mark.parametrize("precision", ["origin", "fp16"])
@pytest.mark.parametrize(
    "text",
    [
        "g (float[2] x) => (float[2] x) { }",
        "g (float[2] x) => (float[4,4] u) { }",
        "g (float[2] x, float[3] unused) => (float[2] y, float[2] z) { y = Relu(x) z = Identity(y) }",
        "g (float x) => (float y) { y = Mul(x, x) }",
        "g (float[0,4] x) => (float[0,4] y) { a = MatMul(x, u) y = Relu(a) }",
        "g (float[4,0] x, float[0,4] w) => (float[4,4] y) { y = MatMul(x, w) }",
        "g (float[4] x) => (float[4] y) { y = MatMul(x, u) }",
        "g (float[4,4] x) => (float[4,2] y, int64[4,2] i) { a = MatMul(x, u) y, i = TopK(a, two) }",
        "g (float[4,4] x) => (float[2,4] y) { a = MatMul(x, u) dropped, y = Split<num_outputs=2>(a) }",
        "g (double[4,4] x) => (double[4,4] y) { y = MatMul(x, x) }",
        "g (int32[4,4] x) => (int32[4,4] y) { y = MatMul(x, x) }",
        "g (float[1,1,4,4] x) => (float[1,1,4,4] y) { y = Conv<pads=[1,1,2,2]>(x, x) }",
    ],
)
def test_odd_graphs(text, precision):
    lowered(model_of(text, u=(4, 4), two=np.array([2])), precision=precision)
