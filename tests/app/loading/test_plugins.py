"""Runs the examples of docs/how-to/plugins.md, and plug-ins that go wrong."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import passlens
from tests.helpers.paths import ROOT
from tests.helpers.support import assert_sound_trace, parse

DOCS = ROOT / "docs"
EXAMPLES = DOCS / "examples"
X = {"x": np.array([-3, 0, 1.5], np.float32)}
CUSTOM = parse(
    """<ir_version: 9, opset_import: ["" : 18, "example" : 1]>
    g (float[3] x) => (float[3] y) { y = example.SquarePlus (x) }"""
)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_the_manual_shows_each_example_whole_or_links_to_it(path):
    text, page = path.read_text(encoding="utf-8"), (DOCS / "how-to/plugins.md").read_text(encoding="utf-8")
    assert text in page or f"(../examples/{path.name})" in page
    assert text.count("\n") < 30


def test_an_op_and_its_kernel_join_one_compilation_only():
    compilation = passlens.compile(CUSTOM, plugin=EXAMPLES / "square_plus.py", precision="origin")
    assert_sound_trace(compilation)
    assert compilation.run(X, arena=True)["y"] == pytest.approx([0.302776, 1, 2], abs=1e-6)
    assert [(each.unit, each.op) for each in compilation.simulate().kernels] == [
        ("vector", "example.SquarePlus")
    ]
    assert [each.code for each in passlens.compile(CUSTOM).diagnostics] == ["unknown-op"]


def test_a_rule_fires_refuses_and_can_be_switched_off():
    model = parse(
        """g (float[3] x) => (float[3] y) <float two = {2}, float three = {3}>
        { a = Pow (x, two)  y = Pow (a, three) }"""
    )
    compilation = passlens.compile(model, plugin=[EXAMPLES / "square.py"], precision="origin")
    counts = compilation.trace["simplify"].rule_counts[0]
    assert (counts.rule.name, counts.matched, counts.applied) == ("square_by_multiplying", 2, 1)
    assert compilation.run(X)["y"] == pytest.approx(X["x"] ** 6)
    off = passlens.compile(model, plugin=EXAMPLES / "square.py", disable="square_by_multiplying")
    assert off.trace["simplify"].rewrites == ()


def test_a_pass_becomes_a_step():
    compilation = passlens.compile(
        parse("g (float[3] x) => (float[3] y) { y = Log (x) }"), plugin=EXAMPLES / "guard_logs.py"
    )
    assert_sound_trace(compilation)
    assert compilation.trace.index("guard_logs") == compilation.trace.index("simplify") + 1
    assert np.isnan(compilation.run(X, after="simplify")["y"][0])
    assert compilation.run(X, after="guard_logs")["y"][0] == pytest.approx(np.log(3))


def broken(tmp_path, example, old, new):
    """A copy of an example with one line changed, and that line's place."""
    text = (EXAMPLES / example).read_text(encoding="utf-8")
    path = tmp_path / "broken.py"
    path.write_text(text.replace(old, new), encoding="utf-8")
    return path, f"broken.py:{text[: text.index(old)].count(chr(10)) + 1}"


@pytest.mark.parametrize("line", ["import no_such_module", "def broken(:", "raise SystemExit(3)"])
def test_a_file_that_does_not_load_is_reported_with_its_line(tmp_path, line):
    path, place = broken(tmp_path, "square_plus.py", "import numpy as np", line)
    with pytest.raises(passlens.PasslensError, match=place):
        passlens.compile(CUSTOM, plugin=path)


def test_an_inferer_that_raises_is_a_diagnostic_with_its_line(tmp_path):
    path, place = broken(tmp_path, "square_plus.py", "return x\n", "return x.nothing\n")
    [diagnostic] = passlens.compile(CUSTOM, plugin=path).diagnostics
    assert diagnostic.code == "inference-failed" and place in diagnostic.message


def test_an_evaluation_that_raises_is_reported_with_its_line(tmp_path):
    path, place = broken(tmp_path, "square_plus.py", 'site["b"]', "np.ones(7)")
    with pytest.raises(passlens.PasslensError, match=place):
        passlens.compile(CUSTOM, plugin=path).run(X)


def test_a_pass_that_raises_fails_its_step_and_keeps_the_earlier_ones(tmp_path):
    path, place = broken(tmp_path, "guard_logs.py", "near=log", "near=None")
    compilation = passlens.compile(parse("g (float[3] x) => (float[3] y) { y = Log (x) }"), plugin=path)
    assert place in compilation.trace["guard_logs"].reason
    assert compilation.run(X, after="simplify")["y"][2] == pytest.approx(np.log(1.5))


@pytest.mark.parametrize("step", ["schedule", "plan_memory"])
def test_a_pass_cannot_leave_a_stale_program_behind(tmp_path, step):
    path, _ = broken(tmp_path, "guard_logs.py", '"simplify"', f'"{step}"')
    compilation = passlens.compile(parse("g (float[3] x) => (float[3] y) { y = Log (x) }"), plugin=path)
    assert "guard_logs changed the graph after schedule" in compilation.trace["guard_logs"].reason


def test_a_pass_that_breaks_the_graph_is_caught_by_validation(tmp_path):
    path, _ = broken(tmp_path, "guard_logs.py", '"Abs"', '"Not"')
    compilation = passlens.compile(parse("g (float[3] x) => (float[3] y) { y = Log (x) }"), plugin=path)
    assert [(each.step, each.code) for each in compilation.diagnostics] == [("guard_logs", "input-dtype")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"simplify"', '"simplfy"', "did you mean simplify"),
        ('"simplify"', '"place"', "place takes no rules"),
        ("square_by_multiplying", "silu", "the name silu is taken"),
        ("square_by_multiplying", "_hidden", "defines no op, kernel, rule or pass"),
    ],
)
def test_a_rule_that_has_no_place_is_an_error(tmp_path, old, new, message):
    with pytest.raises(passlens.PasslensError, match=message):
        passlens.compile("tour", plugin=broken(tmp_path, "square.py", old, new)[0])


def test_a_plugin_imports_a_module_beside_it(tmp_path):
    (tmp_path / "step_names.py").write_text("NAME = 'borrowed'\n")
    (tmp_path / "plugin.py").write_text(
        "from passlens.plugin import Pass\nfrom step_names import NAME\nclass NoOp(Pass):\n    name = NAME\n"
    )

    def steps(_):
        return [step.name for step in passlens.compile("conv_bn_relu", plugin=tmp_path / "plugin.py").steps]

    with ThreadPoolExecutor(4) as threads:  # as a server does
        assert all("borrowed" in each for each in threads.map(steps, range(8)))
