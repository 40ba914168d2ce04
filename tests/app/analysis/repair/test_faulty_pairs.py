"""A repair must not claim success while the model is still wrong, and must keep the second file's ends."""

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

import passlens
from tests.app.analysis.repair.lowered_models import assert_is_tidy, inputs, network, quantized, repaired
from tests.helpers.paths import ROOT
from tests.helpers.support import parse

ENDS = "g (float[64] x) => (float[64] y)"
BRANCHES = """g (float[8] x, bool c) => (float[8] y) { y = If(c) <
    then_branch = t () => (float[8] a) { a = Relu(x) }, else_branch = e () => (float[8] b) { b = %s(x) }> }"""
PAIRS = {
    "only large inputs show it": (
        ENDS + " <float low = {0}, float high = {6}> { y = Clip(x, low, high) }",
        ENDS + " { y = Relu(x) }",
    ),
    "only other sizes show it": (
        "g (float[n] x) => (float[n] y) { s = Shape(x) k = Cast<to=1>(s) y = Div(x, k) }",
        "g (float[n] x) => (float[n] y) <float[1] k = {1}> { y = Div(x, k) }",
    ),
    "one branch": (BRANCHES % "Tanh", BRANCHES % "Sigmoid"),
    "a lost input": (
        "g (float[2] x, float[2] w) => (float[2] y) { a = Mul(x, w) y = Tanh(a) }",
        "g (float[2] x) => (float[2] y) { y = Tanh(x) }",
    ),
    "a lost output": (
        "g (float[2] x) => (float[2] y, float[2] z) { a = Neg(x) y = Tanh(a) z = Exp(a) }",
        "g (float[2] x) => (float[2] y) { a = Neg(x) y = Tanh(a) }",
    ),
    "an input's default": (
        "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }",
        "g (float[2] x) => (float[2] y) <float[2] w = {1, 3}> { y = Mul(x, w) }",
    ),
    "large integers": (
        "g (int64[9] x) => (int64[9] y) <int64 k = {1000000}, int64 o = {1}> { a = Add(x, k) y = Add(a, o) }",
        "g (int64[9] x) => (int64[9] y) <int64 k = {1000000}> { y = Add(x, k) }",
    ),
}


def assert_is_repaired(source, second, path, **options):
    report, result = repaired([source, second], path, None, **options)
    assert report.culprit and result.path, result.summary
    assert_is_tidy(onnx.load(path))
    assert passlens.compile([source, path], **options).triage().verdict == "ok"


@pytest.mark.parametrize("name", PAIRS)
def test_the_repaired_model_passes_triage(name, tmp_path):
    assert_is_repaired(*map(parse, PAIRS[name]), tmp_path / "fixed.onnx", inputs=None)


@pytest.mark.parametrize("name", ["fp16_keeps_cast", "shape_start_end", "negative_pad_conv"])
def test_an_invalid_graph_is_repaired(name, tmp_path):
    stem = ROOT / "benchmarks/public_bugs/pairs" / name
    assert_is_repaired(f"{stem}.onnxtxt", f"{stem}.after.onnxtxt", tmp_path / "f.onnx", inputs=f"{stem}.npz")


def test_nothing_is_written_while_triage_finds_a_fault(tmp_path):
    models = [parse(f"g (float[{n},4] x) => (float[{n},4] y) {{ y = Tanh(x) }}") for n in ("n", 2)]
    result = repaired(models, tmp_path / "fixed.onnx", None, inputs=None)[1]
    assert not result.meets and "accepts fewer shapes" in result.summary and not list(tmp_path.iterdir())


def test_random_outputs_are_left_unchecked(tmp_path):
    text = "g (float[64] x) => (float[64] y, float[64] z) { y = RandomUniformLike(x) z = %s(x) }"
    result = repaired([parse(text % "Tanh"), parse(text % "Relu")], tmp_path / "f.onnx", None, inputs=None)[1]
    assert result.path and "random numbers have no one right value" in result.summary


def test_the_second_files_ends_and_metadata_stay(tmp_path):
    body = "{ s = Sub(a, b) t = %s(s) %s = Gather(t, %s) z = Relu(b) }"
    source = parse(
        "g (float[4] a, int64[3] i, float[4] b) => (float[3] y, float[4] z) " + body % ("Tanh", "y", "i")
    )
    second = parse(
        "g (int32[3] I, float16[4] b, float16[4] a) => (float16[4] z, float16[3] Y) "
        + body % ("Sigmoid", "Y", "I")
    )
    onnx.helper.set_model_props(second, {"licence": "MIT"})
    result = repaired([source, second], tmp_path / "fixed.onnx", None, inputs=None)[1]
    fixed = onnx.load(result.path)
    assert (fixed.graph.input, fixed.graph.output) == (second.graph.input, second.graph.output)
    assert (fixed.metadata_props, fixed.opset_import) == (second.metadata_props, second.opset_import)
    assert result.tool_list is None  # no block list undoes a wrong rewrite


def test_no_index_may_change(tmp_path):
    """In float16 the last two elements are equal. Index 998 is a mere 0.1% from 999."""
    text = "g (float[1000] x) => (int64[1] y) { [neg] n = Neg(x) [pick] y = ArgMin(n) }"
    x = np.zeros(1000, np.float32)
    x[-2:] = 1, 1.0001
    second = convert_float_to_float16(parse(text), keep_io_types=True)
    assert_is_repaired(parse(text), second, tmp_path / "fixed.onnx", inputs={"x": x})


def test_inputs_that_the_choice_has_seen_are_not_called_unseen(tmp_path):
    models = [network(), quantized("dynamic", tmp_path)]
    assert repaired(models, None, 0.08, calibration=[inputs()])[1].held_out == 0
    zeros = {"t0": 0 * inputs()["t0"]}  # on which nothing needs restoring
    result = repaired(models, None, 0.08, calibration=[zeros])[1]
    assert result.meets and result.held_out == 0 and result.missed > 0.08 and "took part" in result.summary


def test_the_list_has_only_the_notes_that_apply(tmp_path):
    text = ENDS + " { y = Exp(x) }"
    second = convert_float_to_float16(parse(text), keep_io_types=True)
    note = repaired([parse(text), second], None, 1e-5, inputs=None)[1].tool_list.note
    assert "no name" in note and "neighbours" not in note
