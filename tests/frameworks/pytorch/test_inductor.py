"""`--with inductor`, on faults that are live in torch 2.13 and on models that are right."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import passlens
from compiler_core.adapters.pytorch.worker.cache import use_own_cache
from compiler_core.rewrite.records import replay
from compiler_core.support.errors import CancelToken
from compiler_core.trace import GENERATED_CODE

FAULTS = Path(__file__).with_name("faults")
CAUSES = {
    "add_alpha_into_addmm": ("post_grad_pass_pattern_2", ["addmm"], 11),
    "attention_permuted_key": ("joint_pass_pattern_0", ["_sfdp_pattern_2_inference"], 12),
    "attention_softmax_over_queries": (
        "joint_pass_pattern_0",
        ["_sfdp_pattern_1_inference", "_sfdp_pattern_3_inference"],
        12,
    ),
    "avgpool_backward": ("kernels", ["aten.avg_pool2d_backward:lowering"], 8),
    "nearest_same_size": ("decomposition", ["aten.upsample_nearest2d:decomposition"], 12),
    "shift_loses_clone": ("post_grad_reinplace_inplaceable_ops", ["reinplace_inplaceable_ops"], 12),
    "times_zero_hides_nan": ("joint_constant_fold_uniform_value", ["constant_fold_uniform_value"], 11),
}


def inductor(path, **options):
    return passlens.compile(path, with_="inductor", **options)


@pytest.mark.parametrize("name", CAUSES)
def test_a_live_fault_gets_its_cause(name):
    step, rules, line = CAUSES[name]
    culprit = inductor(FAULTS / f"{name}.py", backward="backward" in name).triage().culprit
    assert (culprit.step, list(culprit.rules)) == (step, rules)
    assert culprit.kind == ("kernel" if step == "kernels" else "wrong-rewrite")
    assert f"{name}.py:{line}" in culprit.lines
    if name == "shift_loses_clone":
        assert culprit.to_json()["partners"] == ["remove_noop_ops"]
        assert "the input history after the call" in culprit.message


def test_the_reduced_script_fails_alone_until_it_follows_the_advice(cli, tmp_path):
    fault = FAULTS / "add_alpha_into_addmm.py"
    status, out, _ = cli("triage --json --with inductor", fault, "--reduce", tmp_path / "case")
    report = json.loads(out)
    assert (status, report["reduced"]["files"], report["reduced"]["notes"]) == (1, ["repro.py"], [])
    text = (tmp_path / "case" / "repro.py").read_text()
    assert "passlens" not in text
    (tmp_path / "fixed.py").write_text(report["culprit"]["advice"].partition("\n")[2] + "\n" + text)
    ours = use_own_cache()  # it holds the wrong code by now, as the user's would
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(ours / "inductor"), "TMPDIR": str(ours)}
    subprocess.run([sys.executable, tmp_path / "fixed.py"], check=True, env=os.environ | cache)


def test_disable_takes_the_rule_and_refuses_a_typo():
    fault = FAULTS / "add_alpha_into_addmm.py"
    assert inductor(fault, disable="addmm").triage().verdict == "ok"
    with pytest.raises(passlens.PasslensError, match=r"no pass or pattern 'addmmm'.*addmm"):
        inductor(fault, disable="addmmm")


def test_training_with_a_graph_break(script):
    path = script("""
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.fc, self.norm = torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)
            def forward(self, x):
                y = self.norm(self.fc(x))
                print("here")
                return {"y": y @ y.T, "count": 3}
        model, inputs = Model(), (torch.randn(6, 4),)
    """)
    compilation = inductor(path, backward=True)
    steps = compilation.steps
    (warning,) = compilation.diagnostics
    assert (warning.code, "model.py:8" in warning.message) == ("graph-break", True)
    linear = steps[0].graph.find("linear")
    assert (linear.scope, linear.line, linear.desc().strides) == (("graph 1", "fc"), "model.py:7", (4, 1))
    scopes = {node.scope[:2] for node in compilation.trace["partition"].graph.operators}
    assert scopes == {(f"graph {n}", part) for n in (1, 2) for part in ("forward", "backward")}
    assert all("#include" in code for code in steps[-1].details[GENERATED_CODE].values())
    for before, step in pairwise(steps):
        assert replay(before.graph, step.rewrites).nodes == step.graph.nodes, step.name
    assert compilation.triage().verdict == "ok"
    program = compilation.compiler.whole_program
    for checkpoint in range(len(program.checkpoints)):  # each can be run, gradients and buffers included
        results = program.run(checkpoint, list(program.results), CancelToken())
        for name in ("output.y", "the gradient of fc.weight", "norm.running_mean after the call"):
            assert results[name] == pytest.approx(program.results[name], abs=1e-3)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("torch.rand(3) + x", "random"),
        ("x @ x, object()", "type"),
        ("x", "nothing was compiled"),
        ("x @ (x * torch.nan)", "NaN"),
    ],
)
def test_what_was_not_compared_is_unchecked(script, body, reason):
    report = inductor(script(f"\ndef model(x): return {body}\ninputs = (torch.ones(3),)")).triage()
    assert report.verdict == "unchecked"
    assert reason in report.unchecked[0].reason


PLANTED = """
    def plant(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.mm.default):
            {}

    def model(x):
        return x @ x

    model = torch.compile(model, options={{"post_grad_custom_post_pass": plant}})
    inputs = (torch.randn(3, 3),)
