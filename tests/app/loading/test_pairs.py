import onnx
import pytest

from passlens.loading.pairs import swapped
from passlens.loading.sources import load_source
from tests.helpers.support import parse

PLAIN = "g (float[4] x) => (float[4] y) { a = Sin(x) y = Cos(a) }"
SHORTER = "g (float[4] x) => (float[4] y) { y = Cos(x) }"
HALVED = "g (float[4] x) => (float[4] y) { h = Cast<to=10>(x) a = Sin(h) y = Cast<to=1>(a) }"
QUANTISED = (
    "g (float[4] x) => (float[4] y) { q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }"
)


def opened(folder, source, result, text=PLAIN, producer=""):
    onnx.save(parse(PLAIN), folder / f"{source}.onnx")
    model = parse(text)
    model.producer_name = producer
    onnx.save(model, folder / f"{result}.onnx")
    return load_source(folder)


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("before", "after"),
        ("Original", "Optimised"),
        ("net.before", "net.after"),
        ("unoptimized", "optimized"),
        ("old", "new"),
        ("before1", "after1"),
        ("model_un_fused", "model_fused"),
        ("not_optimized", "fast_optimized"),
        ("expected", "actual"),
        ("model_fp32", "model_fp16"),
        ("resnet", "int8"),
        ("modelRef", "model"),
        ("model", "model-dynamo"),
        ("1_optimized", "2_original"),
        ("v9", "v10"),
    ],
)
def test_names_say_which_is_the_source(tmp_path, source, result):
    pair = opened(tmp_path, source, result)
    assert [each.name for each in pair.stages] == [source, result]
    assert pair.order.startswith(f"{source}.onnx is taken as the source")


@pytest.mark.parametrize(
    ("text", "producer", "reason"),
    [
        (HALVED, "", "half-precision"),
        (QUANTISED, "", "quantised"),
        (PLAIN, "OnnxSlim 0.1", "an optimiser"),
        (SHORTER, "", "more operators"),
    ],
)
def test_contents_say_so_where_names_do_not(tmp_path, text, producer, reason):
    pair = opened(tmp_path, "zebra", "aardvark", text, producer)
    assert pair.stages[0].name == "zebra" and reason in pair.order
    assert [each.name for each in swapped(pair).stages] == ["aardvark", "zebra"]


def test_the_order_on_a_command_line_stands(tmp_path):
    opened(tmp_path, "before", "after")
    assert load_source([tmp_path / "after.onnx", tmp_path / "before.onnx"]).stages[0].name == "after"
