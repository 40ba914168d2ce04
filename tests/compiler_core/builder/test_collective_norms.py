"""The MX formats against tables of their bit patterns, and the collectives that are fused with a norm."""

import math

import numpy as np
import pytest

import passlens
from passlens import Graph, ops
from tests.helpers.device_spread import DEVICES, assert_gives, inputs_for, random_arrays

# Bits of exponent and of mantissa, and the largest number.
FORMATS = {
    "mxfp8": (4, 3, 448),
    "float8_e5m2": (5, 2, 57344),
    "mxfp6": (2, 3, 7.5),
    "float6_e3m2": (3, 2, 28),
}
COLLECTIVES = {
    "allgather_rms_norm": (ops.allgather, lambda arrays: [np.vstack(arrays)] * 3),
    "reduce_scatter_rms_norm": (ops.reducescatter, lambda arrays: np.array_split(sum(arrays), 3)),
}


def in_mx(x, format):
    """The nearest number that the format has, or of two the one with an even bit pattern."""
    exponent_bits, mantissa_bits, largest = FORMATS[format]
    exponents, mantissas = np.divmod(np.arange(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits)
    bias = (1 << exponent_bits - 1) - 1
    table = ((exponents > 0) + mantissas / (1 << mantissa_bits)) * 2.0 ** (np.maximum(exponents, 1) - bias)
    table = np.concatenate([half[half <= largest] for half in (table[::2], table[1::2])])
    blocks = x.astype(np.float64).reshape(-1, 32)
    for block in (block for block in blocks if block.any()):
        scale = 2.0 ** max(math.floor(math.log2(abs(block).max())) - math.floor(math.log2(largest)), -127)
        block[:] = np.sign(block) * table[abs(abs(block)[:, None] / scale - table).argmin(1)] * scale
    return blocks.reshape(x.shape).astype(np.float32)


def quantized(x, format):
    with Graph() as g:
        elements, scales = ops.quantize_mx(g.input("x", "float32", x.shape), format)
        g.output(y=ops.dequantize_mx(elements, scales), scales=scales)
    return passlens.compile(g, precision="origin").run({"x": x}, arena=True)


@pytest.mark.parametrize("format", FORMATS)
def test_mx_rounds_as_the_specification_says(format):
    random = np.random.default_rng(0)
    x = random.standard_normal((40, 64)) * 2.0 ** random.integers(-8, 3, (40, 64))
    x = (x * 2.0 ** np.linspace(-135, 120, 40)[:, None]).astype("float32")
    x[0], x[1], x[2] = 0, np.arange(64) / 4, -8.125 * np.arange(64)  # ties, and numbers that are clamped
    np.testing.assert_array_equal(quantized(x, format)["y"], in_mx(x, format))


def test_a_block_that_is_not_finite_becomes_nan_alone():
    x = np.ones((3, 32), "float32")
    x[0, 3], x[1, 9] = np.inf, np.nan
    results = quantized(x, "mxfp8")
    assert results["scales"].view("uint8").tolist() == [[255], [255], [127 - 8]]
    assert np.isnan(results["y"][:2]).all()
    assert (results["y"][2] == 1).all()


def decomposed(rule, arrays, gammas, format=None, norm=lambda x, gamma: ops.rms_norm(x, gamma, 1e-3)):
    with Graph() as g:
        received = COLLECTIVES[rule][0](inputs_for(g, "x", arrays), axis=0)
        normed = [norm(received[d], ops.constant(gammas[d], device=d)) for d in DEVICES]
        g.output(
            *(ops.dequantize_mx(*ops.quantize_mx(x, format)) if format else x for x in normed), *received
        )
    return g


def expected_of(rule, arrays, gammas, format):
    received = COLLECTIVES[rule][1](arrays)
    normed = [x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-3) * gammas[d] for d, x in enumerate(received)]
    return [*(in_mx(x, format) if format else x for x in normed), *received]


@pytest.mark.parametrize("format", [None, "mxfp8", "mxfp6"])
@pytest.mark.parametrize("rule", COLLECTIVES)
def test_the_builder_and_the_rules_give_the_same_fused_op(rule, format):
    arrays, gammas = random_arrays([[7, 64]] * 3), random_arrays([[64]] * 3)
    with Graph() as g:
        lowered = [ops.constant(gammas[d] - 1, device=d) for d in DEVICES]
        *normed, received = getattr(ops, rule)(inputs_for(g, "x", arrays), lowered, 1e-3, 1, quantize=format)
        g.output(*(map(ops.dequantize_mx, *normed) if format else normed[0]), *received)
    expected = expected_of(rule, arrays, gammas, format)
    graph = decomposed(rule, arrays, gammas, format)
    built, found = assert_gives(g, arrays, expected), assert_gives(graph, arrays, expected)
    fired = [each.rule for each in found.trace["fuse_ops"].rewrites]
    assert fired == [rule, "collective_quantize_mx"][: 1 + bool(format)]
    apart = passlens.compile(graph, precision="origin", disable=[rule])
    assert built.simulate().latency_us == found.simulate().latency_us < apart.simulate().latency_us
    assert found.triage().verdict == "ok"


@pytest.mark.parametrize("rule", COLLECTIVES)
def test_fusing_changes_no_bit_of_half_floats(rule):
    arrays, gammas = random_arrays([[6, 64]] * 3, "float16"), random_arrays([[64]] * 3, "float16")
    compilation = passlens.compile(decomposed(rule, arrays, gammas, "mxfp8"))
    feeds = {f"x{d}": arrays[d] for d in DEVICES}
    assert len(compilation.trace["fuse_ops"].rewrites) >= 2
    np.testing.assert_equal(compilation.run(feeds, after="fuse_ops"), compilation.run(feeds, after="import"))


def on_a_side_stream(x, gamma):
    return ops.side_stream([x, gamma], lambda x, gamma: ops.rms_norm(x, gamma, 1e-3))


def used_twice(x, gamma):
    normed = ops.rms_norm(x, gamma, 1e-3)
    return ops.dequantize_mx(*ops.quantize_mx(normed)) - normed


def in_two_formats(x, gamma):
    return ops.dequantize_mx(*ops.quantize_mx(ops.rms_norm(x, gamma, 1e-3), "mxfp6" if x.device else "mxfp8"))


@pytest.mark.parametrize(
    ("norm", "message"),
    [
        (lambda x, gamma: ops.rms_norm(x, gamma, 1e-3) if x.device else -x, "follows it on device 0"),
        (lambda x, gamma: ops.rms_norm(x, gamma, 1.0 + x.device), "has the epsilon 2.0"),
        (lambda x, gamma: ops.rms_norm(x, x[0], 1e-3), "depends on AllGather"),
        (on_a_side_stream, "on another device or stream"),
        (used_twice, "is also used by Sub"),
        (in_two_formats, "has the element float6_e2m3"),
    ],
)
def test_a_rule_says_why_it_refuses(norm, message):
    graph = decomposed(
        "allgather_rms_norm", random_arrays([[2, 32]] * 3), random_arrays([[32]] * 3), norm=norm
    )
    [refusal] = passlens.compile(graph).trace["fuse_ops"].refusals
    assert message in refusal.message
