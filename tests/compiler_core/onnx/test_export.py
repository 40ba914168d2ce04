"""Exports pass ONNX's full checker, and ONNX Runtime computes from them what it does from the source."""

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.onnx import export
from compiler_core.support.errors import PasslensError
from tests.helpers.support import assert_same_outputs, changed_steps, parse, run_onnxruntime, run_reference

IMAGE = "float[N,2,4,4] x"
MODELS = {
    "fused ops": (17, """<float[2,2,1,1] w = {1, 2, -3, 4}> {
        [conv] c = Conv(x, w)  r = Relu(c)  s = Sigmoid(r)  y = Mul(r, s) }"""),
    "attributes that became inputs": (9, """{
        c = Clip <min = -0.5, max = 0.5> (x)  y = Softmax <axis = 1> (c) }"""),
    "an old fallback op whose default has changed": (11, """<float[1,4] r = {0, 0, 3, 3}, int64[1] b = {0}> {
        a = Relu(x)  y = RoiAlign <output_height = 2, output_width = 2> (a, r, b) }"""),
    "an old fallback op whose modes were renamed": (16, """{
        t = Transpose <perm = [0, 2, 3, 1]> (x)  y = GridSample <mode = "bicubic"> (x, t) }"""),
    "a window that would start in the padding": (22, """{
        y = MaxPool <kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1> (x) }"""),
    "an op that ONNX has withdrawn": (8, """{
        s = ImageScaler <scale = 0.5, bias = [1.0, -2.0]> (x)  y = Relu(s) }"""),
    "a result that is an input": (18, "{ y = Identity(x) }"),
    "a result that is a weight": (18, "<float[1,1,1,1] w = {3}> { y = Neg(w) }"),
    "a nested graph": (13, """<int64 n = {3}, float k = {0.5}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[?,?,?,?] s) => (bool d, float[?,?,?,?] t) {
            d = Identity(c)  h = Mul(s, k)  t = Add(h, x) }> }"""),
}  # fmt: skip
INPUTS = {"x": np.random.default_rng(0).standard_normal((3, 2, 4, 4)).astype(np.float32)}


def compiled(opset, body):
    model = parse(f"g ({IMAGE}) => (float[?,?,?,?] y) {body}", opset)
    return model, passlens.compile(model, precision="origin", inputs=INPUTS)


@pytest.mark.parametrize("name", MODELS)
def test_every_step_before_lowering(name):
    model, compilation = compiled(*MODELS[name])
    expected = run_onnxruntime(model, INPUTS)
    for step in changed_steps(compilation):
        if compilation.trace.index(step.name) < compilation.trace.index("assign_precision"):
            exported = compilation.export(after=step.name)
            onnx.checker.check_model(exported, full_check=True)
            assert_same_outputs(run_onnxruntime(exported, INPUTS), expected, where=step.name)


def test_names_and_symbolic_sizes_are_kept():
    exported = compiled(*MODELS["fused ops"])[1].export()
    assert exported.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "N"
    assert exported.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "N"
    assert exported.graph.node[0].name == "conv"
    assert [each.name for each in exported.functions] == ["FusedConv"]


def test_an_export_is_read_back():
    model, compilation = compiled(*MODELS["fused ops"])
    again = passlens.compile(compilation.export(), precision="origin")
    assert_same_outputs(again.run(INPUTS), run_onnxruntime(model, INPUTS))


def test_an_op_that_the_runtime_lacks_is_one_function_for_all_its_uses():
    exported = compiled(25, "{ a = Swish(x)  y = Swish(a) }")[1].export(after="import")
    assert (len(exported.graph.node), len(exported.functions)) == (2, 1)
    assert run_onnxruntime(exported, INPUTS)["y"].shape == INPUTS["x"].shape


@pytest.mark.parametrize("op", ["Log1p", "Expm1"])
def test_an_op_newer_than_the_runtime_keeps_its_precision(op):
    x = np.float32([1e-10, -1e-6, 0, 0.3, -0.9, -1, 1, 50, np.inf])
    model = parse(f"g (float[9] x) => (float[9] y) {{ y = {op}(x) }}", 29)
    y = run_onnxruntime(passlens.compile(model).export(), {"x": x})["y"]
    np.testing.assert_allclose(y, run_reference(model, {"x": x})["y"], rtol=1e-5)


