"""Triage of our own passes and of plug-ins."""

import runpy
from textwrap import dedent

import numpy as np
import pytest

import passlens
from compiler_core.support.errors import CancelledError, CancelToken
from passlens.analysis.triage import triage
from tests.helpers.branching_graphs import branching_graph, random_options
from tests.helpers.paths import KNOWN_FAULTS, ROOT
from tests.helpers.random_graphs import random_graph
from tests.helpers.support import parse

FAULTS, KNOWN = ROOT / "benchmarks" / "faults", KNOWN_FAULTS


@pytest.fixture
def check(tmp_path):
    def check(text, plugin=None, tolerance=None, expected=None, precision="origin", **options):
        if plugin:
            options["plugin"] = tmp_path / "plugin.py"
            options["plugin"].write_text(
                "import numpy as np\nfrom passlens.plugin import *\n" + dedent(plugin)
            )
        compilation = passlens.compile(parse(text), precision=precision, **options)
        return compilation.triage(expected=expected, tolerance=tolerance)

    return check


def named(report):
    return report.culprit and (report.culprit.step, report.culprit.rule, report.culprit.kind)


def floats(*values):
    return np.array(values, np.float32)


# No false alarms


@pytest.mark.parametrize("precision", ["origin", "mixed"])
@pytest.mark.parametrize("name", [path.stem for path in sorted(KNOWN.glob("*.onnxtxt"))])
def test_graphs_that_fool_other_compilers_raise_no_alarm(name, precision):
    report = passlens.compile(KNOWN / f"{name}.onnxtxt", precision=precision).triage(KNOWN / f"{name}.npz")
    assert report.verdict == ("unchecked" if name == "two_random_draws" else "ok")


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_raise_no_alarm(seed):
    model, inputs = random_graph(seed)
    compilation = passlens.compile(model, inputs=inputs, precision=("origin", "mixed")[seed % 2])
    is_valid = not any(each.is_error for each in compilation.diagnostics)
    assert compilation.triage().verdict == ("ok" if is_valid else "invalid")


@pytest.mark.parametrize("seed", range(8))
def test_graphs_with_branches_raise_no_alarm(seed):
    model, inputs = branching_graph(seed)
    report = passlens.compile(model, inputs=inputs, **random_options(seed)).triage()
    assert report.culprit is None
    assert all("does not run" in each.reason for each in report.unchecked)


CANCELS = """g (float[64] x) => (float[64] y) <float a = {4096.1}, float b = {-4096}> {
    t = Add(x, a)  y = Add(t, b) }"""


def test_a_rewrite_that_rounds_less_than_the_source_is_right(check):
    plugin = """
        @rule(op.Add(op.Add("x", constant("a")), constant("b")), step="simplify")
        def add_constants(g, x, a, b):
            return g.add("Add", x, g.constant(a.value + b.value))
    """
    assert check(CANCELS, plugin).verdict == "ok"
    assert (
        named(check(CANCELS, plugin.replace("b.value)", "b.value + np.float32(0.1))")))[1] == "add_constants"
    )


def test_a_result_that_is_only_rounding_noise_raises_no_alarm(check):
    text = """g (float[9, 1] x) => (float[9, 1] y) <int64[1] last = {1}> {
        e = Exp(x)  s = ReduceSum(e, last)  l = Log(s)  y = Sub(x, l) }"""
    plugin = """
        @rule(op.Sub("x", op.Log(op.ReduceSum(op.Exp("x")))), step="simplify")
        def stable(g, x):
            return g.add("LogSoftmax", x)
    """
    report = check(text, plugin)
    assert report.culprit is None or report.culprit.kind == "accumulated-rounding"


def test_a_pass_may_scale_here_and_scale_back_there(check):
    text = """g (float[8] x) => (float[8] y) <float a = {3}, float b = {5}> {
        t = Mul(x, a)  u = Relu(t)  y = Mul(u, b) }"""
    plugin = """
        class Balance(Pass):
            name, after = "balance", "prune"
            def run(self, editor, context):
                for node, factor in zip([n for n in editor.nodes.values() if n.op == "Constant"], (2, 0.5)):
                    value = np.asarray(node.weight.load() * np.float32(factor))
                    editor.update(node.id, attrs={"value": node.weight.of(value)})
    """
    assert check(text, plugin).verdict == "ok"
    assert named(check(text, plugin.replace("0.5", "0.51"))) == ("balance", "balance", "wrong-rewrite")


