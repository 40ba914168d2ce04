"""What a script may rely on: exit statuses, one JSON object, and files that are never destroyed."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.onnx import export
from tests.helpers.lowering import model_of
from tests.helpers.support import assert_same_outputs, run_onnxruntime

TEXT = "g (float[4,32] x) => (float[4,32] y) { m = MatMul(x, w)  r = Relu(m)  y = Mul(r, r) }"
MODEL, INPUTS = model_of(TEXT, w=(32, 32)), {"x": np.ones((4, 32), np.float32)}
NOISY = """
import atexit, ctypes, os, subprocess
from passlens.plugin import Pass

print("by print")
os.write(1, b"by descriptor")
subprocess.run(["echo", "by a child"])
ctypes.CDLL(None).puts(b"by C")
atexit.register(print, "at exit")

class Quiet(Pass):
    "Does nothing."
    name, after = "quiet", "prune"
"""
SLOW = """
import pathlib, time
from passlens.plugin import Pass

def slow(path, data):
    path.touch()
    time.sleep(60)

pathlib.Path.write_bytes = slow

class Quiet(Pass):
    "Does nothing."
    name, after = "quiet", "prune"
"""


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    """In a folder with m.onnx, its weights in m.onnx.data, and x.npz."""
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(MODEL.SerializeToString())
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.onnx.data")
    np.savez("x.npz", **INPUTS)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def process(command, **streams):
    return subprocess.Popen([sys.executable, "-m", "passlens", *command.split()], text=True, **streams)


def test_run_says_how_it_ran(cli):
    _, said, _ = cli("run m.onnx")
    assert "precision  auto" in said and "random, from seed 0" in said
    result = json.loads(cli("run m.onnx --inputs x.npz --precision FP32 --json -o y.npz")[1])
    assert (result["precision"], result["random_inputs"], result["path"]) == ("origin", False, "y.npz")
    [output], y = result["outputs"], run_onnxruntime(MODEL, INPUTS)["y"]
    assert (output["name"], output["shape"], output["max"]) == ("y", [4, 32], pytest.approx(y.max(), 1e-5))


@pytest.mark.parametrize("flags", ["", "--arena", "--no-assertions"])
def test_an_infinity_that_the_source_does_not_give_is_a_finding(cli, flags):
    np.savez("large.npz", x=INPUTS["x"] * 1000)
    status, out, said = cli(f"run m.onnx --inputs large.npz --precision fp16 --json -o y.npz {flags}")
    count = np.isinf(np.load("y.npz")["y"]).sum()
    assert status == 1 and f"y has {count} NaN or infinite" in said
    assert json.loads(out, parse_constant=pytest.fail)["outputs"][0]["non_finite"] == count
    assert cli(f"run m.onnx --inputs large.npz {flags}")[0] == 0


def test_a_nan_that_the_source_gives_is_none(cli):
    np.savez("nan.npz", x=INPUTS["x"] * np.nan)
    assert cli("run m.onnx --inputs nan.npz --precision fp16")[0] == 0


def test_a_step_is_named_in_any_letter_case(cli):
    assert "after fuse_ops" in cli("export m.onnx --after FUSE_Ops -o out.onnx")[1]
    assert json.loads(cli("run m.onnx --after Import --json")[1])["step"] == "import"


def test_the_import_of_an_invalid_graph_can_be_exported(cli):
    assert cli("export broken_inference --after import -o out.onnx")[0] == 0
    assert cli("compile out.onnx")[0] == cli("export broken_inference -o out.onnx")[0] == 1


def test_unchecked_has_a_status_of_its_own(cli):
    np.savez("nan.npz", x=INPUTS["x"] * np.nan)
    assert cli("triage m.onnx --inputs nan.npz")[0] == 3
    Path("m.onnx.data").unlink()
    status, out, _ = cli("triage m.onnx --json")
    assert (status, json.loads(out)["verdict"]) == (3, "unchecked")


@pytest.mark.parametrize(
    "command",
    ["compile no.onnx", "run", "run m.onnx --seed x", "simulat m.onnx", "export m.onnx", "list nothing"],
)
def test_misuse_gives_one_object_too(cli, command):
    status, out, said = cli(f"{command} --json")
    assert status == 2 and json.loads(out)["error"] in said


def test_nothing_that_a_plugin_prints_gets_into_the_object(cli):
    Path("noisy.py").write_text(NOISY)
    command = process(
        "compile m.onnx --plugin noisy.py --json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    out, said = command.communicate()
    assert "quiet" in [each["name"] for each in json.loads(out)["steps"]]
    assert all(each in said for each in ("by print", "by descriptor", "by a child", "by C", "at exit"))


@pytest.mark.parametrize(("command", "status"), [("list ops", 0), ("compile broken_edge --json", 1)])
def test_a_closed_pipe_does_not_change_the_status(command, status):
    reader, writer = os.pipe()
    os.close(reader)
    running = process(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (running.communicate()[1], running.returncode) == ("", status)


def test_a_terminated_command_leaves_no_draft(cli):
    Path("slow.py").write_text(SLOW)
    running = process("export m.onnx --plugin slow.py -o out.onnx")
    while running.poll() is None and not any(Path().glob(".partial-*")):
        time.sleep(0.05)
    running.send_signal(signal.SIGTERM)
    assert running.wait() == 143 and not any(Path().glob("*out.onnx"))


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx --inputs x.npz -o x.npz",
        "run m.onnx --inputs x=x.npz -o link.npz",
        "run m.onnx --calibration . -o x.npz",
        "run m.onnx -o m.onnx.data",
        "export m.onnx -o m.onnx.data",
        "export m.onnx --outputs r -o m.onnx",
        "export m.onnx --after specialize -o m.onnx",
        "export m.onnx -o link.onnx",
        "run m.onnx -o own/00_import.onnx",
        "export m.onnx -o cached.onnx",
        "export cached.onnx -o cached.onnx",
        "report m.onnx -o m.onnx.data",
        "report steps -o steps/00_import.onnx",
        "simulate m.onnx --trace m.onnx.data",
        "simulate m.onnx --trace out --csv out",
        "tune m.onnx -o m.onnx.data",
        "triage m.onnx --expected y=x.npz --write-keep-dtype x.npz",
        "compile steps/03_prune.onnx --outputs r --dump steps",
        "compile steps --dump steps",
        "compile m.onnx --dump own",
    ],
)
def test_no_command_destroys_what_it_reads_or_others_share(cli, command):
    assert cli("compile m.onnx --dump steps")[0] == 0
    for folder, name in (("blobs", "0a1b"), ("own", "00_import.onnx")):
        Path(folder).mkdir()
        onnx.save(MODEL, f"{folder}/{name}", format="protobuf")
    for link, target in (("cached.onnx", "blobs/0a1b"), ("link.npz", "x.npz"), ("link.onnx", "m.onnx")):
        Path(link).symlink_to(target)
    before = files()
    status, _, said = cli(command)
    assert status == 2 and any(each in said for each in ("destroy", "share", "two outputs", "earlier dump"))
    assert files() == before


def test_nor_does_python(cli):
    before, compilation = files(), passlens.compile("m.onnx")
    for write in (compilation.export, compilation.report, compilation.tune(seconds=0).write):
        with pytest.raises(passlens.PasslensError, match="would destroy"):
            write("m.onnx.data")
    assert files() == before


def test_outputs_that_are_given_as_inputs_are_not_ignored(cli):
    np.savez("y.npz", y=INPUTS["x"])
    status, _, said = cli("triage m.onnx --inputs x.npz --inputs y.npz")
    assert status == 2 and "y.npz holds only outputs" in said


def test_large_weights_go_beside_those_that_are_read(cli, monkeypatch):
    monkeypatch.setattr(export, "INLINE_BYTES", 0)
    weights = Path("m.onnx.data").read_bytes()
    Path("m.onnx").rename("old.onnx")
    assert cli("export old.onnx -o m.onnx")[0] == 0
    assert Path("m.onnx.data").read_bytes() == weights
    assert_same_outputs(run_onnxruntime("m.onnx", INPUTS), run_onnxruntime(MODEL, INPUTS))


def test_a_dump_replaces_an_earlier_one_and_nothing_else(cli):
    cli("compile broken_inference --dump alone")
    cli("compile m.onnx --dump steps")
    Path("steps/07_notes.txt").write_text("mine")
    onnx.save(MODEL, "steps/07_notes.onnx")
    assert "also holds models" in cli("compile broken_inference --dump steps")[2]
    names = [{path.name for path in Path(folder).iterdir()} for folder in ("steps", "alone")]
    assert names[0] == names[1] | {"07_notes.txt", "07_notes.onnx"}


def test_allocate_writes_no_formula(cli):
    Path("b.csv").write_text("id,lower,upper,size,@note\n=1+1,-2,3,4,+cmd\n-7,0,3,4,plain\n")
    assert cli("allocate b.csv -o placed.csv")[0] == cli("allocate placed.csv -o placed.csv")[0] == 0
    rows = [row[:-1] for row in csv.reader(Path("placed.csv").read_text().splitlines())]
    assert rows[0][-1] == "'@note"
    assert rows[1:] == [["'=1+1", "-2", "3", "4", "'+cmd"], ["-7", "0", "3", "4", "plain"]]
