"""A node with very many inputs is changed once for all of them, or a trace would be quadratic in size."""

import numpy as np
import pytest

import passlens
from compiler_core.rewrite.editor import WIDE
from tests.helpers.differential import check_random_graph
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_onnxruntime

COUNT = WIDE + 4
INPUTS = {"x": np.linspace(-1, 1, 32, dtype=np.float32).reshape(2, 16)}


def joined(branch, join="Concat <axis = 0>"):
    lines = "\n".join(branch.format(n=number) for number in range(COUNT))
    ends = ", ".join(f"end{number}" for number in range(COUNT))
    return parse(f"g (float[2,16] x) => (float[a,16] y) {{ {lines}\n [join] y = {join} ({ends}) }}")


@pytest.mark.parametrize(
    ("branch", "operators"),
    [
        ("a{n} = Elu <alpha = {n}.5> (x) b{n} = Identity(a{n}) end{n} = Identity(b{n})", COUNT + 1),
        ("a{n} = Sin(x) end{n} = Cos(a{n})", 3),
    ],
)
def test_bypassed_inputs_change_together(branch, operators):
    model = joined(branch)
    compilation = passlens.compile(model, precision="origin", disable="fuse_kernels")
    assert compilation.trace["fuse_ops"].nodes == operators
    assert_sound_trace(compilation)
    assert_same_outputs(compilation.run(INPUTS), run_onnxruntime(model, INPUTS))
    for step in compilation.steps:
        assert sum(node.name == "join" for each in step.rewrites for node in each.updated) <= 2


def test_regions_that_feed_a_wide_node_are_lowered_together(tmp_path):
    (tmp_path / "keep.cfg").write_text("join")
    model = joined("end{n} = Elu <alpha = {n}.5> (x)")
    compilation = passlens.compile(model, precision="fp16", keep_dtype=tmp_path / "keep.cfg")
    assert len(compilation.trace["assign_precision"].rewrites) == 1
    assert_same_outputs(compilation.run(INPUTS), run_onnxruntime(model, INPUTS), 1e-2)


def test_any_node_can_wait(monkeypatch):
    monkeypatch.setattr("compiler_core.rewrite.editor.WIDE", 0)
    assert sum(bool(check_random_graph(seed)) for seed in range(20)) > 15
