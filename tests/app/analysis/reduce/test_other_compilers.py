"""Reduced cases of other compilers. Each `reproduce.py` is run where passlens cannot be imported."""

import json
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest

import passlens
from passlens.analysis.reduce import reduction
from tests.helpers.paths import ROOT
from tests.helpers.recordings import INPUTS, NETWORK, record
from tests.helpers.support import parse

BUGS = ROOT / "benchmarks" / "public_bugs"
WITHOUT_US = (
    "import runpy, sys; sys.modules.update(passlens=None, compiler_core=None); runpy.run_path(sys.argv[1])"
)
WEIGHTS = """<float zero = {0}, float two = {2}, float three = {3}, float six = {6}, float big = {400},
    int64 trips = {3}>"""
SMALL = {"x": np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8)}


def run_script(folder):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_US, folder / "reproduce.py"], capture_output=True, text=True
    )


def ops_of(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def model(body, ends="(float[8,8] x) => (float[8,8] y)"):
    return parse(f"g {ends} {WEIGHTS} {{ a = Tanh(x) {body} y = Sin(b) }}")


@pytest.fixture
def reduced(tmp_path, cli):
    """Reduces, and sees that the command and the script both show the fault."""

    def reduced(source, tolerance=None, has_script=True, **options):
        compilation = passlens.compile(source, **options)
        report = compilation.triage(tolerance=tolerance)
        if report.culprit is None and "with_" in options:
            pytest.skip("this version of the tool no longer has the bug")
        done = reduction.reduce(compilation, report, tmp_path / "case")
        assert cli(*shlex.split(done.command)[1:])[0] == 1
        if has_script:
            run = run_script(done.folder)
            assert run.returncode != 0 and "'numpy': " in run.stdout
            assert report.verdict == "invalid" or "FAILED" in run.stderr
        return done

    return reduced


def test_the_script_passes_once_the_bug_is_gone(reduced):
    done = reduced([model("b = Mul(a, two)"), model("b = Mul(a, three)")])
    done.files[1].write_bytes(done.files[0].read_bytes())
    assert (done.after, run_script(done.folder).returncode) == (1, 0)


def test_names_stay_text(reduced, tmp_path):
    name = '"""\n\\\'; import os; os.mkdir("made") # coding: ü'
    models = [model("b = Mul(a, two)"), model("b = Mul(a, three)")]
    for each in models:
        each.graph.node[1].name = each.graph.node[1].output[0] = each.graph.node[2].input[0] = name
    onnx.save(models[1], tmp_path / "it's; $(mkdir made).onnx")
    assert not (reduced([models[0], *tmp_path.glob("it*")]).folder / "made").exists()


def test_an_overflow_that_the_cpu_hides_shows_all_the_same(reduced):
    before = model("s = Mul(a, big) q = Mul(s, s) r = ReduceMean(q) b = Div(a, r)")
    after = model("""s = Mul(a, big) h = Cast<to = 10>(s) q16 = Mul(h, h) r16 = ReduceMean(q16)
        r = Cast<to = 1>(r16) b = Div(a, r)""")
    assert reduced([before, after]).after <= 2


def test_a_fault_in_a_loop_comes_out_of_it(reduced):
    loop = """b = Loop(trips, , a) <body = trip (int64 i, bool go, float[8,8] v) => (bool on, float[8,8] w) {{
        on = Identity(go)  c = Cos(v)  w = Mul(c, {}) }}>"""
    done = reduced([model(loop.format("two")), model(loop.format("three"))])
    assert ops_of(done.files[0]) == ["Mul"]


def test_a_fault_that_only_probes_show_keeps_their_values(reduced):
    done = reduced([model(f"s = Add(x, a) b = {x}") for x in ("Relu(s)", "Clip(s, zero, six)")], inputs=SMALL)
    assert np.load(done.folder / "inputs.npz")["s"].max() > 6


def test_an_inserted_node(reduced):
    assert ops_of(reduced([model("b = Cos(a)"), model("c = Cos(a) b = Mul(c, two)")]).files[1]) != ["Cos"]


def test_rounding_that_adds_up_gets_a_lower_tolerance(reduced):
    ends = "(float[8,8] x) => (float[8,8] y)"
    steps = [(f"v{n}", f"v{n + 1}") for n in range(12)]
    plain = " ".join(f"{b}s = Mul({a}, three) {b} = Sin({b}s)" for a, b in steps)
    halved = " ".join(
        f"{b}s = Mul({a}, three) {b}h = Cast<to = 10>({b}s) {b}f = Sin({b}h) {b} = Cast<to = 1>({b}f)"
        for a, b in steps
    )
    done = reduced([model(f"v0 = Neg(a) {x} b = Neg(v12)", ends) for x in (plain, halved)], tolerance=0.01)
    assert "in place of 0.01" in done.notes[0] and float(done.command.split()[-1]) < 0.01


@pytest.mark.parametrize(("name", "size"), [("negative_pad_conv", 2), ("fusion_swallows_output", 11)])
def test_an_invalid_pair(reduced, name, size):
    assert reduced([BUGS / "pairs" / f"{name}{end}.onnxtxt" for end in ("", ".after")]).after == size


@pytest.mark.parametrize(
    ("tool", "path", "size"),
    [
        ("onnxoptimizer", "onnxoptimizer/projections_of_input", 3),
        ("onnxscript", "onnxscript/dilated_same_pads", 1),
        ("onnxslim", "onnxslim/constant_branch_dropped", 2),
        ("onnxruntime", "onnxruntime_rewrites/relu_clip_double", 2),
    ],
)
def test_a_tool(reduced, tool, path, size):
    pytest.importorskip(tool)
    assert reduced(BUGS / f"{path}.onnxtxt", with_=tool).after <= size


def test_a_kernel_of_a_pair_is_cut_from_the_second_file_alone(reduced):
    path = BUGS / "onnxruntime_kernels" / "l2_overflows.onnxtxt"
    options = {"inputs": path.with_suffix(".npz"), "python": sys.executable, "provider": "cpu"}
    if passlens.compile([path, path], **options).triage().culprit is None:
        pytest.skip("this version of ONNX Runtime no longer has the bug")
    done = reduced([path, path], **options)
    assert (done.after, done.files[0].name) == (1, "reduced.onnx")
    assert f"--with onnxruntime --python {shlex.quote(sys.executable)} --provider cpu" in done.command


def test_recorded_tensors_give_the_region_with_its_inputs_and_result(reduced):
    records = record(np.float16, faults={"t": lambda value: 1.1 * value})
    done = reduced(NETWORK, has_script=False, inputs=INPUTS, tensors=records)
    assert [x.name for x in done.files] == ["reduced.onnx", "inputs.npz", "tensors.npz", "reproduce.sh"]
    assert ops_of(done.files[0]) == ["Tanh"]
    np.testing.assert_array_equal(np.load(done.files[1])["h"], records["h"])
    np.testing.assert_array_equal(np.load(done.files[2])["t"], records["t"])


def test_a_bug_in_the_reducer_does_not_lose_the_verdict(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(reduction.Reducer, "run", lambda *_: 1 / 0)
    status, out, error = cli("triage", "broken_edge", "--reduce", tmp_path / "case", "--json")
    assert (status, json.loads(out)["verdict"]) == (1, "invalid")
    assert "ZeroDivisionError" in error and not (tmp_path / "case").exists()
