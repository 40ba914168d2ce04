import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import passlens
from compiler_core.backend.precision.overrides import read_keep_dtype
from compiler_core.options import KeepDtype
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from compiler_core.triage.reduce.search import shrink
from passlens.analysis.reduce.reduction import reduce
from passlens.analysis.triage import triage
from tests.helpers.ge_writer import small_network, write_stages

WRONG_RULE = '''
from passlens.plugin import constant, op, rule

@rule(op.Relu(op.Mul("x", constant("c"))), step="simplify")
def relu_first(g, x, c):
    """Holds only where c is positive."""
    return g.add("Mul", g.add("Relu", x), c)
'''
WRONG_INFERER = '''
from passlens.plugin import Op, Port

class Twice(Op):
    """Says that it keeps the shape."""
    name = "example.Twice"
    inputs = (Port("X"),)
    def infer(self, site, x):
        return x
    def evaluate(self, site, x):
        return x.repeat(2, axis=0)
'''
PADDED_POOL = """
<ir_version: 8, opset_import: ["" : 13]>
g (float[1,2,4,4] x) => (float[1,2,4,4] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
    a = Abs(x)  n = Neg(a)  p = Pad(n, pads)  m = MaxPool<kernel_shape = [3,3]>(p)  y = Sin(m)
}"""
SIGNED = np.linspace(-2, 3, 16, dtype=np.float32)
X = np.linspace(-1, 2, 32, dtype=np.float32).reshape(2, 16)


def save(path, middle, **weights):
    """`middle` makes `m` of `b`, in a graph with more before, beside and after it."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 17, "example" : 1]>
        g (float[2,16] x) => (float[2,16] y) {{
            a = Sin(x)  b = Add(a, x)  side = Cos(a)  {middle}  t = Neg(m)  y = Add(t, side)
        }}""")
    for node in model.graph.node:
        node.name = node.output[0]
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)
    return path


def write(path, text):
    path.write_text(text)
    return path


def ops_of(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.fixture
def reduced(tmp_path, cli, monkeypatch):
    """Reduces, and runs the command that it gives from another folder."""

    def reduced(source, random_weights=False, **options):
        compilation = passlens.compile(source, **options)
        report = triage(compilation)
        reduction = reduce(compilation, report, tmp_path / "small case", random_weights)
        assert sorted(reduction.folder.iterdir()) == sorted(reduction.files)
        monkeypatch.chdir(tmp_path.parent)

        status, out, _ = cli(*shlex.split(reduction.command)[1:], "--json")
        shown, wanted = json.loads(out)["culprit"], report.culprit.to_json()
        assert status == 1
        assert [shown[key] for key in ("kind", "step", "rule")] == [
            wanted[key] for key in ("kind", "step", "rule")
        ]
        return reduction, report.culprit

    return reduced


@pytest.fixture
def wrong_rule(tmp_path):
    source = save(tmp_path / "model.onnx", "p = Mul(b, c)  m = Relu(p)", c=SIGNED)
    return {"source": source, "plugin": write(tmp_path / "my rule.py", WRONG_RULE), "inputs": {"x": X}}


def test_a_wrong_rule_keeps_its_two_nodes_and_the_tensor_that_reached_them(reduced, wrong_rule, tmp_path):
    reduction, culprit = reduced(**wrong_rule, disable="fuse_kernels", memory_reuse=False)
    assert (culprit.rule, reduction.before, reduction.after) == ("relu_first", 7, 2)
    assert ops_of(reduction.files[0]) == ["Mul", "Relu"]
    onnx.checker.check_model(reduction.files[0], full_check=True)
    np.testing.assert_allclose(np.load(reduction.folder / "inputs.npz")["b"], np.sin(X) + X, atol=1e-6)
    moved = reduction.folder.rename(tmp_path / "moved")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    run = subprocess.run([moved / "reproduce.sh"], capture_output=True, text=True, env=os.environ | path)
    assert (run.returncode, "relu_first" in run.stdout) == (1, True)


def test_options_that_have_no_text_of_their_own_reach_the_command(reduced, wrong_rule):
    kept = KeepDtype(("p",), ("Relu",))
    reduction, _ = reduced(**wrong_rule, keep_dtype=kept, score_weights={"speed": 2}, calibration=[{"x": X}])
    assert read_keep_dtype(reduction.folder / "keep_dtype.txt") == kept and reduction.after == 2
    assert "--keep-dtype keep_dtype.txt" in (reduction.folder / "reproduce.sh").read_text()
    assert "--score-weights speed:2," in reduction.command and "--calibration" not in reduction.command


@pytest.mark.parametrize("read", ["x", "b"])
def test_calibration_stays_only_with_the_inputs_that_it_is_for(
    reduced, wrong_rule, tmp_path, monkeypatch, read
):
    monkeypatch.chdir(tmp_path)
    np.savez("sets.npz", x=X)
    save(wrong_rule["source"], f"p = Mul({read}, c)  m = Relu(p)", c=SIGNED)
    reduction, _ = reduced(**wrong_rule, calibration="sets.npz")
    assert reduction.after == 2
    assert (
        ("--calibration" in reduction.command) == (reduction.folder / "calibration").exists() == (read == "x")
    )


def test_a_plugin_comes_along_with_the_modules_that_it_imports(reduced, wrong_rule, tmp_path):
    write(tmp_path / "op_names.py", "RELU = 'Relu'")
    write(tmp_path / "private.py", "")
    write(wrong_rule["plugin"], "from op_names import RELU" + WRONG_RULE.replace('"Relu"', "RELU"))
    reduction, _ = reduced(**wrong_rule)
    assert sorted(each.name for each in reduction.folder.rglob("*.py")) == ["my rule.py", "op_names.py"]
    assert str(tmp_path) not in (reduction.folder / "reproduce.sh").read_text()


def test_a_plugin_that_reads_a_file_of_its_own_is_named_where_it_is(reduced, wrong_rule, tmp_path):
    write(tmp_path / "table.txt", "")
    reading = "import pathlib\npathlib.Path(__file__).with_name('table.txt').read_text()"
    write(wrong_rule["plugin"], reading + WRONG_RULE)
    reduction, _ = reduced(**wrong_rule)
    assert str(wrong_rule["plugin"]) in reduction.command and "full paths" in reduction.notes[0]


def test_random_weights_take_the_place_of_the_real_ones(reduced, wrong_rule):
    reduction, _ = reduced(**wrong_rule, random_weights=True)
    [weight] = onnx.load(reduction.files[0]).graph.initializer
    assert not np.isin(numpy_helper.to_array(weight), SIGNED).any()
    assert "weights are random" in reduction.notes[0]


def test_real_weights_stay_if_the_failure_needs_them(reduced, wrong_rule, tmp_path):
    picky = WRONG_RULE.replace(
        "    return", "    require((c.value == 3).any(), Reason.WRONG_VALUE, 'no', c)\n    return"
    )
    write(wrong_rule["plugin"], picky.replace("import constant", "import Reason, require, constant"))
    reduction, _ = reduced(**wrong_rule, random_weights=True)
    [weight] = onnx.load(reduction.files[0]).graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(weight), SIGNED)
    assert "did not fail in the same way with random ones" in reduction.notes[0]


