import json
import re

import numpy as np
import onnx
import pytest

from passlens.loading.sources import list_samples
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime

MODEL = parse(next(each.text for each in list_samples() if each.name == "residual_net"))
INPUTS = {"image": np.random.default_rng(0).standard_normal((1, 3, 64, 64), np.float32)}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    """In a folder with model.onnx and in.npz."""
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "model.onnx")
    np.savez("in.npz", **INPUTS)


def test_compile_prints_a_table_or_json(cli):
    status, table, _ = cli("compile model.onnx")
    assert status == 0 and "conv_batchnorm 6" in table
    result = json.loads(cli("compile model.onnx --json")[1])
    steps = {each["name"]: each for each in result["steps"]}
    assert (steps["import"]["nodes"], steps["fuse_ops"]["nodes"], steps["fuse_ops"]["rewrites"]) == (
        23,
        10,
        13,
    )
    assert list(steps)[-1] == "plan_memory" and result["diagnostics"] == []


def test_an_invalid_graph_is_a_finding(cli):
    status, out, _ = cli("compile broken_inference --json")
    [found] = json.loads(out)["diagnostics"]
    assert status == 1
    assert [found[key] for key in ("code", "severity", "step", "node")] == [
        "inference-failed",
        "error",
        "validate",
        "dense",
    ]
    for command in ("simulate broken_inference", "run broken_inference -o out.npz"):
        status, out, err = cli(command)
        assert (status, out) == (1, "") and "dense: MatMul" in err


@pytest.mark.parametrize("how", ["", "--after import", "--arena"])
def test_run_writes_the_outputs(cli, how):
    assert cli(f"run model.onnx --inputs in.npz --precision origin -o out.npz {how}")[0] == 0
    with np.load("out.npz") as outputs:
        assert_same_outputs(dict(outputs), run_onnxruntime(MODEL, INPUTS))


def test_export_and_dump_write_standard_onnx(cli, tmp_path):
    assert cli("export model.onnx -o fused.onnx")[0] == cli("compile model.onnx --dump steps")[0] == 0
    assert "= FusedConv(" in next(tmp_path.glob("steps/*_fuse_ops.txt")).read_text(encoding="utf-8")
    assert "NC1HWC0" in next(tmp_path.glob("steps/*_plan_memory.txt")).read_text(encoding="utf-8")
    for path in (tmp_path / "fused.onnx", tmp_path / "steps/00_import.onnx"):
        onnx.checker.check_model(path, full_check=True)
        assert_same_outputs(run_onnxruntime(path, INPUTS), run_onnxruntime(MODEL, INPUTS))


def test_simulate_gives_a_range_only_for_a_chip_that_was_measured(cli):
    found = json.loads(cli("simulate model.onnx --json")[1])
    low, high = found["latency_range_us"]
    assert low < found["latency_us"] < high
    assert f"range    {low:,.1f} to {high:,.1f} µs" in cli("simulate model.onnx")[1]
    assert json.loads(cli("simulate model.onnx --json --device toy")[1])["latency_range_us"] is None
    assert "range  " not in cli("simulate model.onnx --device toy")[1]


def test_simulate_shows_that_fusion_and_reuse_pay(cli, tmp_path):
    fused = json.loads(cli("simulate model.onnx --json --trace t.json --csv k.csv")[1])
    apart = json.loads(cli("simulate model.onnx --json --disable fuse_ops --disable fuse_kernels")[1])
    assert len(fused["kernels"]) < len(apart["kernels"]) and 0 < fused["latency_us"] < apart["latency_us"]
    memory = fused["memory"]
    assert 0 < memory["lower_bound_bytes"] <= memory["peak_bytes"] < memory["no_reuse_bytes"]
    assert {"stem/conv", "stem/bn", "stem/relu"} in [set(each["origins"]) for each in fused["kernels"]]
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert (tmp_path / "k.csv").read_text(encoding="utf-8-sig").count("Op Name") == 1
    assert "(simulated)" in cli("simulate model.onnx")[1]


def test_warnings_leave_json_whole(cli):
    status, out, err = cli("simulate tour --json")
    assert status == 0 and json.loads(out)["latency_us"] > 0 and "default-size" in err


@pytest.mark.parametrize(
    ("topic", "name"),
    [
        ("samples", "tour"),
        ("passes", "fuse_ops"),
        ("rules", "conv_batchnorm"),
        ("ops", "Conv"),
        ("devices", "toy"),
    ],
)
def test_list(cli, topic, name):
    assert name in [each["name"] for each in json.loads(cli(f"list {topic} --json")[1])[topic]]
    assert f"\n{name} " in cli(f"list {topic}")[1]