# Wrong rewrites


IN_CONVOLUTIONS = """
    fold_mean_unscaled fold_flipped_kernel fold_one_weight_lost fold_in_half relu_as_abs relu_before_sum
    mean_as_sum residual_dropped rule_that_raises kernel_leaky_relu kernel_residual_after_activation
    kernel_output_short kernel_wrong_when_packed scaled_up scaled_down plan_all_at_zero
    plan_buffers_too_small events_dropped
"""
SAMPLE_FOR = dict.fromkeys(IN_CONVOLUTIONS.split(), "residual_net")
SAMPLE_FOR |= dict.fromkeys(("softmax_wrong_axis", "square_as_abs"), "attention_block")


@pytest.mark.parametrize(("name", "sample"), SAMPLE_FOR.items())
def test_a_planted_fault_is_named(name, sample):
    fault = runpy.run_path(FAULTS / f"{name}.py")
    report = passlens.compile(sample, plugin=FAULTS / f"{name}.py", **fault.get("OPTIONS", {})).triage()
    assert named(report) == fault["CULPRIT"]


def test_the_culprit_has_the_nodes_of_the_source_and_a_way_round():
    plugin = FAULTS / "fold_mean_unscaled.py"
    culprit = passlens.compile("residual_net", plugin=plugin).triage().culprit
    assert (culprit.nodes, culprit.tensor, culprit.rewrite) == (("stem/conv", "stem/bn"), "stem_bn", 0)
    assert "--disable fold_mean_unscaled" in culprit.advice
    assert passlens.compile("residual_net", plugin=plugin, disable=culprit.switches).triage().verdict == "ok"


DROP_NEG = """
    @rule(op.Neg("x"), step="simplify")
    def drop_neg(g, x):
        return x
"""


def test_a_fault_that_no_output_shows_is_found(check):
    report = check("g (float[8] x) => (float[8] y) { [neg] t = Neg(x)  y = Abs(t) }", DROP_NEG)
    assert named(report) == ("simplify", "drop_neg", "wrong-rewrite")
    assert (report.culprit.nodes, report.culprit.tensor) == (("neg",), "t")


def test_one_wrong_element_beside_a_mask_is_found(check):
    text = "g (float[4] x) => (float[4] y) <float[4] m = {0, -3e38, -3e38, -3e38}> { y = Add(x, m) }"
    plugin = """
        @rule(op.Add("x", constant("m")), step="simplify")
        def scale_too(g, x, m):
            return g.add("Sum", x, x, m)
    """
    assert named(check(text, plugin))[1] == "scale_too"


def test_the_earliest_of_two_faults_is_named_though_it_runs_later(check):
    plugin = (
        DROP_NEG
        + """
    @rule(op.Sin("x"))
    def drop_sin(g, x):
        return x
    """
    )
    assert named(check("g (float[8] x) => (float[8] y) { t = Sin(x)  y = Neg(t) }", plugin))[1] == "drop_neg"


def test_generated_inputs_are_also_tried_large(check):
    text = "g (float[64] x) => (float[64] y) <float a = {0}, float b = {6}> { y = Clip(x, a, b) }"
    report = check(text, (FAULTS / "relu6_as_relu.py").read_text(encoding="utf-8"))
    assert named(report)[1] == "relu6_as_relu"
    assert report.inputs["x"].max() > 6


BRANCHES = """g (float[8] x, bool c) => (float[8] y) {
    [choose] y = If(c) <then_branch = a () => (float[8] p) { [neg] t = Neg(x)  p = Abs(t) },
                        else_branch = b () => (float[8] q) { q = Sin(x) }> }"""


def test_a_rewrite_in_a_branch_is_checked_whether_it_runs_or_not(check):
    x = floats(*range(8))
    taken = check(BRANCHES, DROP_NEG, inputs={"x": x, "c": np.array(True)})
    assert (named(taken)[1], taken.culprit.nodes) == ("drop_neg", ("neg",))
    other = check(BRANCHES, DROP_NEG, inputs={"x": x, "c": np.array(False)})
    assert (named(other)[1], other.culprit.nodes) == ("drop_neg", ("neg",))
    assert "given others too" in other.notes[0]


def test_a_branch_that_no_rule_changed_need_not_run(check):
    text = BRANCHES.replace("[neg] t = Neg(x)  p = Abs(t)", "p = Abs(x)")
    assert check(text, inputs={"x": floats(*range(8)), "c": np.array(False)}).verdict == "ok"


