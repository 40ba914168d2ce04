"""What works without torch. tests/frameworks/ has the rest."""

import importlib.util
import json
from itertools import pairwise

import pytest

import passlens
from compiler_core.rewrite.records import replay
from compiler_core.trace import GENERATED_CODE
from passlens.loading.sources import load_source
from tests.helpers.paths import ROOT

RECORDING = ROOT / "sample_graphs" / "other_compilers" / "inductor_attention" / "inductor.json"
MODEL = "import torch\nmodel, inputs = torch.sin, (torch.ones(1),)\n"


@pytest.fixture(scope="module")
def sample():
    return passlens.compile("inductor_attention")


def test_the_rewrites_replay_to_each_graph(sample):
    for before, step in pairwise(sample.steps):
        assert replay(before.graph, step.rewrites).nodes == step.graph.nodes, step.name


def test_a_pattern_is_one_rewrite_with_its_source(sample):
    step = sample.trace["joint_pass_pattern_0"]
    ((rewrite,), (rule,)) = step.rewrites, step.rules
    assert rewrite.rule.startswith("_sfdp_pattern")
    assert rule.listings[0].text.startswith("def _sfdp_pattern")
    attention = next(node for node in rewrite.added if "attention" in node.op)
    assert "softmax" in attention.origins
    assert (attention.scope, attention.desc().device) == (("attention",), "cpu")


def test_a_kernel_holds_its_ops_and_its_code(sample):
    step = sample.trace["kernels"]
    (kernel,) = [node for node in step.graph if node.op == "FusedKernel"]
    assert {"aten.var_mean", "aten.exp"} <= {node.op for node in kernel.attrs["body"]}
    assert step.details[GENERATED_CODE][kernel.name].startswith("#include")


def test_a_recording_is_never_ok(sample):
    assert sample.triage().verdict == "unchecked"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"nodes": []}, "not a whole recording"),
        ({"changes": [{"step": 1}]}, "not a whole recording"),
        ({"rules": 3}, "not a whole recording"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, change, message):
    (tmp_path / RECORDING.name).write_text(json.dumps(json.loads(RECORDING.read_text()) | change))
    with pytest.raises(passlens.PasslensError, match=message):
        passlens.compile(tmp_path)


@pytest.mark.parametrize("name", ["model.py", "model.pt2"])
def test_code_is_not_opened_unless_asked(tmp_path, name):
    (tmp_path / name).write_text(MODEL)
    with pytest.raises(passlens.PasslensError, match="is a script"):
        load_source(tmp_path / name, options={"with_": "inductor"})


@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="torch is installed")
@pytest.mark.parametrize("command", ["triage --with inductor", "compile", "capture -o {}/out"])
def test_without_torch_it_says_how_to_install_it(cli, tmp_path, command):
    (tmp_path / "model.py").write_text(MODEL)
    status, _, error = cli(command.format(tmp_path), tmp_path / "model.py")
    assert (status, "passlens[torch]" in error) == (2, True), error


@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="torch is installed")
def test_without_torch_a_capture_is_unchecked(cli, tmp_path):
    (tmp_path / RECORDING.name).write_text(RECORDING.read_text())
    (tmp_path / "model.py").write_text(MODEL)
    status, out, _ = cli("triage", tmp_path)
    assert (status, "passlens[torch]" in out) == (3, True), out


@pytest.mark.parametrize(
    ("options", "message"),
    [("--with inductor", "takes a .py file"), ("--backward", "goes with --with inductor")],
)
def test_an_onnx_model_takes_neither_option(cli, options, message):
    status, _, error = cli(f"triage tour {options}")
    assert (status, message in error) == (2, True), error
