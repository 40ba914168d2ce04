"""Models run in ONNX Runtime, in a worker process."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import passlens
from compiler_core.adapters.protocols import RunError
from compiler_core.support.errors import CancelToken
from tests.helpers.broken_tools import install_broken_optimizer

CANCEL = CancelToken()
X = np.array([-1, 2, 3], np.float32)


def model(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3]> {text}')


def executor_of(after):
    return passlens.compile([after, after]).compiler.executor


CHAIN = model(
    "g (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { a = Mul(x, w) b = Relu(a) y = Neg(b) }"
)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float16[2]", np.array([1.5, -2], np.float16)),
        ("bool", np.array(True)),
        ("float[0,2]", np.zeros((0, 2), np.float32)),
        ("int64[2,2]", np.arange(4).reshape(2, 2).T),
        ("string[1,2]", np.array([["é\0", ""]], object)),
        ("bfloat16[2]", np.array([1.5, 3e38], ml_dtypes.bfloat16)),
        ("float8e4m3fn[2]", np.array([1.5, -448], ml_dtypes.float8_e4m3fn)),
        ("seq(float[3])", [X, -X]),
        ("optional(float[3])", X),
        ("optional(float[3])", None),
    ],
)
def test_values_come_back_as_they_went(kind, value):
    executor = executor_of(model(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}"))
    result = executor.run("import", {"x": value, "unused": X}, CANCEL)["y"]
    np.testing.assert_equal(result, value)
    assert type(result) is type(value) and getattr(result, "dtype", None) == getattr(value, "dtype", None)


def test_packed_integers():
    text = """g (int4[3] x, float s) => (int4[3] y, float[3] f) {
        f = DequantizeLinear(x, s)
        y = QuantizeLinear<output_dtype=22>(f, s)
    }"""
    x = np.array([-8, 7, 1], ml_dtypes.int4)
    outputs = executor_of(model(text)).run("import", {"x": x, "s": np.float32(2)}, CANCEL)
    assert outputs["f"].tolist() == [-16, 14, 2] and outputs["y"].tolist() == [-8, 7, 1]


def test_maps():
    text = """g (float[1,2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[4,5]>(x)
    }"""
    assert executor_of(model(text)).run("import", {"x": X[None, :2]}, CANCEL) == {"y": [{4: -1, 5: 2}]}


@pytest.mark.parametrize("is_external", [False, True])
def test_inner_tensors_are_recorded(is_external, tmp_path):
    saved = onnx.ModelProto.FromString(CHAIN.SerializeToString())
    saved.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    onnx.save(saved, tmp_path / "m.onnx", save_as_external_data=is_external, size_threshold=0)
    files = set(tmp_path.iterdir())
    executor = passlens.compile([CHAIN, tmp_path / "m.onnx"]).compiler.executor
    tensors = executor.record("m", {"x": X}, ["a", "y", "x", "w", "nowhere"], CANCEL)
    del executor
    assert {name: value.tolist() for name, value in tensors.items()} == {"a": [-1, 4, 9], "y": [0, -4, -9]}
    assert set(tmp_path.iterdir()) == files


def test_a_cut_is_run_in_place_of_the_file():
    executor = passlens.compile([CHAIN, CHAIN], outputs="b").compiler.executor
    assert executor.run("step_1", {"x": X}, CANCEL)["b"].tolist() == [0, 4, 9]


@pytest.mark.parametrize(
    ("text", "said", "lacks_kernel"),
    [
        (
            "g (float[n] x) => (float[2] y) <int64[1] s = {2}> { [r] y = Reshape(x, s) }",
            "Reshape node 'r': ",
            False,
        ),
        ("g (float[3] x) => (bfloat16[3] y) { c = Cast<to=16>(x) [e] y = Erf(c) }", "name 'e'", True),
    ],
)
def test_errors_are_tidy(text, said, lacks_kernel):
    with pytest.raises(RunError, match=f"^onnxruntime .*{said}") as raised:
        executor_of(model(text)).run("import", {"x": X}, CANCEL)
    assert raised.value.lacks_kernel == lacks_kernel
    assert not any(noise in str(raised.value) for noise in ("::", ".cc", ".h:", ".onnx ", "ONNXRuntimeError"))


@pytest.mark.parametrize(
    ("ir_version", "opset", "said"), [(99, 21, "IR version: 99"), (10, 99, "model has 99")]
)
def test_a_model_newer_than_the_runtime_is_not_at_fault(ir_version, opset, said, tmp_path):
    newer = model("g (float[3] x) => (float[3] y) { y = Neg(x) }", opset)
    newer.ir_version = ir_version
    onnx.save(newer, tmp_path / "m.onnx")
    with pytest.raises(RunError, match=said) as raised:
        executor_of(CHAIN).sessions.run(tmp_path / "m.onnx", {"x": X}, CANCEL, "all")
    assert raised.value.lacks_kernel


def test_a_dead_worker_is_replaced():
    executor = executor_of(CHAIN)
    executor.run("import", {"x": X}, CANCEL)
    executor.sessions._worker.kill()
    assert executor.run("import", {"x": -X}, CANCEL)["y"].tolist() == [-1, 0, 0]


def test_no_model_comes_of_a_pass_that_crashes(tmp_path, monkeypatch):
    install_broken_optimizer(tmp_path, monkeypatch, "raise KeyError('w')")
    capture = passlens.compile(CHAIN, with_="onnxoptimizer").compiler.capture
    assert [step.fired for step in capture.steps(CANCEL)] == [(), ("eliminate_identity",)]
    with pytest.raises(RunError, match="onnxoptimizer raised KeyError"):
        capture.executor.run("fuse_bn_into_conv", {"x": X}, CANCEL)
    cured = capture.variant(["eliminate_identity"]).executor
    assert cured.run("fuse_bn_into_conv", {"x": X}, CANCEL)["y"].tolist() == [0, -4, -9]