def test_a_rewrite_in_a_loop_is_checked_on_late_trips_too(check):
    text = """g (float[2] x) => (float[2] y) <int64 n = {11}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t) <float one = {1}> {
            d = Identity(c)  u = Sub(s, one)  t = Relu(u) }> }"""
    plugin = DROP_NEG.replace("Neg", "Relu")
    report = check(text, plugin, inputs={"x": floats(20, 10)})
    assert (named(report)[1], report.notes) == ("drop_neg", ())
    assert "given others too" in check(text, plugin, inputs={"x": floats(20, 20)}).notes[0]


def test_an_inferer_that_is_wrong_only_for_known_sizes_is_named(check):
    plugin = """
        class Same(Op):
            name, inputs = "test.Same", (Port("X"),)
            def infer(self, site, x):
                return x.with_shape((x.shape[0] - 1 if isinstance(x.shape[0], int) else UNKNOWN,))
            def evaluate(self, site, x):
                return x
    """
    text = """<ir_version: 10, opset_import: ["" : 18, "test" : 1]>
        g (float[n] x) => (float[?] y) { y = test.Same(x) }"""
    assert named(check(text, plugin)) == ("specialize", "bind_input_sizes", "descriptor-mismatch")


def test_a_refusal_for_a_changed_descriptor_is_told(check):
    plugin = DROP_NEG.replace("return x", 'return g.add("ReduceSum", x)')
    report = check("g (float[8] x) => (float[8] y) { y = Neg(x) }", plugin)
    assert report.verdict == "ok"
    assert "refused drop_neg" in report.notes[0]


# Precision


def test_an_overflow_is_named_though_the_output_is_finite():
    source = KNOWN / "square_overflows_fp16.onnxtxt"
    compilation = passlens.compile(
        source, precision="fp16", disable="recognize", inputs=source.with_suffix(".npz")
    )
    assert np.isfinite(compilation.run()["y"]).all()
    culprit = compilation.triage().culprit
    assert (culprit.step, culprit.kind) == ("assign_precision", "overflow")
    assert compilation.steps[0].graph.find(culprit.nodes[0]).op in ("Pow", "Mul")


def test_an_overflow_that_makes_nan_is_named():
    source = KNOWN / "mask_overflows_fp16.onnxtxt"
    culprit = passlens.compile(source, precision="fp16").triage(source.with_suffix(".npz")).culprit
    assert (culprit.kind, culprit.tensor) == ("overflow", "big")


def test_a_mask_that_softmax_swallows_is_harmless(check):
    text = """g (float[2, 4] x) => (float[2, 4] y) <float[4] m = {0, 0, -1e9, -1e9}> {
        t = Add(x, m)  y = Softmax(t) }"""
    report = check(text, precision="fp16")
    assert (report.verdict, report.notes) == ("ok", ())


def test_a_flushed_epsilon_is_an_underflow(check):
    text = "g (float[2] x) => (float[2] y) <float eps = {1e-12}> { t = Add(x, eps)  y = Log(t) }"
    report = check(text, precision="fp16", inputs={"x": floats(0, 2)})
    assert (report.culprit.kind, report.culprit.step) == ("underflow", "assign_precision")


def test_an_underflow_is_named_though_its_reader_is_in_float32(check, tmp_path):
    text = "g (float[3] x) => (float[3] y) { [soft] s = Softmax(x)  [log] y = Log(s) }"
    (tmp_path / "keep.txt").write_text("log")
    report = check(text, precision="fp16", keep_dtype=tmp_path / "keep.txt", inputs={"x": floats(0, 1, -30)})
    assert (report.culprit.kind, report.culprit.tensor) == ("underflow", "s")


def test_rounding_that_a_node_magnifies_names_its_producer_too(check):
    text = "g (float[64] x) => (float[64] y) <float k = {999}> { [angle] t = Mul(x, k)  [cos] y = Cos(t) }"
    assert set(check(text, precision="fp16").culprit.nodes) == {"angle", "cos"}


def test_tiny_values_that_do_not_matter_are_no_underflow(check):
    text = "g (float[8] x) => (float[8] y) <float k = {1e-9}> { t = Mul(x, k)  u = Sin(t)  y = Add(u, x) }"
    assert check(text, precision="fp16").verdict == "ok"