"""
AS_DOUBLE = (
    "graph.inserting_before(graph.output_node()).__enter__(); graph.output_node().args = "
    "((graph.call_function(torch.ops.prims.convert_element_type.default, (node, torch.float64)),),)"
)


@pytest.mark.parametrize(("change", "kind"), [("1 / 0", "crash"), (AS_DOUBLE, "descriptor-mismatch")])
def test_a_pass_that_raises_or_changes_a_dtype(script, change, kind):
    culprit = inductor(script(PLANTED.format(change))).triage().culprit
    assert (culprit.kind, culprit.rule) == (kind, "post_grad_custom_post_pass")


def test_a_pattern_that_raises_is_named_with_its_line(script):
    culprit = (
        inductor(script("\ndef model():\n    return torch.full((), 5.0).cumsum(0)\ninputs = ()"))
        .triage()
        .culprit
    )
    assert (culprit.kind, culprit.rule, culprit.lines) == (
        "crash",
        "pointless_cumsum_replacement",
        ("model.py:3",),
    )


def test_a_gradient_that_fp16_flushes_to_zero(script):
    path = script("""
        def model(x, w):
            y = x @ w
            return y.float().sum() * 1e-9
        inputs = (torch.randn(4, 4), torch.randn(4, 4, requires_grad=True))
    """)
    culprit = inductor(path, backward=True, precision="fp16").triage().culprit
    assert (culprit.kind, culprit.nodes, culprit.lines) == ("underflow", ("y",), ("model.py:3",))
    assert "to 2**45" in culprit.advice


def test_an_overflow_inside_an_op(script):
    path = script("""
        from torch.utils.checkpoint import checkpoint
        def model(x, up, down):
            return checkpoint(lambda x: x @ up @ down, x, use_reentrant=False)
        inputs = (torch.full((2, 2), 300.0), torch.full((2, 2), 300.0), torch.full((2, 2), 0.01))
    """)
    culprit = inductor(path, precision="fp16").triage().culprit
    assert (culprit.kind, culprit.lines) == ("overflow", ("model.py:4",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nmodel = torch.nn.Linear(2, 2)\nmodel.nothing", "model.py:3: AttributeError"),
        ("\nmodel = (", "model.py:2: SyntaxError"),
        ("\ndef model(x):\n    return x @ x\ninputs = (torch.ones(2, 3),)", "model.py:3: RuntimeError"),
        ("\nmodel, inputs, more_inputs = torch.sin, (), [3]", "`more_inputs` in model.py must be a list"),
        ("\ninputs = ()", "must define `model`"),
        ("\nmodel = torch.sin", "must define `inputs`"),
    ],
)
def test_a_mistake_in_the_file_is_reported_with_its_line(cli, script, text, message):
    status, _, error = cli("triage --with inductor", script(text))
    assert (status, message in error) == (2, True), error


def test_a_hook_that_has_moved_is_reported():
    code = "import torch._inductor.compile_fx as c; del c._compile_fx_inner; "
    code += "import compiler_core.adapters.pytorch.worker.internals"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "it was tested with torch 2.11, 2.13" in error
