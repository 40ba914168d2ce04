"""Values that fit float16's range, but that `mixed` must not round all the same."""

import numpy as np
import pytest

import passlens
from tests.helpers.support import distance, parse, run_onnxruntime

ANGLES = """g (int64[1,1,3] positions) => (float[1,3,4] y) <float[1,2,1] rates = {1, 0.37}> {
    real = Cast <to = 1> (positions)  product = MatMul (rates, real)
    turned = Transpose <perm = [0, 2, 1]> (product)  angles = Concat <axis = -1> (turned, turned)
    y = WAVE (angles) }"""
LOGGED = """g (float[2,2] x) => (float[4] y) <float[2,2] w = {1, 0, 0, 1}, int64[1] flat = {4}> {
    logits = MatMul (x, w)  p = SQUASH (logits)  q = Reshape (p, flat)  y = Log (q) }"""
POSITIONS = {"positions": np.array([[[4001, 4003, 7777]]])}
LOGITS = {"x": np.array([[-20, 2], [1, -19]], np.float32)}


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        *((ANGLES.replace("WAVE", op), POSITIONS) for op in ("Sin", "Cos")),
        (LOGGED.replace("SQUASH", "Softmax"), LOGITS),
        (LOGGED.replace("SQUASH", "Sigmoid"), {"x": LOGITS["x"] * 0.6}),
    ],
    ids=["sin", "cos", "softmax", "sigmoid"],
)
def test_mixed_keeps_them(text, inputs):
    model = parse(text)
    expected = run_onnxruntime(model, inputs)["y"]
    assert distance(passlens.compile(model).run(inputs)["y"], expected) < 2e-3
