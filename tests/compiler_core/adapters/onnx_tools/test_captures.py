"""Each tool names the rules that fired, and each of those can be switched off."""

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.adapters.onnx_tools import optimizers, process
from compiler_core.adapters.onnx_tools.runtime import Runtime
from compiler_core.adapters.onnx_tools.transformers import RULES, TransformerLog, transformers
from compiler_core.support.errors import CancelToken
from tests.helpers.support import parse

CANCEL = CancelToken()
X = {"x": np.array([-1, 2, 3], np.float32)}
TIMES_ONE = parse("g (float[3] x) => (float[3] y) <float one = {1}> { a = Mul(x, one) y = Neg(a) }")
SAME_CAST = parse("g (float[3] x) => (float[3] y) { a = CastLike(x, x) y = Neg(a) }")


def ops_of(steps):
    return {node.op for node in [step.graph for step in steps if step.graph][-1]}


@pytest.mark.parametrize(
    ("tool", "source", "group", "rule", "op"),
    [
        ("onnxruntime", "conv_bn_relu", "Level1_RuleBasedTransformer", "ConvBNFusion", "BatchNormalization"),
        ("onnxscript", "conv_bn_relu", "rewrite", "FuseBatchNormIntoConv", "BatchNormalization"),
        ("onnxscript", TIMES_ONE, "rewrite", "mul_by_1", "Mul"),
        ("onnxscript", SAME_CAST, "fold_constants", "fold_CastLike", "CastLike"),
        ("onnxslim", "conv_bn_relu", "graph_fusion", "FusionConvBN", "BatchNormalization"),
        ("onnxoptimizer", "conv_bn_relu", "fuse_bn_into_conv", "fuse_bn_into_conv", "BatchNormalization"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_fired_can_be_switched_off(tool, source, group, rule, op):
    compilation = passlens.compile(source, with_=tool)
    capture = compilation.compiler.capture
    for name in {group, rule}:
        steps = list(capture.variant([name]).steps(CANCEL))[: 2 if tool == "onnxruntime" else None]
        assert not any(name in step.fired or step.diagnostics for step in steps)
        assert op in ops_of([compilation.steps[0], *steps])
    steps = list(capture.steps(CANCEL))  # in the same worker, whose patches must be gone
    fired = next(step.fired for step in steps if rule in step.fired)
    assert fired.index(group) <= fired.index(rule) and op not in ops_of(steps)
    capture.variant([name for step in steps for name in step.fired])  # it knows them all


def test_the_list_of_onnx_runtimes_rules_is_complete():
    """A transformer that has no rule left is not run."""
    rules = frozenset(" ".join(RULES.values()).split())
    runtime = Runtime(process.Interpreter.at())
    assert set(transformers(runtime, "all")) - set(transformers(runtime, "all", rules)) == set(RULES)


@pytest.mark.parametrize(
    ("lines", "running"),
    [
        (["GraphTransformer A modified: 1 with status: OK", "Applying graph transformer C on step 1."], "C"),
        (["Applying graph transformer A on step 1.", "GraphTransformer A modified: 0 with status: OK"], None),
        (["GraphTransformer A modified: 0 with status: FAIL"], "A"),
        (["GraphTransformer A modified: 0 with status: OK"], "B"),  # older versions announce none
    ],
)
def test_the_log_says_what_was_running(lines, running):
    log = TransformerLog()
    for line in lines:
        log(line)
    assert log.running(["A", "B", "C"]) == running


def test_a_level_is_recorded_under_the_names_of_its_graph():
    compilation = passlens.compile("conv_bn_relu", with_="onnxruntime")
    capture, inputs = compilation.compiler.capture, compilation.input_values()
    expected = capture.executor.run("import", inputs, CANCEL)
    for step in capture.steps(CANCEL):
        names = {name for node in step.graph or () if node.is_operator for name in node.tensor_names}
        recorded = capture.executor.record(step.name, inputs, names, CANCEL)
        assert set(recorded) == names | set(expected)
        for name, value in capture.executor.run(step.name, inputs, CANCEL).items():
            np.testing.assert_allclose(value, expected[name], atol=1e-4)
            np.testing.assert_array_equal(value, recorded[name])


def test_a_level_that_adds_nothing_has_no_graph():
    capture = passlens.compile(TIMES_ONE, with_="onnxruntime").compiler.capture
    assert [step.name for step in capture.steps(CANCEL) if step.graph] == ["basic"]


def test_a_variant_on_another_graph_starts_no_process(monkeypatch):
    capture = passlens.compile(TIMES_ONE, with_="onnxruntime").compiler.capture
    graph = passlens.compile(SAME_CAST).steps[0].graph
    monkeypatch.setattr(process.subprocess, "Popen", None)
    for _ in range(5):
        assert capture.variant([], graph).executor.run("all", X, CANCEL)["y"].tolist() == [1, -2, -3]


def test_the_model_of_an_earlier_step_is_made_again(monkeypatch, tmp_path):
    monkeypatch.setattr(optimizers, "LARGEST_KEPT", 0)
    onnx.save(TIMES_ONE, tmp_path / "m.onnx")
    executor = passlens.compile(tmp_path / "m.onnx", with_="onnxscript").compiler.executor
    graph, runtime = executor.optimiser("fold_constants")
    assert "Mul" in {node.op for node in graph} and (tmp_path / "m.onnx").exists()
    assert runtime.executor.run("all", X, CANCEL)["y"].tolist() == [1, -2, -3]
    assert "Mul" not in {node.op for node in executor.optimiser("rewrite_9")[0]}
