"""`--tensors`, and `--inputs` and `--expected` in the terms of either file of a pair."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import passlens
from passlens.driver.compilation import Compilation
from passlens.loading.tensor_io import files
from tests.helpers.recordings import INPUTS, NETWORK, record
from tests.helpers.support import parse

X = np.linspace(0.1, 0.9, 4, dtype=np.float32)
WRONG = record(faults={"t": lambda value: 1.1 * value})


@pytest.fixture
def triage(cli, tmp_path, monkeypatch):
    """Of a model whose tensors are named as an exporter names them."""
    monkeypatch.chdir(tmp_path)
    model = onnx.ModelProto.FromString(NETWORK.SerializeToString())
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [exported(name) for name in names]
    onnx.save(model, "model.onnx")
    np.savez("inputs.npz", **INPUTS)
    return lambda *words: cli("triage", "model.onnx", *words)


def exported(name):
    return f"/layer.0/{name}:0" if name in ("h", "t", "m", "p") else name


def save(records, **more):
    np.savez("dump.npz", **{exported(name): value for name, value in records.items()}, **more)


@pytest.mark.parametrize(
    "spelled",
    [
        lambda name: name.replace("/", "_").replace(":", "_"),
        lambda name: name.replace("/", "").replace(":", ""),
        lambda name: name.replace("/", "%2F").replace(":", "%3A"),
        lambda name: name.strip("/").replace(":", "-"),
    ],
)
def test_a_folder_whose_names_have_lost_their_slashes(triage, spelled):
    for name, value in WRONG.items():
        (path := Path("dump", f"{spelled(exported(name))}.npy")).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, value.astype(ml_dtypes.bfloat16))
    status, out, _ = triage("--inputs", "inputs.npz", "--tensors", "dump", "--json")
    assert (status, json.loads(out)["culprit"]["nodes"]) == (1, ["t"])
    assert json.loads(out)["notes"][0].startswith("6 recorded tensors")


def test_the_inputs_may_be_among_them_and_no_pass_runs(triage, monkeypatch):
    monkeypatch.delattr(Compilation, "advance")
    save(record(np.float16, widened=False), x=INPUTS["x"].astype(np.float16), keep=INPUTS["keep"], other=X)
    for words in ((), ("--inputs", "inputs.npz")):
        status, out, _ = triage("--tensors", "dump.npz", *words)
        assert status == 0 and "'other' were left out" in out


def test_an_archive_is_read_only_as_far_as_it_is_needed(triage, monkeypatch):
    save(WRONG)
    monkeypatch.setattr(files, "read_array", None)
    passlens.compile("model.onnx", tensors="dump.npz")


@pytest.mark.parametrize(
    ("records", "has_inputs", "message"),
    [
        (WRONG, False, "with --inputs"),
        ({"layer.0/tt:0": X, "other": X}, True, "they are called 'layer.0/tt:0', 'other'"),
        (INPUTS, True, "nothing that the model computes"),
        (WRONG | {"x": INPUTS["x"] + 0.01}, True, "recorded for other inputs: their x"),
        ({"h": np.zeros((16, 32), np.uint16)}, True, "the bits of"),
        ({"h": np.array(["a"])}, True, "holds text"),
        ({"h": np.array([{}])}, True, "never unpickled"),
    ],
)
def test_misuse_is_explained(triage, records, has_inputs, message):
    save(records)
    status, out, error = triage("--tensors", "dump.npz", *["--inputs", "inputs.npz"] * has_inputs)
    assert (status, out) == (2, "") and message in error


def converted_pair(second="Cos"):
    """The second file has other names, another order and another type."""
    return [
        parse("g (float[4] x) => (float[4] s, float[4] c) { [s] s = Sin(x) [c] c = Cos(x) }"),
        parse(f"""g (float16[4] in) => (float16[4] cos, float16[4] sin) {{
            [s] sin = Sin(in) [c] cos = {second}(in) }}"""),
    ]


@pytest.mark.parametrize(
    "expected", [{"sin": np.sin(X), "cos": np.cos(X)}, [np.cos(X), np.sin(X)], [np.sin(X), np.cos(X)]]
)
def test_values_may_follow_either_file_of_a_pair(expected):
    report = passlens.compile(converted_pair(), inputs={"in": X.astype(np.float16)}).triage(expected=expected)
    assert report.verdict == "ok" and any("from the expected ones" in note for note in report.notes)


def test_expected_outputs_that_are_the_second_files_are_said_to_be():
    report = passlens.compile(converted_pair("Tan"), inputs=X).triage(expected={"cos": np.tan(X)})
    assert report.culprit.nodes == ("c",)
    assert any("are those of step_1" in note for note in report.notes)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "unchecked"), (2, "diverged")])
def test_an_unknown_op_leaves_only_what_follows_it_unchecked(factor, verdict):
    model = parse("""g (float[4] x, float[4] w) => (float[4] s, float[4] y) {
        [s] s = Sin(x)  [c] c = Cos(x)  [u] u = example.Unknown(c, w)  [y] y = Neg(u) }""")
    model.opset_import.add(domain="example", version=1)
    compilation = passlens.compile(model, inputs={"x": X, "w": X})
    report = compilation.triage(expected={"s": factor * np.sin(X), "y": X})
    assert (report.verdict, report.unchecked[0].nodes) == (verdict, ("u",))
