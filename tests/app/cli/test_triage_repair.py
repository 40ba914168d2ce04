"""`passlens triage --repair`, and the same in Python. ONNX Runtime judges what is written."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import passlens
from passlens.analysis import after_verdict
from passlens.cli import triage_extras
from tests.helpers.paths import ROOT
from tests.helpers.support import parse, run_onnxruntime

SOURCE = ROOT / "sample_graphs/other_compilers/coarse_int8/0_source.onnxtxt"
X = {"x": np.random.default_rng(1).standard_normal((16, 8)).astype(np.float32)}
SQUARE = "g (float[2] x) => (float[2] y) { [square] t = Mul(x, x)  [root] y = Sqrt(t) }"


@pytest.fixture
def triage(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", **X)
    return partial(cli, "triage")


def error_of(path):
    models = onnx.load(path), onnx.parser.parse_model(SOURCE.read_text())
    got, want = (run_onnxruntime(each, X)["y"] for each in models)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_the_text_has_the_ranking_and_says_how_to_get_the_list(triage):
    status, out, _ = triage("coarse_int8")
    assert status == 1 and "KiB  layer5 (coarse weights)" in out and "nodes_to_exclude to paste" in out
    assert "nodes_to_exclude=['layer3', 'layer5']" in triage("coarse_int8", "--write-keep-dtype", "k.txt")[1]


def test_one_search_gives_the_model_and_the_keep_dtype_file(triage, monkeypatch):
    calls, repair = [], triage_extras.repair
    monkeypatch.setattr(triage_extras, "repair", lambda *given: calls.append(1) or repair(*given))
    options = "--inputs x.npz --tolerance 0.05 --repair f.onnx --write-keep-dtype k.txt --json"
    status, out, _ = triage("coarse_int8", *options.split())
    found = json.loads(out)
    assert (status, len(calls), found["repair"]["path"], found["keep_dtype"]["meets"]) == (
        1,
        1,
        "f.onnx",
        True,
    )
    assert found["repair"]["nodes"] == found["keep_dtype"]["nodes"] == ["layer3", "layer5"]
    assert found["repair"]["distance"] == pytest.approx(error_of("f.onnx"), rel=0.05)
    assert "layer5" in Path("k.txt").read_text()


def test_one_model_is_lowered_and_repaired(triage):
    onnx.save(parse(SQUARE), "m.onnx")
    np.savez("big.npz", x=(x := np.array([1, 300], np.float32)))
    _, out, _ = triage("m.onnx", "--inputs", "big.npz", "--precision", "fp16", "--repair", "f.onnx")
    assert "Wrote f.onnx" in out
    np.testing.assert_allclose(run_onnxruntime(onnx.load("f.onnx"), {"x": x})["y"], x, rtol=1e-3)


def test_a_tolerance_that_is_not_met_leaves_the_old_file(triage):
    Path("f.onnx").write_text("old")
    status, out, _ = triage("conv_bn_relu", "--tolerance", "0", "--repair", "f.onnx")
    assert (status, Path("f.onnx").read_text()) == (1, "old") and "Nothing was written" in out


@pytest.mark.parametrize("path", ["nowhere/f.onnx", ".", "x.npz", "m.onnx", "k.txt"])
def test_a_bad_path_is_refused_before_the_work(triage, path):
    onnx.save(parse(SQUARE), "m.onnx")
    Path("k.txt").write_text("square\n")
    status, out, err = triage("m.onnx", "--expected", "x.npz", "--keep-dtype", "k.txt", "--repair", path)
    assert (status, out) == (2, "") and ("cannot write" in err or "would destroy" in err)


@pytest.mark.parametrize(("error", "wanted"), [(ValueError("no"), 1), (KeyboardInterrupt(), 130)])
def test_the_verdict_outlives_the_repair(triage, monkeypatch, error, wanted):
    monkeypatch.setattr(triage_extras, "repair", raising(error))
    status, out, _ = triage("coarse_int8", "--repair", "f.onnx", "--json")
    assert (status, json.loads(out)["verdict"]) == (wanted, "diverged") and "error" in json.loads(out)


def test_python_has_the_same(tmp_path, monkeypatch):
    pair, path = passlens.compile("coarse_int8"), tmp_path / "f.onnx"
    report = pair.triage(X, tolerance=0.05, repair=path)
    assert report.repair.distance == pytest.approx(error_of(path), rel=0.05)
    assert report.to_json()["repair"]["path"] == str(path)
    with pytest.raises(passlens.PasslensError, match="cannot write"):
        pair.triage(repair=tmp_path / "nowhere" / "f.onnx")
    monkeypatch.setattr(after_verdict, "repair", raising(ValueError("no")))
    with pytest.warns(UserWarning, match="nothing was repaired"):
        report = pair.triage(repair=path)
    assert (report.verdict, report.repair) == ("diverged", None) and report.error
