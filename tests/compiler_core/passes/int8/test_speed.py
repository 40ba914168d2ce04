"""`keep_slower_in_fp16`: int8 must not lose to float16."""

import pytest

import device_sim
import passlens
from tests.helpers.lowering import EVEN_IF_SLOWER, model_of, nodes, refusals

TOWERS = model_of(
    """g (float[256,1024] x, float[8,8] t) => (float[256,1024] y, float[8,8] z) {
      [large] y = MatMul(x, w)  s = MatMul(t, t)  [small] z = MatMul(s, v) }""",
    w=(1024, 1024),
    v=(8, 8),
)


def latency(model, precision, **options):
    return passlens.compile(model, precision=precision, error_budget=1e3, **options).simulate().latency_us


def integer_layers(compilation):
    return [node.name for node in nodes(compilation, "fuse_int8", "Int8MatMul")]


def test_a_layer_that_gains_less_than_its_conversion_stays_and_says_why():
    compilation = passlens.compile(TOWERS, precision="int8", error_budget=1e3, streams=1)
    rule, reason, message = refusals(compilation, "quantize")[-1]
    assert integer_layers(compilation) == ["large"] and (rule, reason) == ("quantize_layer", "no-gain")
    assert f"takes {compilation.simulate().latency_us:,.1f} µs with them in float16" in message
    forced = passlens.compile(TOWERS, precision="int8", error_budget=1e3, disable=EVEN_IF_SLOWER)
    assert integer_layers(forced) == ["large", "small"]


@pytest.mark.parametrize("device", device_sim.device_names())
def test_int8_is_no_slower_on_any_device(device):
    assert latency("residual_net", "int8", device=device) <= latency("residual_net", "fp16", device=device)


@pytest.mark.parametrize("options", [{"layout": "nd"}, {"placement": "cost"}, {"disable": "fuse_kernels"}])
def test_int8_is_no_slower_under_other_options(options):
    assert latency("side_stream", "int8", **options) <= latency("side_stream", "mixed", **options)


def test_a_model_that_gains_nowhere_is_told_how_to_quantise_anyway():
    warning = passlens.compile("two_layer_mlp", precision="int8").trace["quantize"].diagnostics[-1]
    assert warning.code == "no-effect" and f"--disable {EVEN_IF_SLOWER}" in warning.hint
