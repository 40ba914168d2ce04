"""Each reason, on a layer that is built to have it; and the shares, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import passlens
from tests.app.analysis.repair.lowered_models import LAYERS, WIDTH, Reader, error, inputs, network, quantized
from tests.helpers.support import parse


def layer(weight):
    model = parse(f"g (float[n,{WIDTH}] t0) => (float[n,{WIDTH}] y) {{ [m] y = MatMul(t0, w) }}")
    model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), "w"))
    return model


@pytest.mark.parametrize(
    "reason",
    [
        "overflow",
        "underflow",
        "rounding",
        "clipping",
        "outlier channel",
        "coarse weights",
        "coarse activations",
    ],
)
def test_the_reason(reason, tmp_path):
    weight, x = np.random.default_rng(1).uniform(-1, 1, (WIDTH, WIDTH)), inputs()["t0"]
    x *= {"overflow": 1e4, "underflow": 1e-8, "clipping": 4}.get(reason, 1)
    if reason == "outlier channel":
        x[:, 0], weight[0] = 50 * x[:, 0], 0
    elif reason == "coarse weights":
        x[:, 0], weight[0, 0] = 0, 50
    onnx.save(layer(weight), source := tmp_path / "source.onnx")
    low = tmp_path / "low.onnx"
    if reason in ("overflow", "underflow", "rounding"):
        onnx.save(convert_float_to_float16(layer(weight), keep_io_types=True), low)
    elif reason == "clipping":
        quantization.quantize_static(source, low, Reader())
    else:
        quantization.quantize_dynamic(source, low)
    report = passlens.compile([source, low], inputs={"t0": x}).triage(tolerance=1e-5)
    assert report.ranking[0].reason == reason


def test_a_share_is_what_restoring_its_region_takes_off_the_squared_error(tmp_path):
    low = quantized("dynamic", tmp_path)
    ranking = passlens.compile([network(), low], inputs=inputs()).triage().ranking
    assert len(ranking) == LAYERS
    for each in ranking:
        without = error(quantized("dynamic", tmp_path, nodes_to_exclude=list(each.nodes)), network())
        assert each.share == pytest.approx(1 - (without / error(low, network())) ** 2, abs=0.06)
