"""Outputs that are declared as ONNX's own inference has them, which is not how they run."""

import numpy as np
import onnx
import pytest

import passlens
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_onnxruntime

HEADER = '<ir_version: 9, opset_import: ["" : 18, "f" : 1]>'
POOL = "MaxPool <kernel_shape = [2,2], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1>"
INPUTS = {"x": np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)}
BODIES = {
    "the pool's own": f"{{ y = {POOL} (x) }}",
    "further on": f"{{ p = {POOL} (x)  r = Relu(p)  y = Flatten(r) }}",
    "through its shape": f"{{ p = {POOL} (x)  s = Shape(p)  y = ConstantOfShape(s) }}",
    "out of a function": f"""{{ y = f.Pool(x) }}
        <domain: "f", opset_import: ["" : 18]> Pool (a) => (b) {{ b = {POOL} (a) }}""",
}


def declaring(output, body=BODIES["the pool's own"]):
    return parse(f"{HEADER} g (float[1,1,5,5] x) => ({output}) {body}")


def findings(compilation):
    return {(each.code, each.severity) for each in compilation.diagnostics}


@pytest.mark.parametrize("name", BODIES)
def test_a_shape_from_onnxs_inference_is_accepted(name):
    model = onnx.shape_inference.infer_shapes(declaring("y", BODIES[name]), data_prop=True)
    onnx.checker.check_model(model, full_check=True)
    expected, compilation = run_onnxruntime(model, INPUTS), passlens.compile(model)
    assert expected["y"].size == 9
    assert findings(compilation) == {("edge-mismatch", "warning")}
    assert_sound_trace(compilation)
    assert_same_outputs(compilation.run(INPUTS), expected)
    assert compilation.triage(INPUTS).verdict == "ok"
    for step in ("import", "fuse_ops"):
        onnx.checker.check_model(exported := compilation.export(after=step), full_check=True)
        assert_same_outputs(run_onnxruntime(exported, INPUTS), expected)


def test_the_true_shape_needs_no_word():
    assert findings(passlens.compile(declaring("float[1,1,3,3] y"))) == set()


@pytest.mark.parametrize("output", ["float[1,1,5,5] y", "float[1,2,4,4] y", "int32[1,1,4,4] y"])
def test_what_neither_gives_is_still_an_error(output):
    assert findings(passlens.compile(declaring(output))) == {("edge-mismatch", "error")}
