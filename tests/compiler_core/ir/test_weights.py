import numpy as np
import pytest

import passlens
from compiler_core.ir import DType, Format, TensorDesc, Weight
from tests.helpers.support import parse

LARGE = TensorDesc(DType.FLOAT32, (64, 64, 1, 1))


def test_a_large_weight_is_computed_once_and_only_when_asked():
    calls = []
    weight = Weight(LARGE, lambda: calls.append(1) or np.full(LARGE.shape, 1e5, np.float32))
    lowered = weight.lowered(LARGE.lower(DType.FLOAT16, Format.FRACTAL_Z))
    assert calls == []
    assert lowered.load().shape == (4, 4, 16, 16) and np.isinf(lowered.load()).all()
    assert calls == [1]


def test_values_cannot_be_changed_through_a_handle():
    with pytest.raises(ValueError, match="read-only"):
        Weight.of(np.zeros(3)).load()[0] = 1


def test_a_long_chain_of_handles_does_not_exhaust_the_stack():
    weight = Weight.of(np.zeros(LARGE.shape, np.float32))
    for _ in range(3000):
        weight = Weight.derive(LARGE, lambda x: x + 1, [weight])
    assert weight.range == (3000, 3000)


def test_compiling_reads_no_large_weight(monkeypatch):
    ones = ", ".join(["1"] * 40)
    model = parse(f"""
        g (float[1,40,8,8] x) => (float[1,40,8,8] y)
        <float[40,40,1,1] w = {{{", ".join([ones] * 40)}}}, float[40] one = {{{ones}}}>
        {{ c = Conv (x, w)  y = BatchNormalization (c, one, one, one, one) }}""")
    loaded = []
    load = Weight.load
    monkeypatch.setattr(Weight, "load", lambda self, keep=True: loaded.append(self) or load(self, keep))
    compilation = passlens.compile(model, precision="fp16")
    assert [each.rule for each in compilation.trace["fuse_ops"].rewrites] == ["conv_batchnorm"]
    assert [each for each in loaded if each.desc.origin.elements > 1024] == []