def test_the_region_grows_when_the_failure_needs_context(reduced, wrong_rule):
    picky = WRONG_RULE.replace(
        "    return", "    require(x.op == 'Add', Reason.WRONG_VALUE, 'no', x)\n    return"
    )
    write(wrong_rule["plugin"], picky.replace("import constant", "import Reason, require, constant"))
    reduction, _ = reduced(**wrong_rule)
    assert ops_of(reduction.files[0]) == ["Add", "Mul", "Relu"]


def test_an_overflow(reduced, tmp_path):
    source = save(tmp_path / "m.onnx", "p = Mul(b, c)  q = Mul(p, p)  m = Sqrt(q)", c=SIGNED * 100)
    reduction, culprit = reduced(source, inputs={"x": X}, precision="fp16")
    assert (culprit.kind, ops_of(reduction.files[0])) == ("overflow", ["Mul"])
    assert "--precision fp16" in reduction.command


def test_a_wrong_inferer(reduced, tmp_path):
    source = save(tmp_path / "m.onnx", "m = example.Twice(b)")
    reduction, culprit = reduced(source, plugin=write(tmp_path / "twice.py", WRONG_INFERER))
    assert (culprit.kind, ops_of(reduction.files[0])) == ("descriptor-mismatch", ["Twice"])


@pytest.mark.parametrize("sample", ["broken_edge", "broken_inference", "broken_attribute"])
def test_an_invalid_source(reduced, sample):
    assert reduced(sample)[0].after == 1


def test_a_tool(reduced, tmp_path):
    """A Pad with zeros is not MaxPool's own padding, which is −inf."""
    pytest.importorskip("onnxoptimizer")
    source = tmp_path / "m.onnxtxt"
    source.write_text(PADDED_POOL)
    if passlens.compile(source, with_="onnxoptimizer").triage().culprit is None:
        pytest.skip("this version of onnxoptimizer no longer has the bug")
    reduction, _ = reduced(source, with_="onnxoptimizer")
    assert ops_of(reduction.files[0]) == ["Pad", "MaxPool"]
    assert "--with onnxoptimizer" in reduction.command


