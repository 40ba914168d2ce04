"""Fallback ops, which ONNX Runtime or onnx infers and runs."""

import subprocess
import sys

import numpy as np
import pytest

import passlens
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Sym
from compiler_core.metadef import Code, Op, Registry, Tier, Trait
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import import_model
from compiler_core.ops import boundary, builtin_registry, ops_in
from compiler_core.ops.host import find_on_host
from compiler_core.support.errors import UnsupportedError
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime

# With no native op in it, these tests stay about the host when more ops become native.
HOST_ONLY = Registry(ops_in(boundary), find_on_host)
X = np.random.default_rng(0).standard_normal((2, 4, 16)).astype(np.float32)
N = Sym.named("N")


def model_of(text, opset=18):
    return parse(
        f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "ai.onnx.ml" : 3]> g {text}'
    )


def validated(text, opset=18, registry=HOST_ONLY):
    return validate_graph(import_model(model_of(text, opset)), registry)


def run(text, *inputs, opset=18, seed=0):
    return Interpreter(HOST_ONLY, seed).run(validated(text, opset)[0], inputs)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Selu(x)",
        "y = com.microsoft.QuickGelu(x)",
        "y = com.microsoft.BiasGelu(x, w)",
        "y = SimplifiedLayerNormalization <epsilon = 1e-6> (x, w)",
        'a, "", "", y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, w)',
        "y = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x)",
        "y = ai.onnx.ml.Binarizer <threshold = 0.5> (x)",
    ],
)
def test_symbolic_sizes_survive_and_numbers_agree(nodes, capfd):
    text = f"(float[N,4,16] x, float[16] w) => (float[?,?,?] y) {{ {nodes} }}"
    graph, found = validated(text)
    assert found == [] and graph.desc(graph.results[0]).shape == (N, 4, 16)
    inputs = {"x": X, "w": X[0, 0]}
    actual = passlens.compile(model_of(text), precision="origin").run(inputs)
    assert capfd.readouterr().err == ""
    assert_same_outputs(actual, run_onnxruntime(model_of(text), inputs))


@pytest.mark.parametrize("past", [0, 3])
def test_grouped_query_attention_with_a_cache(past):
    text = """(float[1,S,32] q, float[1,S,16] k, float[1,1,P,16] cache, int32[1] last, int32 total)
        => (float[1,S,32] y, float[1,1,T,16] keys, float[1,1,T,16] values) {
        y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
            (q, k, k, cache, cache, last, total) }"""
    inputs = {"q": X[:1, :2].reshape(1, 1, 32), "k": X[:1, :1], "cache": X[None, :1, :past].copy()}
    inputs |= {"last": np.int32([past]), "total": np.array(past + 1, np.int32)}
    actual = passlens.compile(model_of(text), precision="origin").run(inputs)
    assert_same_outputs(actual, run_onnxruntime(model_of(text), inputs))


def test_a_map_comes_out_as_a_dict():
    text = '(float[1,2] x) => (y) { y = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b"]> (x) }'
    assert passlens.compile(model_of(text)).run({"x": np.float32([[1, 2]])}) == {"y": [{"a": 1, "b": 2}]}


@pytest.mark.parametrize("node", ["Concat <axis = 0> (x, w)", "com.microsoft.FusedMatMul(x, x)"])
def test_shapes_that_do_not_fit_are_a_diagnostic(node):
    [found] = validated(f"(float[2,3] x, float[4] w) => (y) {{ [bad] y = {node} }}")[1]
    assert (found.code, found.node) == (Code.INFERENCE_FAILED, "bad")
    assert ".cc" not in found.message


def test_onnx_computes_what_the_runtime_refuses():
    [y] = run("(float[2] x) => (y) { y = Log1p(x) }", np.float32([1e-9, 1]), opset=29)
    np.testing.assert_allclose(y, [1e-9, np.log(2)], rtol=1e-6)


def test_what_neither_can_compute_compiles_and_is_unsupported():
    text = "(float[1,4,8] x, float[8] b) => (y) { [fused] y = com.microsoft.BiasAdd(x, b, x) }"
    with pytest.raises(UnsupportedError, match=r"fused \(com.microsoft.BiasAdd\) on f32 1×4×8"):
        run(text, X[:1, :, :8], X[0, 0, :8])


@pytest.mark.parametrize(
    ("node", "opset", "cause"),
    [
        ("LSTM <hidden_size = 1, clip = 0.1> (x, w, w)", 18, "clip"),
        ("Hardmax <axis = 0> (w)", 11, "opset 11"),
    ],
)
def test_the_reference_is_not_trusted_with_what_it_ignores(node, opset, cause):
    text = f"(double[1,1,1] x, double[1,4,1] w) => (y) {{ y = {node} }}"
    with pytest.raises(UnsupportedError, match=f"ignores.*{cause}"):
        run(text, np.ones((1, 1, 1)), np.ones((1, 4, 1)), opset=opset)


def test_random_ops_follow_the_seed():
    text = "(float[2,4,16] x) => (a, b) { a = RandomNormalLike(x)  b = RandomNormalLike(x) }"
    assert Trait.RANDOM in HOST_ONLY.traits(validated(text)[0].operators[0])
    (a, b), (again, _), (other, _) = run(text, X), run(text, X), run(text, X, seed=1)
    assert np.array_equal(a, again) and not np.array_equal(a, b) and not np.array_equal(a, other)


def test_a_real_signal_of_rank_two_is_transformed():
    text = '(float[2,16] x) => (y) <int64 step = {8}> { y = STFT(x, step, "", step) }'
    [y] = run(text, X[:, 0])
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], np.fft.rfft(X[:, 0].reshape(2, 2, 8)), atol=1e-5)


def test_a_native_op_may_leave_a_mode_to_the_host():
    class Neg(Op):
        def infer(self, site, x):
            raise UnsupportedError("this mode")

        def evaluate(self, site, x):
            raise UnsupportedError("this mode")

    registry = HOST_ONLY.extended([Neg])
    graph, _ = validated("(float[N,4,16] x) => (y) { y = Neg(x) }", registry=registry)
    interpreter = Interpreter(registry)
    assert registry.of(graph.operators[0]).tier is Tier.NATIVE
    assert np.array_equal(interpreter.run(graph, [X])[0], -X) and interpreter.ran_on_host == {"Neg"}


def test_a_native_op_on_an_input_of_unknown_rank():
    graph, found = validated("(float[] x) => (y) { y = Softmax(x) }", registry=builtin_registry())
    assert found == [] and graph.desc(graph.results[0]).shape is None
    np.testing.assert_allclose(Interpreter(builtin_registry()).run(graph, [X])[0].sum(-1), 1, rtol=1e-5)


def test_the_runtime_is_loaded_only_when_it_is_needed():
    script = "import sys, passlens; passlens.compile('tour').run(); sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_list_attribute_takes_its_default():
    x = X.reshape(2, 4, 4, 4)
    [y] = run("(float[2,4,4,4] x) => (float[2,4,4,4] y) { y = MeanVarianceNormalization(x) }", x)
    expected = (x - x.mean((0, 2, 3), keepdims=True)) / x.std((0, 2, 3), keepdims=True)
    np.testing.assert_allclose(y, expected, atol=1e-4)
