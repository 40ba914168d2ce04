"""The integer layers, bit for bit against ONNX Runtime's integer kernels and against int64 arithmetic."""

import numpy as np
import pytest
from onnxruntime import quantization

import passlens
from compiler_core.ir import DType, Format
from tests.helpers.lowering import assert_sound_lowering, model_of, nodes
from tests.helpers.support import distance, run_onnxruntime

DICE = np.random.default_rng(0)


def integers(dtype, *shape):
    return DICE.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("dtype", "filters", "window"),
    [
        (np.int8, (24, 40, 3, 3), "pads = [1, 0, 2, 1], strides = [2, 1]"),
        (np.uint8, (24, 10, 3, 2), "pads = [2, 2, 2, 2], dilations = [2, 1], group = 4"),
        (np.uint8, (40, 1, 3, 3), "pads = [1, 1, 1, 1], group = 40"),
    ],
)
def test_a_convolution_is_conv_integer_scaled_and_rounded(dtype, filters, window):
    """The scales are powers of two, so that the oracle's floats are exact. Padding holds the zero point."""
    x, zero, w = integers(dtype, 2, 40, 7, 9), dtype(37), integers(np.int8, *filters)
    scales, bias = 2.0 ** DICE.integers(-9, -6, len(w)), DICE.integers(-99, 99, len(w)) / 4
    name, as_unsigned = np.dtype(dtype).name, lambda q: (q.astype(int) + 128 * (q.dtype == "i1")).astype("u1")
    plain = f"g (uint8[2,40,7,9] x) => (int32[a,b,c,d] y) {{ y = ConvInteger <{window}> (x, w, xz, wz) }}"
    oracle = model_of(plain, w=as_unsigned(w), xz=as_unsigned(zero), wz=np.uint8(128))
    sums = run_onnxruntime(oracle, {"x": as_unsigned(x)})["y"]
    real = np.maximum(sums * (scales / 16)[:, None, None] + bias[:, None, None], 0)
    expected = np.clip(np.rint(real * 2) + 37, None, np.iinfo(dtype).max).astype(dtype)
    text = f"""g ({name}[2,40,7,9] x) => ({name}[a,b,c,d] y) <float xs = {{0.0625}}, float ys = {{0.5}}> {{
      dx = DequantizeLinear(x, xs, zero)  dw = DequantizeLinear <axis = 0> (w, scales)
      c = Conv <{window}> (dx, dw, bias)  r = Relu(c)  y = QuantizeLinear(r, ys, zero) }}"""
    model = model_of(text, w=w, zero=zero, scales=scales.astype("f4"), bias=bias.astype("f4"))
    compilation = passlens.compile(model)
    assert len(np.unique(expected)) > 50
    np.testing.assert_array_equal(compilation.run({"x": x}, arena=True)["y"], expected, strict=True)
    [layer] = nodes(compilation, "assign_layout", "Int8Conv")
    image, weight, *_ = compilation.trace["assign_layout"].graph.input_descs(layer)
    assert (image.format, image.sizes) == (Format.NC1HWC0, (2, 2, 7, 9, 32))
    assert (weight.format, weight.dtype, weight.sizes[-1]) == (Format.FRACTAL_Z, DType.INT8, 32)


def product_of(w):
    text = f"""g (uint8[3,{len(w)}] x) => (float[3,8] y) <float one = {{1}}> {{
      dx = DequantizeLinear(x, one)  dw = DequantizeLinear(w, one)  y = MatMul(dx, dw) }}"""
    return passlens.compile(model_of(text, w=w), precision="mixed")


def test_sums_are_exact_where_float32_would_round():
    """The second half undoes the first but for one term, after the sum has passed 2²⁷."""
    x, w = DICE.integers(200, 256, (3, 8192), np.uint8), DICE.integers(100, 128, (8192, 8), np.int8)
    x, w = np.hstack([x, x]), np.vstack([w, -w])
    w[0] -= 1
    expected = x.astype(np.int64) @ w.astype(np.int64)
    assert (np.cumsum(x[0, :, None] * w.astype("f4"), axis=0)[-1] != expected[0]).any()
    np.testing.assert_array_equal(product_of(w).run({"x": x}, arena=True)["y"], expected)


def test_a_sum_that_might_overflow_int32_stays_in_floats():
    step = product_of(integers(np.int8, 33100, 8)).trace["fuse_int8"]
    assert [each.message for each in step.refusals] == ["a sum of 33,100 products may overflow int32"]


NET = """g (float[2,8,12,12] x) => (float[2,10] y) {
  [stem] a = Conv <pads = [1, 1, 1, 1]> (x, w, b)  r = Relu(a)
  p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
  [branch] c = Conv <pads = [1, 1, 1, 1], group = 2> (p, v)  s = Add(c, p)  t = Relu(s)
  m = GlobalAveragePool(t)  f = Flatten(m)
  [dense] d = Gemm <transB = 1> (f, u, b)  [head] y = MatMul(d, h) }"""


class Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [("QDQ", "QInt8", True), ("QDQ", "QUInt8", False), ("QOperator", "QUInt8", True)],
)
def test_what_onnxruntime_quantised_runs_on_the_integer_kernels(form, activations, per_channel, tmp_path):
    model = model_of(NET, w=(16, 8, 3, 3), b=(16,), v=(16, 8, 3, 3), u=(16, 16), h=(16, 10))
    inputs, path = {"x": DICE.standard_normal((2, 8, 12, 12), np.float32)}, tmp_path / "quantized.onnx"
    how = {
        "quant_format": quantization.QuantFormat[form],
        "activation_type": quantization.QuantType[activations],
    }
    # With weights of 7 bits, its kernels cannot saturate on any processor.
    quantization.quantize_static(
        model, path, Reader(inputs), per_channel=per_channel, reduce_range=True, **how
    )
    compilation = passlens.compile(path, inputs=inputs)
    layers = [node.op for node in nodes(compilation, "place") if "Conv" in node.op or "MatMul" in node.op]
    assert layers == ["Int8Conv", "Int8Conv", "Int8MatMul", "Int8MatMul"]
    assert all(node.placement.unit != "host" for node in nodes(compilation, "place"))
    expected = run_onnxruntime(path, inputs)["y"]
    assert distance(compilation.run(after="fuse_int8")["y"], expected) < 0.005
    assert distance(compilation.run()["y"], expected) < 0.02
    assert_sound_lowering(compilation, inputs, orders=1)
    assert compilation.triage().verdict == "ok"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[q] y = QuantizeLinear <precision = 10> (p, s)", "q has precision=10"),
        ("[q] y = QuantizeLinear (p, half)", "q divides in half precision"),
        ("[q] y = QLinearMatMul (x, s, z, batch, each, zeros, s, z)", "each matrix of q has its own scales"),
    ],
)
def test_a_conversion_that_the_kernel_would_not_reproduce_stays_outside(nodes, message):
    text = f"""<ir_version: 11, opset_import: ["" : 23]>
      g (uint8[2,4,4] x) => (uint8[2,4,4] y) <float s = {{0.5}}, uint8 z = {{0}}> {{
      dx = DequantizeLinear(x, s)  dw = DequantizeLinear(w, s)  p = MatMul(dx, dw)  {nodes} }}"""
    weights = {"w": integers(np.int8, 4, 4), "batch": integers(np.int8, 2, 4, 4), "half": np.float16(3)}
    model = model_of(text, **weights, each=np.ones((2, 1, 4), "f4"), zeros=np.zeros((2, 1, 4), "i1"))
    [refusal] = passlens.compile(model).trace["fuse_int8"].refusals
    assert refusal.message.startswith(message)