def test_rounding_is_a_culprit_only_beyond_the_tolerance(check):
    text = """g (float[64] x) => (float[64] y) <float a = {500}> {
        t = Add(x, a)  u = Abs(t)  [back] y = Sub(u, a) }"""
    report = check(text, precision="fp16")
    assert named(report) == ("assign_precision", "lower_region", "accumulated-rounding")
    assert report.culprit.nodes[0] == "back"
    assert check(text, precision="fp16", tolerance=0.5).verdict == "ok"


# What cannot be checked, and what the user expects


@pytest.mark.parametrize(
    ("sample", "verdict"), [("broken_unknown_op", "unchecked"), ("broken_attribute", "invalid")]
)
def test_a_graph_that_cannot_run_is_never_fine(sample, verdict):
    assert passlens.compile(sample).triage().verdict == verdict


def test_nan_in_the_source_is_told(check):
    text = "g (float[2] x) => (float[2] y) { y = Log(x) }"
    assert check(text).notes == ()
    assert "1 of 2" in check(text, inputs={"x": floats(1, -1)}).notes[0]
    assert check(text, inputs={"x": floats(-1, -1)}).verdict == "unchecked"


def test_expected_outputs_are_compared_with_the_source(check):
    text, inputs = "g (float[2] x) => (float[2] y) { [last] y = Neg(x) }", {"x": floats(1, 2)}
    assert check(text, inputs=inputs, expected={"y": floats(-1, -2)}).verdict == "ok"
    for wrong in (floats(-1, 2), floats(-1, -2, 0)):
        report = check(text, inputs=inputs, expected={"y": wrong})
        assert (named(report), report.culprit.nodes) == (("import", None, "unexpected-output"), ("last",))


def test_neither_a_mask_nor_a_large_index_drowns_an_unexpected_output(check):
    text, x = (
        "g (float[3] x) => (float[3] y, int64[3] i) { y = Neg(x)  i = Cast<to = 7>(x) }",
        floats(1, 2, 1e9),
    )
    assert "expected" in check(text, inputs={"x": x}, expected={"y": -x}).notes[0]
    for wrong in ({"y": floats(7, 7, -1e9)}, {"i": np.array([1, 3, 10**9])}):
        assert check(text, inputs={"x": x}, expected=wrong).culprit.kind == "unexpected-output"


def test_an_overflow_that_only_a_fusion_prevents_is_told():
    source = KNOWN / "square_overflows_fp16.onnxtxt"
    report = passlens.compile(source, precision="fp16").triage(source.with_suffix(".npz"))
    assert report.verdict == "ok"
    assert "beyond float16" in report.notes[0]


def test_inputs_of_other_sizes_are_compiled_for():
    compilation = passlens.compile(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    assert compilation.triage({"x": floats(1, 2, 3)}).verdict == "ok"


def test_it_tells_its_progress_and_can_be_cancelled():
    compilation, shares, token = passlens.compile("residual_net"), [], CancelToken()
    triage(compilation, progress=lambda share, what: shares.append(share))
    assert shares == sorted(shares)
    assert shares[-1] > 0.8
    with pytest.raises(CancelledError):
        triage(compilation, progress=lambda share, what: share > 0.1 and token.cancel(), cancel=token)


@pytest.mark.parametrize(
    "body",
    [
        "(float[50] x) => (float[50] y) { t = Identity(x)  y = Sqrt(t) }",
        "(float[50] x) => (float[50] y) { y = Acos(x) }",
        "(float[2, 3] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }",
        "(float[9] x, int64[1] k) => (float[?] y) { y, i = TopK(x, k) }",
        "(float[3, 9] x, int64[3, 4] i) => (float[3, 4] y) { y = GatherElements<axis = 0>(x, i) }",
        "(int32[50] a, int32[50] b) => (int32[50] y) { y = Div(a, b) }",
    ],
)
def test_generated_inputs_suit_the_model(check, body):
    report = check(f"g {body}")
    assert (report.verdict, report.notes) == ("ok", ())


def test_sizes_that_were_guessed_wrongly_are_no_compilers_fault():
    model = parse("g (float[n,4] x) => (float[6,4] y) <int64[2] s = {6, 4}> { y = Reshape(x, s) }")
    report = passlens.compile(model).triage()
    assert report.verdict == "unchecked"
    assert any("--input-shape" in each.reason for each in report.unchecked)
    assert passlens.compile(model, with_="onnxruntime").triage().verdict == "unchecked"
    assert passlens.compile(model, dim={"n": 6}).triage().verdict == "ok"
    assert passlens.compile(model, dim={"n": 5}).triage().verdict == "invalid"