def test_a_mode_that_only_the_newest_opset_has_is_not_passed_off_as_older():
    text = 'g (float[2] x, int64[2] i) => (float[2] y) { y = ScatterElements <reduction = "mean"> (x, i, x) }'
    assert passlens.compile(parse(text, 29)).export().opset_import[0].version == 29


def test_a_function_of_an_older_opset_keeps_its_meaning():
    text = f"""<ir_version: 10, opset_import: ["" : 13, "f" : 1]>
        g ({IMAGE}) => (float[?,?,?,?] y) {{ r = Relu(x)  y = f.Old(r) }}
        <domain: "f", opset_import: ["" : 11]> Old (x) => (y) {{ y = Softmax <axis = 1> (x) }}"""
    y = run_onnxruntime(passlens.compile(parse(text)).export(after="import"), INPUTS)["y"]
    np.testing.assert_allclose(y.sum(axis=(1, 2, 3)), 1, rtol=1e-5)


def test_an_overridable_weight_stays_one():
    model = parse("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    exported, ones = passlens.compile(model).export(), np.ones(2, np.float32)
    assert run_onnxruntime(exported, {"x": ones})["y"].tolist() == [2, 3]
    assert run_onnxruntime(exported, {"x": ones, "w": ones})["y"].tolist() == [2, 2]


def test_a_lowered_step_is_refused():
    with pytest.raises(PasslensError, match=r"lowered.*fuse_ops"):
        compiled(*MODELS["fused ops"])[1].export(after="assign_layout")


def test_too_many_weights_go_in_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "INLINE_BYTES", 1000)
    model = parse("g (float[1,50] x) => (float[1,50] y) { a = MatMul(x, v)  b = Relu(a)  y = MatMul(b, w) }")
    random = np.random.default_rng(0)
    for name in "vw":
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(random.random((50, 50), np.float32), name)
        )
    passlens.compile(model).export(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 1000 < 20_000 <= (tmp_path / "m.onnx.data").stat().st_size
    inputs = {"x": random.random((1, 50), np.float32)}
    expected = run_onnxruntime(model, inputs)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert_same_outputs(run_onnxruntime(tmp_path / "m.onnx", inputs), expected)
    assert_same_outputs(passlens.compile(tmp_path / "m.onnx", precision="origin").run(inputs), expected)


def test_the_suffix_chooses_text(tmp_path):
    model, compilation = compiled(*MODELS["fused ops"])
    compilation.export(tmp_path / "m.onnxtxt")
    again = passlens.compile(tmp_path / "m.onnxtxt", precision="origin")
    assert_same_outputs(again.run(INPUTS), run_onnxruntime(model, INPUTS))


def test_a_weight_that_text_would_lose_is_refused(tmp_path):
    model = parse("g (float s) => (float[2] y) { y = DequantizeLinear(w, s) }", 21)
    model.graph.initializer.append(onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [2], [1, -2]))
    with pytest.raises(PasslensError, match="text cannot hold the int4 weight w"):
        passlens.compile(model).export(tmp_path / "m.onnxtxt")
    assert list(tmp_path.iterdir()) == []


def test_a_tools_own_attribute_is_kept():
    exported = compiled(18, '{ y = Relu <__engine = "dla"> (x) }')[1].export()
    onnx.checker.check_model(exported, full_check=True)
    assert [(each.name, each.s) for each in exported.graph.node[0].attribute] == [("__engine", b"dla")]


def test_a_fused_clip_lets_no_infinity_through():
    model, compilation = compiled(
        18, "<float[1,2,1,1] w = {1, 1}, float k = {0}> { c = Conv(x, w)  y = Clip(c, k) }"
    )
    inputs = {"x": np.full((1, 2, 4, 4), 3e38, np.float32)}
    expected = run_onnxruntime(model, inputs)
    assert np.isfinite(expected["y"]).all()
    assert_same_outputs(compilation.run(inputs), expected)
    assert_same_outputs(run_onnxruntime(compilation.export(), inputs), expected)