def test_list_ops_gives_schema_tier_kernels_and_file(cli):
    ops = {each["name"]: each for each in json.loads(cli("list ops --json")[1])["ops"]}
    assert ops["Conv"]["schema"].startswith("(X, W, B?; auto_pad=NOTSET") and ops["Conv"]["kernels"]
    assert (ops["Conv"]["tier"], ops["Conv"]["file"]) == ("native", "compiler_core/ops/convolution.py")
    assert ops["StringNormalizer"]["tier"] == "fallback"
    assert sum(each["tier"] == "native" for each in ops.values()) >= 110


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compile empty.onnx", "empty"),
        ("open cut.onnx --no-browser", "cut off"),
        ("compile missing.onnx", "missing.onnx"),
        ("compile resdual_net", "did you mean residual_net"),
        ("compile tour --precision fp8", "no precision 'fp8'"),
        ("compile tour --device ascend311", "ascend311"),
        ("compile tour --input-shape image:1,3", "takes batch×3×32×32"),
        ("compile tour --outputs nothing", "nothing"),
        ("compile tour --plugin missing.py", "cannot read missing.py"),
        ("compile tour --dump model.onnx", "cannot make the folder"),
        ("run model.onnx --inputs model.onnx -o kept.npz", "not a whole .npz"),
        ("run model.onnx --after fuse -o kept.npz", "no step 'fuse'"),
        ("run model.onnx --after import --arena -o kept.npz", "no planned program"),
        ("run model.onnx -o nowhere/out.npz", "cannot write"),
        ("export model.onnx --after assign_layout -o kept.npz", "lowered"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(cli, tmp_path, command, message):
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "cut.onnx").write_bytes(MODEL.SerializeToString()[:2000])
    (tmp_path / "kept.npz").write_text("earlier results")
    status, out, err = cli(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err and "internal error" not in err
    assert (tmp_path / "kept.npz").read_text() == "earlier results"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("complie model.onnx", "did you mean compile"),
        ("simulat model.onnx --json", "did you mean simulate"),
        ("--device toy compile model.onnx", "the command comes first"),
        ("run model.onnx -o model.onnx", "would destroy a model"),
        ("report model.onnx -o ./model.onnx", "would destroy"),
        ("simulate model.onnx --inputs in.npz --csv in.npz", "would destroy"),
        ("run model.onnx -o new/", "name a file, not a folder"),
        ("triage model.onnx --write-keep-dtype nowhere/keep.txt", "a folder that exists"),
        (f"compile {'m' * 300}.onnx", "name too long"),
        (f"run model.onnx -o {'o' * 300}.npz", "name too long"),
        ("run model.onnx --inputs pointer.npz -o out.npz", "git lfs pull"),
        ("compile pointer.onnxtxt", "git lfs pull"),
        ("compile model.onnx --device pointer.toml", "git lfs pull"),
        ("allocate model.onnx -o out.csv", "is a binary ONNX model, not text"),
        ("compile saved", "1/saved_model.pb. Name the folder of that file"),
        ("triage a.onnxtxt model.onnx", "a.onnxtxt: .*cycle"),
    ],
)
def test_a_slip_is_named_and_loses_nothing(cli, tmp_path, command, message):
    for suffix in (".npz", ".onnxtxt", ".toml"):
        (tmp_path / f"pointer{suffix}").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "saved" / "1").mkdir(parents=True)
    (tmp_path / "saved" / "1" / "saved_model.pb").touch()
    cycle = "g (float x) => (float y) { z = Add(x, y) y = Relu(z) }"
    (tmp_path / "a.onnxtxt").write_text(f'<ir_version: 10, opset_import: ["" : 18]> {cycle}')

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    status, _, said = cli(command)
    assert status == 2 and re.search(message, said) and "internal error" not in said
    assert files() == before


def test_a_model_may_be_exported_over_itself(cli):
    assert cli("export model.onnx -o model.onnx")[0] == 0
    assert "BatchNormalization" not in {node.op_type for node in onnx.load("model.onnx").graph.node}


def test_help_is_a_word_too(cli):
    assert cli("help run") == cli("run --help")


def test_an_invalid_graph_still_gives_one_object(cli):
    status, out, said = cli("simulate broken_inference --json")
    assert status == 1 and json.loads(out)["error"] in said


@pytest.mark.parametrize("sources", ["model.onnx", "model.onnx model.onnx"])
def test_expected_outputs_that_cannot_fit_say_why(cli, sources):
    np.savez("flat.npz", **{MODEL.graph.output[0].name: np.ones(7, np.float32)})
    given = json.loads(cli(f"triage {sources} --inputs in.npz --expected flat.npz --json")[1])["culprit"]
    assert "has the shape 1×10 in place of 7" in given["message"] and "random" not in given["advice"]
    drawn = json.loads(cli(f"triage {sources} --expected flat.npz --json")[1])["culprit"]
    assert "The inputs are random" in drawn["advice"]
