import threading

import numpy as np
import pytest

import passlens
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, Sym
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import import_model
from compiler_core.ops import builtin_registry, loops
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from tests.helpers.support import (
    assert_same_outputs,
    assert_sound_trace,
    changed_steps,
    parse,
    run_onnxruntime,
)

X = np.float32([[1, -2, 3], [-4, 5, 6]])


def inferred(text):
    graph, found = validate_graph(import_model(parse(text)), builtin_registry())
    return graph, [graph.input_descs(node)[0] for node in graph.output_nodes], found


def agrees_with_the_runtime(text, *feeds):
    model = parse(text)
    for inputs in feeds:
        compilation = passlens.compile(model, precision="origin", inputs=inputs)
        assert_sound_trace(compilation)
        expected = run_onnxruntime(model, inputs)
        for step in changed_steps(compilation):
            assert_same_outputs(compilation.run(inputs, step.name), expected, where=step.name)
        assert_same_outputs(run_onnxruntime(compilation.export(), inputs), expected, where="export")


NESTED = """g (float[N,3] x, bool a, bool b) => (float[?,3] y) <float k = {2}> {
    r = Relu(x)
    y = If(a) <
        then_branch = outer () => (float[?,3] t) {
            t = If(b) <
                then_branch = p () => (float[?,3] u) { u = Mul(r, k) },
                else_branch = q () => (float[?,3] u) { u = Concat <axis = 0> (x, r) }>
        },
        else_branch = other () => (float[?,3] t) { t = Neg(x) }>
}"""


def test_bodies_are_closed_and_constants_are_copied_in():
    graph, [y], _ = inferred(NESTED)
    outer = graph.operators[-1]
    assert [graph[ref.node].tensor_names[0] for ref in outer.inputs[-outer.captures :]] == ["b", "r", "x"]
    assert [len(body.inputs) for body in outer.bodies.values()] == [3, 3]
    first, second = (node for node in graph.walk() if node.op == CONSTANT)
    assert first.weight is second.weight
    assert len({node.id for node in graph.walk()}) == len(list(graph.walk()))
    assert y.shape[0].is_anonymous and y.shape[1] == 3


def test_nested_branches():
    choices = [(True, True), (True, False), (False, True)]
    agrees_with_the_runtime(NESTED, *({"x": X, "a": np.array(a), "b": np.array(b)} for a, b in choices))


SQUEEZE_IF_ONE = """g (float[2,N] x, bool free) => (y) <int64 one = {1}, int64[1] axes = {1}> {
    shape = Shape(x)  size = Gather(shape, one)  is_one = Equal(size, one)
    y = If(is_one) <
        then_branch = p () => (a) { a = Squeeze(x, axes) },
        else_branch = q () => (b) { b = Relu(x) }>
}"""


def test_a_branch_for_other_shapes_does_not_stop_the_model():
    agrees_with_the_runtime(SQUEEZE_IF_ONE, *({"x": x, "free": np.array(True)} for x in (X, X[:, :1].copy())))
    _, [y], found = inferred(SQUEEZE_IF_ONE.replace("2,N", "2,3"))
    assert (y.shape, found) == ((2, 3), [])


def test_an_invalid_branch_that_may_be_taken_is_a_warning():
    compilation = passlens.compile(
        parse(SQUEEZE_IF_ONE.replace("2,N", "2,3").replace("If(is_one)", "If(free)"))
    )
    assert [(each.is_error, "then_branch" in each.message) for each in compilation.diagnostics] == [
        (False, True)
    ]
    assert compilation.run({"x": X, "free": False})["y"].tolist() == np.maximum(X, 0).tolist()
    with pytest.raises(PasslensError, match="Squeeze"):
        compilation.run({"x": X, "free": True})


def test_an_invalid_branch_that_is_taken_is_an_error_of_the_inner_node():
    text = SQUEEZE_IF_ONE.replace("2,N", "2,3").replace("Equal", "Greater")
    assert [each.node for each in inferred(text)[2]] == ["Squeeze_1"]


# Each trip swaps a and b, and grows one. So b's size changes only on the second trip.
GROWING = """g (float[2,3] x, int64 n) => (float[?,3] a2, float[?,3] b2, int64[?] sizes) <int64 zero = {0}> {
    a2, b2, sizes = Loop(n, "", x, x) <
        body = step (int64 i, bool c, float[?,3] a, float[?,3] b)
            => (bool d, float[?,3] p, float[?,3] q, int64 s) {
            d = Identity(c)  p = Concat <axis = 0> (b, x)  q = Identity(a)
            shape = Shape(b)  s = Gather(shape, zero)
        }>
}"""


def test_carried_shapes_are_those_of_every_trip():
    a, b, _ = inferred(GROWING)[1]
    assert a.shape[0].is_anonymous and b.shape[0].is_anonymous and a.shape[0] != b.shape[0]
    agrees_with_the_runtime(GROWING, *({"x": X, "n": np.array(n)} for n in (0, 1, 5)))


COUNTING = """g (float[N,3] x) => (int64 total, float[?,?,3] rows) <int64 one = {1}, int64 limit = {4}> {
    shape = Shape(x)  three = Gather(shape, one)
    total, rows = Loop(three, "", one) <
        body = step (int64 i, bool c, int64 sum) => (bool d, int64 next, float[?,3] row) {
            next = Add(sum, sum)  d = CONDITION  f = Cast <to = 1> (next)  row = Mul(x, f)
        }>
}"""


@pytest.mark.parametrize(("condition", "known"), [("Identity(c)", True), ("Less(next, limit)", False)])
def test_values_of_the_first_trip_are_not_taken_for_constants(condition, known):
    text = COUNTING.replace("CONDITION", condition)
    total, rows = inferred(text)[1]
    assert total.value is None
    assert rows.shape[1:] == (Sym.named("N"), 3) and (rows.shape[0] == 3) == known
    agrees_with_the_runtime(text, {"x": X})


