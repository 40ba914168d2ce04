"""Each tool names the rules that fired, and each of those can be switched off."""

import subprocess
import sys
import tempfile

import numpy as np
import onnx
import onnxoptimizer
import pytest

import passlens
from compiler_core.adapters.onnx_tools.runtime import Runtime
from compiler_core.adapters.onnx_tools.transformers import RULES, TransformerLog, transformers
from compiler_core.adapters.workers import process, scratch
from compiler_core.onnx import cut_graph, read_model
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


def test_the_model_of_an_earlier_step_can_be_run(tmp_path):
    onnx.save(TIMES_ONE, tmp_path / "m.onnx")
    executor = passlens.compile(tmp_path / "m.onnx", with_="onnxscript").compiler.executor
    graph, runtime = executor.optimiser("fold_constants")
    assert "Mul" in {node.op for node in graph} and (tmp_path / "m.onnx").exists()
    assert runtime.executor.run("all", X, CANCEL)["y"].tolist() == [1, -2, -3]
    assert "Mul" not in {node.op for node in executor.optimiser("rewrite_9")[0]}


def with_large_weights():
    """One pass reads a large weight, one merges two, and one before and one after them do neither."""
    model = parse("""g (float[1,32,4,4] x) => (float[32,1,2,2] y) {
        i = Identity(x)  c = Conv<pads = [1, 1, 1, 1]>(i, w)  n = BatchNormalization(c, s, s, s, s)
        d = Conv<pads = [1, 1, 1, 1]>(n, u)  e = Conv(d, v)
        t = Transpose<perm = [0, 1, 3, 2]>(e)  y = Transpose<perm = [1, 0, 2, 3]>(t) }""")
    w, u = np.random.default_rng(0).random((2, 32, 32, 3, 3), np.float32)
    weights = {"w": w, "u": u, "v": u, "s": np.ones(32, np.float32)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def test_onnxoptimizers_steps_are_what_real_calls_give():
    model, passes = with_large_weights(), onnxoptimizer.get_fuse_and_elimination_passes()
    capture = passlens.compile(model, with_="onnxoptimizer").compiler.capture
    for count, name in enumerate(passes, 1):
        ours, real = onnx.load(capture.path(name, CANCEL)), onnxoptimizer.optimize(model, passes[:count])
        for tensor in (*ours.graph.initializer, *real.graph.initializer):
            tensor.ClearField("data_location")
        assert (ours.graph.node, ours.graph.initializer) == (real.graph.node, real.graph.initializer), name
    assert ours == real


@pytest.mark.parametrize("tool", ["onnxscript", "onnxslim"])
def test_steps_share_their_large_weights(tool):
    compilation = passlens.compile(with_large_weights(), with_=tool)
    last = compilation.compiler.capture.path(compilation.steps[-1].name, CANCEL)
    assert last.stat().st_size < 10_000 and compilation.triage().verdict == "ok"


def test_a_type_that_onnxslim_has_wrong_only_for_a_while_is_no_alarm():
    model = parse("""g (float[3] x, bool[3] c) => (float[3] y) <float z = {0}> {
        s = Constant<value_ints: ints = []>()  e = Expand(z, s)  y = Where(c, e, x) }""")
    assert passlens.compile(model, with_="onnxslim").triage().verdict == "ok"


def test_a_variant_is_cut_from_the_users_own_protos(tmp_path):
    model = with_large_weights()
    model.graph.node[1].doc_string = "Ours."
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("c", 1, ["any", 32, 4, 4]))
    onnx.save(model, tmp_path / "m.onnx")
    compilation = passlens.compile(tmp_path / "m.onnx", with_="onnxruntime")
    variant = compilation.compiler.capture.variant([], cut_graph(compilation.steps[0].graph, ["n"]))
    part = read_model(variant.source.path)
    onnx.checker.check_model(part, full_check=True)
    assert list(part.graph.node) == model.graph.node[:3] and part.graph.value_info == model.graph.value_info
    assert list(part.graph.initializer) == [model.graph.initializer[0], model.graph.initializer[3]]


def test_only_a_killed_process_loses_its_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ours = scratch.Scratch()
    kept = ours.new_path().parent
    script = f"import os, runpy; s = runpy.run_path({scratch.__file__!r})['Scratch'](); s.new_path()"
    subprocess.run([sys.executable, "-c", f"{script}; os._exit(0)"], check=True)
    assert len(list(tmp_path.iterdir())) == 2
    subprocess.run([sys.executable, "-c", script], check=True)
    assert list(tmp_path.iterdir()) == [kept]
