"""Attributes whose default changed between versions: ONNX's, and a plug-in's."""

import numpy as np
import onnx
import pytest

import passlens
from tests.helpers.paths import ROOT

PLUGIN = ROOT / "docs/examples/leak.py"
X = {"x": np.float32([-10, 10])}


def model(node, opset=17, shape="2", example=1, more=""):
    head = f'<ir_version: 8, opset_import: ["" : {opset}, "example" : {example}]>'
    return onnx.parser.parse_model(f"{head} g (float[{shape}] x{more}) => (y) {{ [n] y = {node} }}")


def warned(source, **options):
    found = passlens.compile(source, **options).diagnostics
    assert not any(each.is_error for each in found)
    return [(x.node, x.where, x.message) for x in found if x.code == "changed-default"]


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 12])
def test_an_old_node_is_named_once(op, opset):
    [(node, where, message)] = warned(model(f"{op} (x)", opset, "2,3,4"))
    assert (node, where) == ("n", "axis")
    assert f"is 1 in the model's opset {opset} but -1 from opset 13 on" in message


@pytest.mark.parametrize(
    "source",
    [
        model("Softmax <axis = 1> (x)", 11, "2,3,4"),
        model("Softmax (x)", 13, "2,3,4"),
        model("Softmax (x)", 11, "2,3"),
        model("Clip (x)", 9),
        model("GridSample (x, grid)", 16, "1,1,4,4", more=", float[1,2,2,2] grid"),
    ],
    ids=["given", "new", "same-axis", "became-an-input", "respelled"],
)
def test_a_node_whose_meaning_is_safe_is_not(source):
    assert warned(source) == []


@pytest.mark.parametrize(("version", "slope"), [(1, 0.2), (2, 0.01), (5, 0.01)])
def test_a_plugins_op_keeps_the_default_of_its_version(version, slope):
    source = model("example.Leak (x)", example=version)
    assert [each[:2] for each in warned(source, plugin=PLUGIN)] == [("n", "slope")] * (version == 1)
    compilation = passlens.compile(source, plugin=PLUGIN, precision="origin")
    exported = [compilation.export(after=step) for step in ("import", "fuse_ops")]
    for each in (compilation, *(passlens.compile(x, plugin=PLUGIN, precision="origin") for x in exported)):
        for step in ("import", None):
            assert each.run(X, step)["y"] == pytest.approx([-10 * slope, 10])


def test_a_node_that_a_rule_makes_is_exported_at_the_newest_version(tmp_path):
    rule = '@rule(op.LeakyRelu("x"))\ndef leak(g, x): return g.add("example.Leak", x)'
    (tmp_path / "rule.py").write_text(f"from passlens.plugin import op, rule\n{rule}")
    exported = passlens.compile(model("LeakyRelu (x)"), plugin=[PLUGIN, tmp_path / "rule.py"]).export()
    assert [node.op_type for node in exported.graph.node] == ["Leak"]
    assert passlens.compile(exported, plugin=PLUGIN).run(X, "import")["y"] == pytest.approx([-0.1, 10])


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (model("Softmax (x)", 11, "2,3,4"), model("Softmax (x)", 13, "2,3,4"), "diverged"),
        (
            model("Softmax <axis = 1> (x)", 11, "2,3,4"),
            model("Softmax <axis = 1> (x)", 13, "2,3,4"),
            "diverged",
        ),
        (model("Softmax (x)", 11, "2,3"), model("Softmax (x)", 13, "2,3"), "ok"),
        (model("Relu (x)", 11), model("Relu (x)", 17), "ok"),
    ],
)
def test_triage_runs_a_step_that_only_raises_the_opset(old, new, verdict):
    report = passlens.compile([old, new]).triage()
    assert report.verdict == verdict
    assert verdict == "ok" or (
        report.culprit.nodes == ("n",) and "the opset 11 → 13" in report.culprit.message
    )


def test_triage_runs_a_step_that_only_raises_a_plugins_version():
    steps = [model("example.Leak (x)", example=version) for version in (1, 2)]
    assert passlens.compile(steps, plugin=PLUGIN).triage(X).culprit.nodes == ("n",)
