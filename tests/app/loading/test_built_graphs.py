"""Built graphs as a user meets them: scripts, weights, plug-in ops, export and the samples."""

import io
import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from werkzeug.datastructures import FileStorage

import passlens
from compiler_core.ir.external_weights import ExternalWeight
from passlens import BufferType, Graph, PasslensError, TensorType, ops
from passlens.plugin import Op, Port
from passlens.session.uploads import read_upload
from tests.helpers.building import built, floats
from tests.helpers.paths import ROOT
from tests.helpers.support import distance, run_onnxruntime

DOCS = ROOT / "docs"
X, W = floats(2, 4), floats(4, 3)
SCRIPT = """\
import numpy as np
from passlens import Graph, TensorType, ops
print("building")
with Graph("block") as g:
    x = g.input("x", "float32", ["batch", 4])
    with g.scope("dense"):
        y = x @ ops.constant_external("w", TensorType("float32", [4, 3]))
    g.output(y=ops.relu(y))
"""


@pytest.fixture
def script(tmp_path):
    def script(text=SCRIPT):
        (tmp_path / "model.py").write_text(text, encoding="utf-8")
        return tmp_path / "model.py"

    return script


def dense(dtype="float32"):
    return built(lambda x: x @ ops.constant_external("w", TensorType(dtype, [4, 3])), X)


def test_the_command_line_runs_a_script_with_its_weights(script, tmp_path, cli):
    np.savez(tmp_path / "w.npz", w=W)
    np.savez(tmp_path / "x.npz", x=X)
    given = ["--weights", tmp_path / "w.npz", "--inputs", tmp_path / "x.npz", "--precision", "origin"]
    assert cli("run", script(), *given, "-o", tmp_path / "y.npz")[0] == 0
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], np.maximum(X @ W, 0), atol=1e-6)
    status, out, _ = cli("compile", script(), "--json")
    assert status == 0
    assert "unbound-weights" in [each["code"] for each in json.loads(out)["diagnostics"]]


def test_nodes_keep_their_line_and_scope_through_the_passes(script):
    steps = passlens.compile(script()).steps
    assert [(node.line, node.scope) for node in steps[0].graph.operators] == [
        ("model.py:7", ("dense",)),
        ("model.py:8", ()),
    ]
    assert {node.line for node in steps[-1].graph.operators if node.origins} <= {"model.py:7", "model.py:8"}


def test_a_script_may_bring_weights_and_options(script):
    ones = 'weights = {"w": np.ones((4, 3), "float32")}\n'
    x = {"x": np.ones((1, 4), np.float32)}
    assert passlens.compile(script(SCRIPT + ones)).run(x)["y"].tolist() == [[4, 4, 4]]
    assert not passlens.compile(script(SCRIPT + ones), weights={"w": W * 0}).run(x)["y"].any()
    shown = 'import passlens\npasslens.compile(g, device="toy", weights=weights).show()\nraise SystemExit(3)'
    compilation = passlens.compile(script(SCRIPT + ones + shown), precision="origin")
    assert (compilation.settings.device, compilation.settings.precision) == ("toy", "origin")
    assert compilation.run(x)["y"].tolist() == [[4, 4, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SCRIPT.replace("[4, 3]", "[5, 3]"), r"model.py:7: .*MatMul"),
        (SCRIPT.replace("ops.relu", "relu"), "model.py:8: NameError"),
        (SCRIPT.replace("g.output", "dict"), r"end it with output\(\)"),
        ("x = (", "model.py:1: syntax error"),
        ("x = 1", "builds no graph"),
    ],
)
def test_a_wrong_script_gets_one_message(script, cli, text, message):
    status, _, error = cli("compile", script(text))
    assert status == 2
    assert re.search(message, error)
    assert "Traceback" not in error


@pytest.mark.parametrize("names", [["model.py"], ["MODEL.PY"], ["a.py", "b.py"], ["model.py", "b.onnxtxt"]])
def test_an_uploaded_script_is_never_run(tmp_path, names):
    text = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{SCRIPT}".encode()
    with pytest.raises(PasslensError):
        read_upload([FileStorage(io.BytesIO(text), name) for name in names])
    assert not (tmp_path / "ran").exists()


def stored(kind, folder, **arrays):
    if kind == "dict":
        return arrays
    path = folder / f"weights.{kind}"
    np.savez(path, **arrays) if kind == "npz" else save_file(arrays, path)
    return path


@pytest.mark.parametrize("kind", ["dict", "npz", "safetensors"])
def test_weights_are_bound_by_name(tmp_path, kind):
    for weight in (W, W.astype(np.float16), W.astype(ml_dtypes.bfloat16), (W * 9).astype(np.int8)):
        weights = stored(kind, tmp_path, w=weight, spare=X)
        [y] = (
            passlens.compile(dense(weight.dtype), weights=weights, precision="origin").run({"x0": X}).values()
        )
        np.testing.assert_allclose(y, X @ weight.astype(np.float32), atol=1e-5)
    for wrong, message in [({"W": W}, "lacks the weight w"), ({"w": X}, "declares"), ({"w": W > 0}, "bool")]:
        with pytest.raises(PasslensError, match=message):
            passlens.compile(dense(), weights=stored(kind, tmp_path, **wrong))


