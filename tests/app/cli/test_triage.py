"""`passlens triage`."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import passlens
from tests.helpers.paths import ROOT
from tests.helpers.support import parse

FAULT = ROOT / "benchmarks" / "faults" / "fold_mean_unscaled.py"


@pytest.fixture
def triage(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(cli, "triage")


def test_a_clean_model_is_ok(triage):
    status, out, _ = triage("conv_bn_relu", "--json")
    assert (status, json.loads(out)["verdict"], json.loads(out)["culprit"]) == (0, "ok", None)


def test_a_culprit_is_printed_and_reduced(triage):
    status, out, _ = triage("residual_net", "--plugin", FAULT)
    assert status == 1
    assert out.startswith("diverged: wrong rewrite in fuse_ops, rule fold_mean_unscaled")
    status, out, _ = triage(
        "residual_net", "--plugin", FAULT, "--json", "--reduce", "small", "--random-weights"
    )
    found = json.loads(out)
    assert {"step", "rule", "kind", "nodes", "tensor", "message"} <= found["culprit"].keys()
    assert (status, found["reduced"]["after"]) == (1, 2)


def test_expected_outputs_and_a_tolerance(triage):
    outputs = passlens.compile("conv_bn_relu", precision="origin").run()
    np.savez("near.npz", **{name: 1.1 * value for name, value in outputs.items()})
    assert triage("conv_bn_relu", "--expected", "near.npz")[0] == 1
    assert triage("conv_bn_relu", "--expected", "near.npz", "--tolerance", "0.2")[0] == 0


def test_missing_weights_are_unchecked(triage):
    model = parse("g (float[2000] x) => (float[2000] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2000, np.float32), "w"))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    Path("weights.bin").unlink()
    status, out, _ = triage("model.onnx", "--json")
    assert (status, json.loads(out)["verdict"]) == (3, "unchecked")
    assert "weights.bin" in json.loads(out)["unchecked"][0]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--tolerance", "-1"), "at least 0"),
        (("--tolerance", "nan"), "at least 0"),
        (("--expected", "nowhere.npz"), "no file"),
        (("--expected", "other.npz"), "'other'"),
        (("--random-weights",), "--reduce"),
    ],
)
def test_misuse_is_explained(triage, words, message):
    np.savez("other.npz", other=np.zeros(1))
    status, out, error = triage("conv_bn_relu", *words)
    assert (status, out) == (2, "")
    assert message in error
