"""`auto` on blocks that `mixed` gets wrong. ONNX Runtime is the oracle."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import passlens
from compiler_core.ir import DType
from passlens import BufferType, Graph, TensorType, ops
from passlens.driver.running import run_step
from tests.helpers.lowering import assert_sound_lowering, model_of, nodes
from tests.helpers.support import assert_same_outputs, distance, run_onnxruntime

f32 = np.float32


def normal(*shape, scale=1.0, mean=0.0, seed=1):
    return (mean + scale * np.random.default_rng(seed).standard_normal(shape)).astype(f32)


def log_of_one_minus_sigmoid():
    text = """g (float[3,1] x) => (float[3,1] y) <float[1,1] w = {1}, float one = {1}> {
        l = MatMul(x, w)  p = Sigmoid(l)  q = Sub(one, p)  y = Log(q) }"""
    return model_of(text), {"x": np.array([[1], [7], [9]], f32)}


def distance_matrix():
    text = """g (float[16,64] x) => (float[16,32] y) <int64[1] last = {1}, float two = {2}> {
        xx = ReduceSumSquare(x, last)  xc = MatMul(x, c)  twice = Mul(xc, two)
        part = Sub(xx, twice)  y = Add(part, cc) }"""
    centres = normal(64, 32, scale=0.3, mean=10)
    return model_of(text, c=centres, cc=(centres**2).sum(0)), {
        "x": normal(16, 64, scale=0.3, mean=10, seed=2)
    }


def linear_attention():
    text = """g (float[64,16] x) => (float[64,16] y) {
        q0 = MatMul(x, wq)  k0 = MatMul(x, wk)  q = Exp(q0)  k = Exp(k0)  kt = Transpose(k)
        kv = MatMul(kt, x)  top = MatMul(q, kv)  sums = MatMul(kt, ones)  bottom = MatMul(q, sums)
        y = Div(top, bottom) }"""
    return model_of(text, wq=(16, 16), wk=(16, 16), ones=np.ones((64, 1), f32)), {
        "x": normal(64, 16, scale=3)
    }


def euler_loop():
    text = """g (float[4,16] x) => (float[4,16] y) <int64 n = {400}, bool go = {1}, float dt = {0.0002}> {
        start = MatMul(x, eye)
        end = Loop(n, go, start) <body = step (int64 i, bool c, float[4,16] s) => (bool d, float[4,16] t) {
            d = Identity(c)  slope = MatMul(s, w)  move = Mul(slope, dt)  t = Add(s, move) }>
        y = Sub(end, x) }"""
    return model_of(text, w=(16, 16), eye=np.eye(16, dtype=f32)), {"x": normal(4, 16)}


def log_mel():
    text = """g (float[8,64] x) => (float[8,8] y) <float floor = {1e-10}> {
        re = MatMul(x, cos)  im = MatMul(x, sin)  a = Mul(re, re)  b = Mul(im, im)  power = Add(a, b)
        mel = MatMul(power, bank)  safe = Max(mel, floor)  y = Log(safe) }"""
    angles = np.outer(np.arange(64), np.arange(32)) * 2 * np.pi / 64
    bank = np.kron(np.eye(8), np.ones((4, 1))).astype(f32) / 4
    model = model_of(text, cos=np.cos(angles).astype(f32), sin=np.sin(angles).astype(f32), bank=bank)
    return model, {"x": normal(8, 64, scale=1e-5)}


def flow_warp():
    text = """g (float[1,1,4,2048] image, float[1,4,2048,2] flow) => (float[1,1,4,2048] y) {
        moved = MatMul(flow, scale)  grid = Add(moved, base)  y = GridSample(image, grid) }"""
    base = np.stack(np.meshgrid(np.linspace(-1, 1, 2048), np.linspace(-1, 1, 4)), -1)[None].astype(f32)
    model = model_of(text, scale=np.eye(2, dtype=f32) / 500, base=base)
    return model, {"image": normal(1, 1, 4, 2048), "flow": normal(1, 4, 2048, 2)}


def near_tie():
    text = """g (float[1,2] x) => (int64[1,1] y, bool[1,2] z) <float[2,2] w = {1, 0, 0, 1}, float t = {1}> {
        s = MatMul(x, w)  y = ArgMax<axis = 1>(s)  z = Greater(s, t) }"""
    return model_of(text), {"x": np.array([[1, 1.0001]], f32)}


BLOCKS = [
    log_of_one_minus_sigmoid,
    distance_matrix,
    linear_attention,
    euler_loop,
    log_mel,
    flow_warp,
    near_tie,
]


def restorations(compilation):
    return [each for each in compilation.trace["assign_precision"].rewrites if each.rule == "restore_float32"]


def halves(compilation):
    found = nodes(compilation, "assign_precision")
    return {node.name for node in found if node.op != "Cast" and node.desc().dtype is DType.FLOAT16}


@pytest.mark.parametrize("block", BLOCKS)
def test_the_default_is_right_where_mixed_is_not(block):
    model, inputs = block()
    expected = run_onnxruntime(model, inputs)
    wrong = passlens.compile(model, precision="mixed").run(inputs)
    assert max(distance(wrong[name], value) for name, value in expected.items()) > 2e-2
    compilation = passlens.compile(model, inputs=inputs)
    assert restorations(compilation) and all("needs float32: " in x.reason for x in restorations(compilation))
    assert_sound_lowering(compilation, inputs, orders=1)
    assert_same_outputs(compilation.run(), expected, 2e-2)
    assert compilation.triage().verdict == "ok"


@pytest.mark.parametrize("arena", [False, True])
@pytest.mark.parametrize("block", BLOCKS[:3])
def test_it_compiles_again_for_inputs_that_it_has_not_seen(block, arena):
    model, inputs = block()
    compilation = passlens.compile(model)
    assert not restorations(compilation)
    assert_same_outputs(compilation.run(inputs, arena=arena), run_onnxruntime(model, inputs), 2e-2)


def test_triage_compiles_again_too_and_says_what_it_found():
    model, inputs = log_of_one_minus_sigmoid()
    assert passlens.compile(model, precision="mixed").triage(inputs).verdict == "diverged"
    report = passlens.compile(model).triage(inputs)
    assert report.verdict == "ok" and "needs float32" in report.notes[-1]


def test_every_calibration_set_counts():
    model, inputs = log_of_one_minus_sigmoid()
    harmless = {"x": np.zeros((3, 1), f32)}
    assert not restorations(passlens.compile(model, calibration=[harmless]))
    assert restorations(passlens.compile(model, calibration=[harmless, inputs, harmless]))


def test_only_the_nodes_that_matter_go_back():
    text = """g (float[3,1] x, float[8,8] u) => (float[3,1] y, float[8,8] v)
        <float[1,1] w = {1}, float one = {1}> {
        l = MatMul(x, w)  p = Sigmoid(l)  q = Sub(one, p)  y = Log(q)  v = MatMul(u, m) }"""
    inputs = log_of_one_minus_sigmoid()[1] | {"u": normal(8, 8)}
    compilation = passlens.compile(model_of(text, m=(8, 8)), inputs=inputs)
    assert halves(compilation) == {"MatMul_2"}


def test_a_sound_model_is_compiled_as_under_mixed():
    mixed = passlens.compile("residual_net", precision="mixed")
    auto = passlens.compile("residual_net", inputs=mixed.input_values())
    assert halves(auto) == halves(mixed) != set()
    assert auto.simulate().latency_us == mixed.simulate().latency_us


def test_without_values_nothing_is_run(monkeypatch):
    monkeypatch.delattr("compiler_core.execute.reference.Reference._run")
    assert passlens.compile("residual_net").diagnostics == []


def test_with_no_time_to_search_it_is_still_right():
    model, inputs = linear_attention()
    compilation = passlens.compile(model, inputs=inputs, search_seconds=0)
    assert restorations(compilation)
    assert_same_outputs(compilation.run(), run_onnxruntime(model, inputs), 2e-2)


def test_the_error_budget_sets_how_much_goes_back():
    inputs = passlens.compile("residual_net").input_values()
    compilation = passlens.compile("residual_net", inputs=inputs, error_budget=1e-5)
    assert_same_outputs(compilation.run(), compilation.run(after="import"), 1e-5)


@pytest.mark.parametrize("precision", ["mixed", "auto", "score"])
def test_a_float_that_becomes_an_integer_is_not_lowered(precision):
    text = """g (float[3,2] p) => (int64[3] y) <float[2] w = {200, 1}> {
        f = MatMul(p, w)  y = Cast<to = 7>(f) }"""
    compilation = passlens.compile(model_of(text), precision=precision)
    outputs = compilation.run({"p": np.array([[11, 1], [100, 3], [199, 199]], f32)})
    assert outputs["y"].tolist() == [2201, 20003, 39999] and not halves(compilation)


def test_a_small_step_is_not_lost_in_a_large_buffer():
    with Graph("sum", input_types=[TensorType("float32", [4, 4])]) as graph:
        total = ops.buffer_create(BufferType("float32", [4, 4]))
        ops.buffer_store(total, ops.buffer_load(total) + graph.inputs[0] @ np.eye(4, dtype=f32))
        graph.output(ops.buffer_load(total))
    compilation = passlens.compile(graph)
    compilation.run([np.full((4, 4), 4096, f32)])
    for _ in range(3):
        [last] = compilation.run([np.ones((4, 4), f32)]).values()
    assert (last == 4099).all()


def test_a_model_that_amplifies_its_own_rounding_is_compiled_without_the_fusion():
    text = """g (float[1,4,8,8] x) => (float[1,4,8,8] y) <float big = {1e9}> {
        c = Conv(x, w)  n = BatchNormalization(c, v, v, v, v)  t = Tanh(n)  r = Mul(t, big)  y = Sin(r) }"""
    compilation = passlens.compile(model_of(text, w=(4, 4, 1, 1), v=np.full(4, 0.7, f32)))
    run = run_step(compilation, {"x": normal(1, 4, 8, 8)}, None)
    assert "without fuse_ops" in run.note and run.deviation.distance <= 2e-2


@pytest.mark.parametrize("precision", ["auto", "origin"])
def test_a_factor_is_not_folded_before_a_truncation(precision):
    text = """g (float[1,3,16,16] x) => (uint8[1,1,16,16] y)
        <float[1,3,1,1] w = {30, 59, 11}, float hundred = {100}> {
        c = Conv(x, w)  d = Div(c, hundred)  r = Relu(d)  y = Cast<to = 2>(r) }"""
    grey = np.arange(256, dtype=f32).reshape(16, 16)
    compilation = passlens.compile(model_of(text), precision=precision)
    outputs = compilation.run({"x": np.broadcast_to(grey, (1, 3, 16, 16))}, after="fuse_ops")
    assert (outputs["y"] == grey).all()


def test_a_loop_that_would_not_converge_in_float16_stays_in_float32():
    text = """g (float[8,32] x) => (float[8,32] y) <bool go = {1}, float eps = {1e-4}> {
        y = Loop(, go, x) <body = step (int64 i, bool c, float[8,32] v) => (bool more, float[8,32] u) {
            m = MatMul(v, a)  u = Add(m, x)  d = Sub(u, v)
            n = ReduceL2<keepdims = 0>(d)  more = Greater(n, eps) }> }"""
    model, inputs = model_of(text, a=normal(32, 32, scale=0.14)), {"x": normal(8, 32, seed=2)}
    compilation = passlens.compile(model)
    assert_same_outputs(compilation.run(inputs), run_onnxruntime(model, inputs), 2e-2)
    assert compilation.triage(inputs).verdict == "ok"


def test_a_mask_hides_no_error():
    model, inputs = distance_matrix()
    mask = np.where(np.arange(32) < 24, 0, -10_000).astype(f32)
    model.graph.node[-1].output[0] = "scores"
    model.graph.node.append(helper.make_node("Add", ["scores", "mask"], ["y"]))
    model.graph.initializer.append(numpy_helper.from_array(mask, "mask"))
    ours, theirs = passlens.compile(model).run(inputs)["y"], run_onnxruntime(model, inputs)["y"]
    assert distance(ours[:, :24], theirs[:, :24]) <= 2e-2