def test_a_scan_along_other_axes_and_backwards():
    text = """g (float[2,3] x) => (float[2] last, float[2,3] sums) <float[2] start = {0, 1}> {
        last, sums = Scan <
            num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[2] s, float[2] column) => (float[2] t, float[2] out) {
                t = Add(s, column)  out = Neg(t)
            }> (start, x)
    }"""
    agrees_with_the_runtime(text, {"x": X})


def test_elements_of_a_sequence_need_not_have_one_size():
    text = """g (float[2,3] x) => (int64[2] p, int64[2] q)
        <int64 zero = {0}, int64 one = {1}, int64 two = {2}> {
        pieces = SplitToSequence <axis = 1> (x, two)
        a = SequenceAt(pieces, zero)  b = SequenceAt(pieces, one)  p = Shape(a)  q = Shape(b)
    }"""
    agrees_with_the_runtime(text, {"x": X})


def test_a_loop_that_fills_a_sequence():
    text = """g (float[2,3] x, int64 n) => (float[?,3] y) {
        empty = SequenceEmpty()
        all = Loop(n, "", empty) <body = step (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity(c)  f = Cast <to = 1> (i)  row = Add(x, f)  t = SequenceInsert(s, row)
        }>
        joined = ConcatFromSequence <axis = 0> (all)
        y = Softmax <axis = -1> (joined)
    }"""
    agrees_with_the_runtime(text, {"x": X, "n": np.array(3)})


ENDLESS = """g (float[2,3] x, bool go) => (float[2,3] y) {
    [spin] y = Loop("", go, x) <body = step (int64 i, bool c, float[2,3] s) => (bool c, float[2,3] s) {}>
}"""


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(loops, "MOST_TRIPS", 50)
    with pytest.raises(PasslensError, match=r"spin \(Loop\) has not ended after 50 trips"):
        Interpreter(builtin_registry()).run(inferred(ENDLESS)[0], [X, np.array(True)])


def test_a_loop_can_be_cancelled():
    graph, cancel = inferred(looping("again = Greater(i, below)"))[0], CancelToken()
    threading.Timer(0.02, cancel.cancel).start()
    with pytest.raises(CancelledError):
        Interpreter(builtin_registry(), cancel=cancel).run(graph, [np.zeros((), np.float32)])


def looping(condition, limit='""'):
    """`a` counts the trips, `b` changes once they are enough, and `c` stays what it is."""
    return f"""g (float x) => (float y, float z, float w) <bool go = {{1}}, int64 trips = {{250}}> {{
        [spin] y, z, w = Loop({limit}, go, x, x, x) <body = step (int64 i, bool on, float a, float b, float c)
            => (bool again, float more, float late, float c) <float one = {{1}}, float far = {{250}},
                                                              int64 below = {{-1}}> {{
            more = Add(a, one)
            enough = Greater(a, far)
            late = Where(enough, far, c)
            {condition}
        }}>
    }}"""


def run_loop(text):
    return Interpreter(builtin_registry()).run(inferred(text)[0], [np.zeros((), np.float32)])[0]


@pytest.mark.parametrize("condition", ["again = Identity(on)", "again = Less(c, far)"])
def test_a_loop_whose_condition_cannot_change_is_stopped_early(condition):
    with pytest.raises(PasslensError, match=r"spin \(Loop\) would not end"):
        run_loop(looping(condition))
    assert run_loop(looping(condition, "trips")) == 250


def test_a_condition_that_rests_for_long_and_then_changes_ends_its_loop():
    assert run_loop(looping("again = Less(b, far)")) == 253


@pytest.mark.parametrize(
    "condition",
    [
        "again = Greater(i, below)",
        "minus = Neg(a) again = Less(minus, far)",
        "small = Reciprocal(more) zero = Sub(one, one) again = Greater(small, zero)",
    ],
)
def test_a_loop_that_does_not_near_its_end_is_stopped_early(monkeypatch, condition):
    monkeypatch.setattr(loops, "SUSPICIOUS_TRIPS", 600)
    monkeypatch.setattr(loops, "SUSPICIOUS_WORK", 0)
    with pytest.raises(
        PasslensError, match=r"has not ended after (600|2,400) trips, and nothing that it compares"
    ):
        run_loop(looping(condition))


def test_a_loop_that_nears_its_end_goes_on_unless_that_is_too_far(monkeypatch):
    monkeypatch.setattr(loops, "SUSPICIOUS_TRIPS", 20)
    monkeypatch.setattr(loops, "SUSPICIOUS_WORK", 0)
    assert run_loop(looping("again = Less(b, far)")) == 253
    monkeypatch.setattr(loops, "MOST_TRIPS", 240)
    with pytest.raises(PasslensError, match="has not ended after 20 trips"):
        run_loop(looping("again = Less(b, far)"))


@pytest.mark.parametrize(
    ("condition", "trips"),
    [
        ("left = Sub(far, more) again = Cast<to = 9>(left)", 250),
        ("big = Exp(more) wide = Mul(far, far) again = Less(big, wide)", 12),
        ("big = Exp(more) is_over = IsInf(big) again = Not(is_over)", 89),
    ],
)
def test_a_loop_may_count_down_to_zero_or_grow_by_a_factor(monkeypatch, condition, trips):
    monkeypatch.setattr(loops, "SUSPICIOUS_TRIPS", 4)
    monkeypatch.setattr(loops, "SUSPICIOUS_WORK", 0)
    assert run_loop(looping(condition)) == trips
