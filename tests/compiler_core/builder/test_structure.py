"""Branches, loops and calls against NumPy and ONNX Runtime, and the mistakes that they refuse."""

import numpy as np
import pytest

import passlens
from passlens import BufferType, Graph, PasslensError, TensorType, ops
from tests.helpers.building import assert_gives, floats
from tests.helpers.support import run_onnxruntime

ROW, BUFFER = TensorType("float32", [4]), BufferType("float32", [4])


@pytest.mark.parametrize("start", [27, 1])
def test_a_branch_in_a_loop(start):
    def step(n, count):
        return [*ops.cond(ops.equal(n % 2, 0), None, lambda: n // 2, lambda: 3 * n + 1), count + 1]

    def collatz(n):
        return ops.while_loop([n, n * 0], lambda n, count: n > 1, step)[1]

    assert_gives(collatz, lambda n: np.int64({27: 111, 1: 0}[start]), np.array(start))


def test_a_subgraph_has_a_body_for_each_size_that_it_is_called_with():
    double = Graph("double", lambda x: ops.concat([x, -x]), [TensorType("float32", ["n"])])

    def forward(x):
        return [*ops.call(double, *ops.call(double, x)), *ops.call(double, x * 2)]

    def oracle(x):
        return np.concatenate([x, -x, -x, x]), np.concatenate([x, -x]) * 2

    compilation = assert_gives(forward, oracle, floats(3), symbolic=[3])
    assert [node.op for node in compilation.steps[-1].graph].count("Subgraph") == 2


def test_a_call_may_give_its_argument_a_constant_or_a_size_that_depends_on_values():
    odd = Graph("odd", lambda x: [x, x.reshape([2, 2]), ops.constant(2.0), ops.nonzero(x > 0)], [ROW])
    assert_gives(
        lambda x: ops.call(odd, x),
        lambda x: [x, x.reshape(2, 2), np.float32(2), np.argwhere(x > 0)],
        floats(4),
    )


def test_the_prefixes_of_nested_calls_are_joined_and_exported():
    inner = Graph("inner", lambda x: x * ops.constant_external("w", ROW), [ROW])
    outer = Graph(
        "outer", lambda x: ops.call(inner, *ops.call(inner, x + 1, prefix="a."), prefix="b."), [ROW]
    )
    graph = Graph("top", lambda x: ops.call(outer, *ops.call(outer, x, prefix="0."), prefix="1."), [ROW])
    w = dict(zip(["0.a.w", "0.b.w", "1.a.w", "1.b.w"], floats(4, 4), strict=True))
    compilation, inputs = passlens.compile(graph, weights=w, precision="origin"), {"input0": floats(4)}
    expected = ((floats(4) + 1) * w["0.a.w"] * w["0.b.w"] + 1) * w["1.a.w"] * w["1.b.w"]
    model = compilation.export()
    assert len(model.functions) == 2
    for outputs in (compilation.run(inputs, arena=True), run_onnxruntime(model, inputs)):
        np.testing.assert_allclose(outputs["output0"], expected, rtol=1e-5)


def test_one_call_whose_weight_overflows_float16_keeps_the_node_in_float32():
    matrix = TensorType("float32", [32, 32])
    dense = Graph("dense", lambda x: x @ ops.constant_external("w", matrix), [matrix])
    graph = Graph("top", lambda x: [ops.call(dense, x, prefix=each)[0] for each in "ab"], [matrix])
    weights, x = {"aw": floats(32, 32), "bw": floats(32, 32) * 1e6}, floats(32, 32)
    outputs = passlens.compile(graph, weights=weights).run({"input0": x}, arena=True)
    np.testing.assert_allclose(outputs["output1"], x @ weights["bw"], atol=10)


def leaked(x):
    inside = []
    ops.cond(x[0] > 0, None, lambda: inside.append(x + 1), lambda: None)
    return inside[0] + 1


def recursive(x):
    with Graph("again", None, [ROW]) as again:
        ops.call(again, *again.inputs)


def same(x):
    return x


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: ops.cond(True, None, lambda: x, lambda: x), "must be a bool value of the graph"),
        (lambda x: ops.cond(x > 0, None, lambda: x, lambda: x), "must have one element"),
        (lambda x: ops.cond(x[0] > 0, None, x, x), "then_fn must be a function"),
        (lambda x: ops.cond(x[0] > 0, None, same, same), r"called with no arguments, but takes \(x\)"),
        (lambda x: ops.cond(x[0] > 0, None, lambda: x, lambda: x[:2]), "is f32 2, but then_fn gives f32 4"),
        (lambda x: ops.cond(x[0] > 0, [ROW], lambda: x > 0, lambda: x), "is bool 4, but out_types has f32 4"),
        (lambda x: ops.cond(x[0] > 0, None, lambda: x, lambda: ops.transfer_to(x, 1)), "on device 1"),
        (leaked, "belongs to the graph then"),
        (lambda x: ops.while_loop([x, x], lambda x: x[0] > 0, same), "predicate is called with 2 arguments"),
        (lambda x: ops.while_loop(x, lambda x: x[0] > 0, lambda x: ops.concat([x, x])), "loop carries f32 4"),
        (lambda x: ops.while_loop(x, lambda x: x[0] > 0, lambda x: None), "body gives 0 values"),
        (lambda x: ops.while_loop(ops.buffer_create(BUFFER), same, same), "carries tensors, not buffers"),
        (lambda x: ops.parallel([x, x[:2]], same), "must have one type"),
        (lambda x: ops.side_stream([x, x], same), "body_fn is called with 2 arguments"),
        (lambda x: ops.call(same, x), "call needs a graph"),
        (lambda x: ops.call(Graph("f", same, [ROW]), x, x), "takes 1 inputs but is given 2"),
        (lambda x: ops.call(Graph("f", same, [ROW]), x[:2]), "must be a tensor, f32 4, not f32 2"),
        (lambda x: ops.call(Graph("f", ops.buffer_load, [BUFFER]), x), "must be a buffer"),
        (lambda x: x.graph.add_subgraph("f", lambda y: x + y, [ROW]), "so f cannot use it"),
        (recursive, "cannot be called until it has ended"),
    ],
)
def test_a_mistake_raises_at_its_line(build, message):
    with Graph() as g, pytest.raises(PasslensError, match=f"test_structure.py:.*{message}"):
        build(g.input("x", "float32", [4]))


@pytest.mark.parametrize("symbolic", [(), (3,)])
def test_a_nested_call_gets_a_body_for_each_size_that_it_may_have(symbolic):
    rows = [TensorType("float32", ["n", 4])]
    inner = Graph("inner", lambda x: x / x.shape[0], rows)
    outer = Graph("outer", lambda x: ops.call(inner, x[:2]), rows)  # min(2,n) rows
    assert_gives(
        lambda x: [*ops.call(outer, x), *ops.call(outer, x[:1])],
        lambda x: [x[:2] / 2, x[:1]],
        floats(3, 4),
        symbolic=symbolic,
    )


def test_a_subgraph_draws_other_weights_than_its_caller():
    kind = TensorType("float32", [4])
    with Graph("weights") as g:
        [inner] = ops.call(g.add_subgraph("inner", lambda: ops.constant_random(kind)))
        g.output(inner, ops.constant_random(kind))
    assert not np.array_equal(*passlens.compile(g).run().values())