def test_a_pair_is_cut_at_the_same_places(reduced, tmp_path):
    before = save(tmp_path / "a.onnx", "p = Mul(b, c)  m = Relu(p)", c=SIGNED)
    after = save(tmp_path / "b.onnx", "m = PRelu(b, c)", c=SIGNED)
    reduction, _ = reduced([before, before, after], random_weights=True, inputs={"x": X})
    assert [ops_of(file) for file in reduction.files[:2]] == [["Mul", "Relu"], ["PRelu"]]
    old, new = (numpy_helper.to_array(onnx.load(file).graph.initializer[0]) for file in reduction.files[:2])
    assert np.array_equal(old, new) and not np.array_equal(old, SIGNED)


def test_a_pair_keeps_weights_that_are_its_difference(reduced, tmp_path):
    before = save(tmp_path / "a.onnx", "p = Mul(b, c)  m = Mul(p, c)", c=SIGNED)
    after = save(tmp_path / "b.onnx", "m = Mul(b, c)", c=SIGNED * 2)
    reduction, _ = reduced([before, after], random_weights=True)
    assert [ops_of(file) for file in reduction.files[:2]] == [["Mul", "Mul"], ["Mul"]]
    assert "real weights are kept" in reduction.notes[0]


@pytest.mark.parametrize("onnx_form", [False, True])
def test_ge_dumps_keep_the_two_ops_of_the_edge(reduced, tmp_path, onnx_form):
    stages = small_network()
    pool = next(op for op in stages["Build"] if op.name == "pool")
    pool.takes = {0: replace(pool.outputs[0], dtype="DT_FLOAT")}
    reduction, culprit = reduced(write_stages(tmp_path / "dumps", stages, onnx_form))
    assert (culprit.kind, culprit.step) == ("descriptor-mismatch", "Build")
    graph = passlens.compile(reduction.files[1]).steps[0].graph
    assert [node.op for node in graph] == ["ge.TransData", "ge.MaxPoolV3"]


def test_nothing_is_overwritten_or_left_behind(wrong_rule, tmp_path):
    compilation = passlens.compile(**wrong_rule)
    report, cancel, before = triage(compilation), CancelToken(), sorted(tmp_path.iterdir())
    with pytest.raises(PasslensError, match="is not empty"):
        reduce(compilation, report, tmp_path)
    with pytest.raises(PasslensError, match="is not a folder"):
        reduce(compilation, report, wrong_rule["source"])
    with pytest.raises(PasslensError, match="cannot write"):
        reduce(compilation, report, wrong_rule["source"] / "inside")
    with pytest.raises(PasslensError, match="no culprit"):
        reduce(compilation, replace(report, culprit=None), tmp_path / "out")
    with pytest.raises(PasslensError, match="within 0 s"):
        reduce(compilation, report, tmp_path / "out", seconds=0)
    with pytest.raises(CancelledError):
        reduce(
            compilation,
            report,
            tmp_path / "a" / "b",
            False,
            lambda share, _: share and cancel.cancel(),
            cancel,
        )
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("needed", [{0}, {999}, {3, 500, 501}, set(range(0, 1000, 100))])
def test_shrinking_finds_just_what_is_needed_in_few_trials(needed):
    trials = []
    found = shrink(range(1000), lambda kept: trials.append(kept) or needed <= set(kept))
    assert found == sorted(needed)
    assert len(trials) < 30 * len(needed)


def test_a_failure_that_needs_an_open_size_keeps_it(reduced, tmp_path):
    source = write(
        tmp_path / "m.onnxtxt",
        '<ir_version: 8, opset_import: ["" : 17]> g (float[n] x) => (float[n] y) { a = Cos(x) y = Sin(a) }',
    )
    plugin = """
from passlens.plugin import Reason, op, require, rule

@rule(op.Sin("x"), step="simplify")
def for_open_sizes(g, x):
    "Wrong."
    require(not isinstance(x.shape[0], int), Reason.WRONG_SHAPE, "it is known", x)
    return g.add("Neg", x)
"""
    reduction, _ = reduced(source, plugin=write(tmp_path / "rule.py", plugin), input_shape="x:3")
    [fed] = onnx.load(reduction.files[0]).graph.input
    assert (fed.name, fed.type.tensor_type.shape.dim[0].dim_param) == ("a", "n")


def test_the_command_line_reduces(wrong_rule, tmp_path, cli):
    words = ["triage", wrong_rule["source"], "--plugin", wrong_rule["plugin"], "--reduce", tmp_path / "case"]
    status, out, _ = cli(*words, "--random-weights", "--json")
    assert status == 1
    reduction = json.loads(out)["reduced"]
    assert (reduction["after"], reduction["files"]) == (
        2,
        ["reduced.onnx", "inputs.npz", "plugins", "reproduce.sh"],
    )