@pytest.mark.parametrize("kind", ["npz", "safetensors"])
def test_a_corrupted_file_of_weights_is_named(tmp_path, kind):
    path = stored(kind, tmp_path, w=W)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(PasslensError, match=f"cannot read .*weights.{kind}"):
        passlens.compile(dense(), weights=path)


def test_another_tool_is_given_a_scripts_graph(tmp_path):
    (path := tmp_path / "m.py").write_text(
        'from passlens import Graph\nwith Graph("g") as g: g.output(y=-g.input("x", "float32", [2, 4]))'
    )
    compilation = passlens.compile(path, with_="onnxruntime")
    assert compilation.diagnostics == [] and len(compilation.steps) > 1
    np.testing.assert_array_equal(compilation.run({"x": X})["y"], -X)


def test_built_graphs_are_checked_as_another_compilers_steps(tmp_path):
    right, wrong = built(lambda x: ops.relu(x @ W), X), built(lambda x: ops.abs(x @ W), X)
    passlens.compile(right).export(tmp_path / "right.onnx")
    assert passlens.compile([right, tmp_path / "right.onnx"]).triage().verdict == "ok"
    assert passlens.compile([right, wrong]).triage().culprit.step == "step_1"


def test_a_weight_is_aligned():
    weight = ExternalWeight("w", TensorType("float32", [4, 3]).desc, align=4096).bound(lambda: W)
    assert weight.load().ctypes.data % 4096 == 0
    np.testing.assert_array_equal(weight.load(), W)


def test_without_weights_it_simulates_but_gives_no_numbers():
    compilation = passlens.compile(dense())
    assert compilation.simulate().latency_us > 0
    for use in (compilation.run, compilation.export, compilation.triage):
        with pytest.raises(PasslensError, match="no values for the weight w"):
            use()


class Cube(Op):
    inputs = (Port("X"),)

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return x**3


def test_a_custom_op_is_a_class_or_a_plug_ins_name(tmp_path):
    plugin = tmp_path / "plugin.py"
    source = Path(__file__).read_text(encoding="utf-8")
    plugin.write_text(
        "from passlens.plugin import Op, Port\n" + re.search(r"(?s)class Cube.*?\*\*3", source)[0]
    )
    by_name = built(lambda x: ops.custom("Cube", None, [x], [x.type]), X)
    by_class = built(lambda x: ops.custom(Cube, None, [x], [x.type]), X)
    for compilation in (passlens.compile(by_name, plugin=[plugin]), passlens.compile(by_class)):
        np.testing.assert_allclose(compilation.run({"x0": X})["output0"], X**3, rtol=1e-2)
        with pytest.raises(PasslensError, match=r"ONNX has no op like Cube .*test_built_graphs.py:\d+"):
            compilation.export()
    assert [each.code for each in passlens.compile(by_name).diagnostics if each.is_error] == ["unknown-op"]


def test_an_export_that_fails_names_the_op_and_writes_nothing(tmp_path):
    with Graph("state") as g:
        g.output(ops.buffer_load(ops.buffer_create(BufferType("float32", [2]))))
    with pytest.raises(PasslensError, match="ONNX has no buffers"):
        passlens.compile(g).export(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("resnet", 11_689_512), ("mobilenet_v2", 3_504_872), ("transformer_encoder", 3_449_346)],
)
def test_the_networks_match_onnx_runtime(name, parameters):
    """The first two counts are torchvision's, which leave out BatchNorm's statistics."""
    compilation = passlens.compile(name)
    graph, inputs = compilation.steps[0].graph, compilation.input_values()
    weights = [node.desc() for node in graph if node.op == "Constant" and node.desc().dtype.is_float]
    statistics = sum(2 * node.desc().shape[1] for node in graph if node.op == "BatchNormalization")
    assert sum(np.prod(each.shape) for each in weights if each.shape) - statistics == parameters
    [expected] = run_onnxruntime(compilation.export(after="import"), inputs).values()
    [actual] = compilation.run(inputs).values()
    assert 0.01 < expected.std() < 100
    assert distance(actual, expected) < 1e-2


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("passlens.api.Compilation.show", lambda self: self.simulate())
    page = (DOCS / "how-to/build-graphs.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(compile(example, "model.py", "exec"), names)
    assert names["message"] in page
    manual = (DOCS / "reference/python.md").read_text(encoding="utf-8")
    assert [name for name in ops.__all__ if not re.search(rf"\b{name}\b", manual)] == []
