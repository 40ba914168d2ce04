"""Quantised weights: GGUF against the gguf package, and GPTQ against weights that are packed here."""

import gguf
import numpy as np
import pytest

from passlens import BuildError, ops
from tests.helpers.building import assert_gives, built, floats

X, WEIGHT = floats(2, 3, 128), floats(16, 128)


def assert_stands_for(weight, encoding, *parts, config=None, **options):
    return assert_gives(
        lambda x: [ops.qmatmul(encoding, config, x, *parts), ops.dequantize(encoding, *parts, config=config)],
        lambda x: [x @ weight.T, weight],
        X,
        **{"tolerance": 1e-4, "exported": "fuse_ops", **options},
    )


@pytest.mark.parametrize("encoding", ["Q4_0", "Q8_0"])
def test_gguf_blocks(encoding):
    kind = gguf.GGMLQuantizationType[encoding]
    blocks = gguf.quantize(WEIGHT, kind)
    weight = gguf.dequantize(blocks, kind)
    assert_stands_for(weight, ops.QuantizationEncoding[encoding], blocks)
    assert_stands_for(weight, kind, blocks, precision="mixed", tolerance=3e-2, exported=None)

    def repacked(blocks):
        integers, scales = ops.repack_gguf_quantized_weights(blocks, encoding)
        return integers.cast("float32") * ops.repeat_interleave(scales, 32, -1)

    assert_gives(repacked, lambda _: weight, blocks, tolerance=0, exported=None)


def test_a_large_weight_is_repacked_once_and_stays_small():
    """It unpacks into more elements than `fold_constants` lets a constant grow by."""
    blocks = np.tile(gguf.quantize(WEIGHT, gguf.GGMLQuantizationType.Q4_0), (1280, 1))
    weight = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_0)
    compilation = assert_gives(
        lambda x: ops.qmatmul("q4_0", None, x, blocks),
        lambda x: x @ weight.T,
        X,
        tolerance=1e-4,
        exported="fuse_ops",
    )
    model = compilation.export()
    assert [node.op_type for node in model.graph.node] == ["DequantizeLinear", "MatMul"]
    assert model.ByteSize() < weight.nbytes / 5


def packed(nibbles, axis):
    """Eight to an int32, the first in the lowest bits."""
    rows = np.moveaxis(nibbles, axis, 0).astype(np.uint32)
    return np.moveaxis(sum(rows[i::8] << (4 * i) for i in range(8)).view(np.int32), 0, axis)


@pytest.mark.parametrize(
    "config",
    [
        ops.QuantizationConfig(group_size=32),
        ops.QuantizationConfig(group_size=-1, sym=False),
        ops.QuantizationConfig(group_size=48, sym=False, desc_act=True),
        ops.QuantizationConfig("gptq_v2", group_size=64, sym=False),
    ],
    ids=["symmetric", "one group", "reordered", "v2"],
)
def test_gptq(config):
    random = np.random.default_rng(0)
    groups = np.arange(128, dtype=np.int32) // (128 if config.group_size < 0 else config.group_size)
    groups = random.permutation(groups) if config.desc_act else groups
    integers = random.integers(0, 16, (128, 16))
    scales = random.uniform(0.01, 0.2, (groups.max() + 1, 16)).astype(np.float16)
    zeros = np.full(scales.shape, 8) if config.sym else random.integers(1, 16, scales.shape)
    parts = [packed(integers, 0), scales]
    parts += [] if config.sym else [packed(zeros - (config.quant_method == "gptq"), 1)]
    parts += [groups] if config.desc_act else []
    weight = np.float32(integers - zeros[groups]) * scales[groups]
    assert_stands_for(weight.T, "gptq", *parts, config=config)


def test_int8():
    integers, scales = (WEIGHT * 30).astype(np.int8), abs(floats(16)) / 30
    zeros = np.arange(16, dtype=np.int8)
    assert_stands_for(integers * np.float32(0.02), "int8", integers, 0.02)
    assert_stands_for(integers * scales[:, None], "int8", integers, scales[:, None])
    assert_stands_for(
        (np.float32(integers) - zeros[:, None]) * scales[:, None], "int8", integers, scales, zeros
    )


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        (["q4_k", None, np.zeros((4, 72), np.uint8)], "one of int8, gptq, q4_0, q8_0"),
        (["q4_0", None, np.zeros((4, 70), np.uint8)], "18"),
        (["q4_0", None, np.zeros((4, 36), np.uint8)], "takes 64 inputs"),
        (["q8_0", None, np.zeros((4, 136), np.float32)], "uint8"),
        (["int8", None, np.zeros((4, 128), np.int8)], "2 to 3 tensors"),
        (["int8", None, np.zeros((4, 128), np.int8), floats(5)], "scale"),
        (["gptq", None, np.zeros((16, 8), np.int32), floats(1, 8)], "needs a QuantizationConfig"),
        (["gptq", ops.QuantizationConfig(), np.zeros((16, 8), np.int32), floats(2, 8)], "1 groups of 128"),
    ],
)
def test_a_weight_that_does_not_fit_is_refused(operands, message):
    with pytest.raises(BuildError, match=message):
        built(lambda x: ops.qmatmul(*operands[:2], x, *operands[2:]), X)
