import re
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from compiler_core.rewrite import Reason
from device_sim import DeviceTarget
from tests.helpers.lowering import lowered, model_of, refusals

STEP = "fuse_kernels"
PLAIN = {"precision": "origin", "layout": "nd", "disable": ["recognize", "fuse_ops"]}
CHAIN = model_of(
    "g (float[64,64] x) => (float[64,64] y) { [a] a = Abs(x) [s] s = Sigmoid(a) [m] y = Mul(a, s) }"
)
EPILOGUE = model_of(
    """g (float[64,64] x) => (float[64,64] y) {
        [n] n = Neg(x) [p] p = MatMul(n, u) [a] a = Abs(p) [m] y = Add(a, p)
    }""",
    u=(64, 64),
)


def kernels(compilation):
    return [node.origins for node in compilation.trace[STEP].graph.operators]


def test_a_batchnorm_before_a_convolution_shares_a_kernel_with_its_relu():
    model = model_of(
        """g (float[1,16,8,8] x) => (float[1,16,8,8] y) {
            [n] n = BatchNormalization(x, s, s, s, v) [r] r = Relu(n) [c] y = Conv(r, w)
        }""",
        s=(16,),
        v=np.ones(16, np.float32),
        w=(16, 16, 1, 1),
    )
    assert kernels(lowered(model, precision="origin", layout="nd")) == [("n", "r"), ("c",)]


def test_a_chain_with_a_diamond_is_one_kernel():
    compilation = lowered(CHAIN, **PLAIN)
    assert kernels(compilation) == [("a", "s", "m")]
    assert [each.rule for each in compilation.trace[STEP].rewrites] == ["fuse_elementwise"]


def test_a_cube_op_takes_its_epilogue_but_no_prologue():
    compilation = lowered(EPILOGUE, disable=PLAIN["disable"])
    [kernel] = [node for node in compilation.trace[STEP].graph.operators if node.placement.unit == "cube"]
    assert (kernel.name, kernel.op) == ("p", "FusedKernel")
    assert {"p", "a", "m"} == set(kernel.origins)
    assert (
        compilation.simulate().latency_us
        < lowered(EPILOGUE, disable=[*PLAIN["disable"], STEP]).simulate().latency_us
    )


def test_a_chip_that_converts_on_the_way_needs_no_transdata_kernel():
    model = model_of("g (float[256,256] x) => (float[256,256] y) { y = MatMul(x, u) }", u=(256, 256))
    graph = lowered(model, device="ascend910b").trace[STEP].graph
    assert "TransData" not in [node.op for node in graph.operators]
    assert len(graph.operators) < len(lowered(model).trace[STEP].graph.operators)


def test_an_absorbed_conversion_still_says_why_it_exists():
    model = model_of(
        "g (float[1,3,32,32] x) => (float[1,16,32,32] y) { [conv] y = Conv(x, u) }", u=(16, 3, 1, 1)
    )
    first = lowered(model).trace[STEP].graph.operators[0]
    assert sorted(node.op for node in first.attrs["body"].operators) == ["Cast", "TransData"]
    assert "reads NC1HWC0" in first.note
    assert "reads float16" in first.note


@pytest.mark.parametrize(
    ("body", "reason", "message"),
    [
        ("[a] z = Abs(x) y = Neg(z)", Reason.GRAPH_OUTPUT, "a's output is an output of the graph"),
        (
            "[a] a = Abs(x) y = Neg(a) [other] z = Softmax(a)",
            Reason.SHARED,
            "a's output is also used by other",
        ),
        (
            "a = MatMul(x, u) [b] b = MatMul(u, x) y = Mul(a, b) z = Softmax(x)",
            Reason.NO_KERNEL,
            "one cube op",
        ),
        (
            "t0 = Abs(x) "
            + " ".join(f"t{i + 1} = Sin(t{i})" for i in range(16))
            + " y = Neg(t16) z = Softmax(x)",
            Reason.TOO_LARGE,
            "at most 16 ops",
        ),
    ],
)
def test_refusals(body, reason, message):
    model = model_of(f"g (float[64,64] x) => (float[64,64] y, float[64,64] z) {{ {body} }}", u=(64, 64))
    found = refusals(lowered(model, device="ascend910b", layout="nd", disable=PLAIN["disable"]), STEP)
    assert any(each[1] is reason and message in each[2] for each in found), found


def test_tiles_must_fit_on_the_chip(tmp_path):
    toy = (files("device_sim") / "devices" / "toy.toml").read_text()
    (tmp_path / "small.toml").write_text(re.sub(r"ub_kib = \d+", "ub_kib = 32", toy))
    inputs = ", ".join(f"float[64,64] x{i}" for i in range(12))
    sums = " ".join(f"s{i + 1} = Max(s{i}, x{i})" for i in range(12))
    model = model_of(f"g (float[64,64] s0, {inputs}) => (float[64,64] s12) {{ {sums} }}")
    assert len(kernels(lowered(model, device="toy", **PLAIN))) == 1
    compilation = lowered(model, device=tmp_path / "small.toml", **PLAIN)
    assert len(kernels(compilation)) > 1
    assert "the UB has 32" in refusals(compilation, STEP)[0][2]


def test_what_does_not_pay_is_not_fused(monkeypatch):
    kernel_for = DeviceTarget.kernel_for

    def slow_when_fused(self, node, inputs):
        kernel = kernel_for(self, node, inputs)
        return replace(kernel, time_us=99.0) if node.op == "FusedKernel" else kernel

    monkeypatch.setattr(DeviceTarget, "kernel_for", slow_when_fused)
    compilation = lowered(CHAIN, **PLAIN)
    assert len(kernels(compilation)) == 3
    _, reason, message = refusals(compilation, STEP)[0]
    assert (reason, message[:29]) == (Reason.NO_GAIN, "one kernel would take 99.0 µs")


def test_a_rule_can_be_switched_off():
    options = PLAIN | {"disable": [*PLAIN["disable"], "fuse_elementwise"]}
    assert len(kernels(lowered(CHAIN, **options))) == 3
