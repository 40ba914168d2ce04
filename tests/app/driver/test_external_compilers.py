"""Files and tools as the steps of another compiler, from Python and the command line."""

import json
import sys
import threading
import time
from functools import partial

import onnx
import pytest

import passlens
from compiler_core.adapters.onnx_tools import tools
from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.session.permalinks import for_another_model
from passlens.session.setting_changes import checked_changes
from passlens.teaching.front_matter import read_settings
from tests.helpers.broken_tools import install_broken_optimizer
from tests.helpers.paths import KNOWN_FAULTS, ROOT
from tests.helpers.support import parse

EXAMPLES = ROOT / "docs" / "examples"
NEGATION = parse("g (float[n] x) => (float[n] y) { [n] y = Neg(x) }")
CHAIN = parse("g (float[3] x) => (float[3] y) { [p] a = Neg(x) [q] b = Abs(a) [r] y = Sin(b) }")


def test_a_folder_is_read_in_natural_order(tmp_path):
    for name in ("step_10", "step_2", "step_1"):
        onnx.save(NEGATION, tmp_path / f"{name}.onnx")
    (tmp_path / "notes.txt").write_text("no model")
    compilation = passlens.compile(tmp_path)
    assert [step.name for step in compilation.steps] == ["import", "step_2", "step_10"]
    assert compilation.context.options.precision == "origin"
    with pytest.raises(passlens.PasslensError, match="another compiler"):
        compilation.simulate()


def test_our_own_dumps_are_steps(tmp_path, cli):
    cli("compile", "tour", "--dump", tmp_path)
    assert any(step.name.endswith("_fuse_ops") and step.rewrites for step in passlens.compile(tmp_path).steps)
    status, out, _ = cli("triage", tmp_path, "--json")
    assert (status, json.loads(out)["verdict"]) == (0, "ok")


@pytest.mark.parametrize(
    ("note", "verdict"), [('{"x": [3]}', "ok"), ('{"x": [4]}', "diverged"), ("[", "diverged")]
)
def test_only_the_sizes_that_a_model_notes_are_bound_on_purpose(note, verdict):
    bound = parse("g (float[3] x) => (float[3] y) { [n] y = Neg(x) }")
    bound.metadata_props.add(key="passlens.bound_sizes", value=note)
    assert passlens.compile([NEGATION, bound]).triage().verdict == verdict


def test_two_files_of_one_name(tmp_path, cli):
    for folder, model in (("old", NEGATION), ("new", parse("g (float[3] x) => (float[3] y) { y = Abs(x) }"))):
        (tmp_path / folder).mkdir()
        onnx.save(model, tmp_path / folder / "model.onnx")
    status, out, _ = cli("triage", tmp_path / "old/model.onnx", tmp_path / "new/model.onnx", "--json")
    culprit = json.loads(out)["culprit"]
    assert (status, culprit["step"], culprit["nodes"]) == (1, "new_model", ["n"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["{}"], "no .onnx or .onnxtxt file"),
        (["tour", "{}/missing.onnx"], "does not exist"),
        (["tour", "spoiled_maxpool"], "must be the only source"),
        (["tour", "--with", "onnxslime"], "onnxslim"),
        (["spoiled_maxpool", "--with", "onnxslim"], "takes one model"),
        (["tour", "--with", "onnxoptimizer", "--disable", "fuse_ops"], "has no pass"),
        (["tour", "--with", "onnxruntime", "--disable", "ConvBNFusio"], "did you mean ConvBNFusion?"),
        (["tour", "--with", "onnxruntime", "--disable", "MemcpyTransformer"], "has no pass or rule"),
        (["tour", "--with", "onnxruntime", "--python", "{}/python"], "does not exist"),
        (["tour", "--with", "onnxruntime", "--python", "{}"], "is not a program"),
        (["tour", "tour", "--provider", "abacus"], "CPUExecutionProvider"),
    ],
)
def test_misuse(words, said, tmp_path, cli):
    status, _, error = cli("compile", *(word.format(tmp_path) for word in words))
    assert status == 2 and said in error


def test_options_for_our_passes_are_said_to_have_no_effect():
    (warning,) = passlens.compile("spoiled_maxpool", precision="fp16", aipp=True).diagnostics
    assert (warning.code, warning.message) == ("no-effect", "--precision, --aipp had no effect")
    assert not passlens.compile("spoiled_maxpool", precision="origin").diagnostics


@pytest.mark.parametrize(
    "words", [["compile", "conv_bn_relu"], ["triage", "spoiled_maxpool"], ["list", "passes"]]
)
def test_json_is_one_object_though_a_plugin_prints(words, tmp_path, cli):
    (tmp_path / "loud.py").write_text((EXAMPLES / "square.py").read_text() + "\nprint('hello')\n")
    _, out, error = cli(*words, "--plugin", tmp_path / "loud.py", "--json")
    assert json.loads(out) and "hello" in error


def test_a_missing_tool_says_how_to_install_it(tmp_path, monkeypatch):
    (tmp_path / "onnxslim.py").write_text("import no_such_module")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(passlens.PasslensError, match="pip install onnxslim"):
        passlens.compile("tour", **{"with": "onnxslim"})


@pytest.mark.parametrize("tool", tools.TOOLS)
def test_each_tool_is_stepped_through_without_alarm(tool):
    compilation = passlens.compile("tour", with_=tool)
    assert len(compilation.steps) > 4 and compilation.diagnostics == []
    report = compilation.triage()
    assert report.verdict == "ok" and report.checked


@pytest.mark.parametrize(
    ("case", "tool", "step", "rule"),
    [
        ("false_layernorm", "onnxruntime", "basic", "LayerNormFusionL1"),
        ("zero_pad_maxpool", "onnxoptimizer", "fuse_pad_into_pool", "fuse_pad_into_pool"),
    ],
)
def test_live_bugs(case, tool, step, rule):
    path = KNOWN_FAULTS / f"{case}.onnxtxt"
    compilation = passlens.compile(path, with_=tool, inputs=path.with_suffix(".npz"))
    culprit = compilation.triage().culprit
    if culprit is None and not compilation.trace[step].rewrites:
        pytest.skip(f"{tool} has been fixed; the spoiled samples keep its fault")
    assert (culprit.step, culprit.rule) == (step, rule)
    without = passlens.compile(path, with_=tool, disable=rule)
    assert not any(each.rewrites for each in without.steps if each.name == step)


@pytest.fixture
def broken_optimizer(tmp_path, monkeypatch):
    return partial(install_broken_optimizer, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("raise KeyError('w')", "raised KeyError: 'w'"),
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("print('x' * 10**7, *range(10**4), sep='\\n'); os._exit(3)", "status 3, after saying: 9999"),
        ("os._exit(0)", "ended with status 0"),
        ("del model.graph.output[:]", "wrote a model that cannot be read"),
    ],
)
def test_a_crash_is_a_finding(statement, said, broken_optimizer, cli):
    broken_optimizer(statement)
    status, out, _ = cli("triage", "conv_bn_relu", "--with", "onnxoptimizer", "--json")
    culprit = json.loads(out)["culprit"]
    assert (status, culprit["step"], culprit["kind"]) == (1, "eliminate_identity", "crash")
    assert said in culprit["message"]


def test_a_malformed_result_names_the_node(broken_optimizer):
    broken_optimizer("model.graph.node[1].input[0] = 'nowhere'")
    culprit = passlens.compile(CHAIN, with_="onnxoptimizer").triage().culprit
    assert (culprit.kind, culprit.rule, culprit.nodes) == ("invalid-graph", "eliminate_identity", ("q",))


@pytest.mark.parametrize(
    ("nodes", "said", "guilty"),
    [
        ("[p] a = Neg(x) [r] y = Sin(b)", "nothing defines", ["q"]),
        ("[p] a = Neg(x) [q] b = Abs(a)", "has the output y", ["r"]),
        ("[p] a = Neg(x) [q] a = Abs(x) [r] y = Sin(x)", "defined twice", ["q"]),
        ("[p] a = Neg(x) [q] b = Add(a, y) [r] y = Sin(b)", "cycle", ["q"]),
        ("[p] a = Neg(x) [q] b = Abs(a) c = Neg(b) d = Neg(c) d = Neg(c) [r] y = Sin(d)", "twice", ["r"]),
    ],
)
def test_a_malformed_later_file_is_a_failed_step(nodes, said, guilty, tmp_path, cli):
    for name, model in (
        ("0", CHAIN),
        ("1", parse(f"g (float[3] x) => (float[3] y) {{ {nodes} }}")),
        ("2", CHAIN),
    ):
        onnx.save(model, tmp_path / f"{name}.onnx")
    assert [step.status for step in passlens.compile(tmp_path).steps] == ["done", "failed", "done"]
    status, out, _ = cli("triage", tmp_path, "--json")
    culprit = json.loads(out)["culprit"]
    assert (status, culprit["step"], culprit["kind"], culprit["nodes"]) == (1, "1", "invalid-graph", guilty)
    assert said in culprit["message"]
    assert cli("triage", tmp_path / "1.onnx", tmp_path / "2.onnx")[0] == 2
    (tmp_path / "1.onnx").write_bytes(CHAIN.SerializeToString()[:30])
    assert cli("triage", tmp_path)[0] == 2


def hanging(broken_optimizer, tmp_path, then):
    """A compilation whose tool hangs, and which `then` is done to once it does."""
    broken_optimizer(f"open({str(tmp_path / 'hangs')!r}, 'w').close(); time.sleep(600)")
    compilation = Compilation(load_source("conv_bn_relu"), Settings(with_="onnxoptimizer"))
    thread = threading.Thread(target=compilation.advance)
    thread.start()
    while thread.is_alive() and not (tmp_path / "hangs").exists():
        time.sleep(0.05)
    then(compilation)
    thread.join()
    return compilation


def test_a_hang_is_a_finding(broken_optimizer, tmp_path, monkeypatch):
    compilation = hanging(
        broken_optimizer, tmp_path, lambda _: monkeypatch.setenv("PASSLENS_TOOL_SECONDS", "0.3")
    )
    assert "was stopped" in compilation.trace["eliminate_identity"].reason
    assert compilation.steps[-1].status == "skipped"


def test_a_tool_can_be_cancelled(broken_optimizer, tmp_path):
    assert not hanging(broken_optimizer, tmp_path, Compilation.cancel).done


def test_python_comes_only_from_whoever_starts_passlens(tmp_path):
    started = Settings(with_="onnxruntime", python=sys.executable)
    with pytest.raises(passlens.PasslensError, match="the page cannot set python"):
        checked_changes({"python": sys.executable}, started, started)  # as a permalink's options are
    with pytest.raises(passlens.PasslensError, match="a lesson cannot set python"):
        read_settings({"Python": sys.executable}, tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "python": sys.executable}))
    with pytest.raises(passlens.PasslensError, match="cannot name a program"):
        passlens.compile("tour", config=tmp_path / "config.json")  # as an uploaded one is read
    assert for_another_model(started).python == sys.executable


def test_our_passes_use_neither_python_nor_provider():
    (warning,) = passlens.compile(NEGATION, input_shape="x:3", python="nowhere", provider="cuda").diagnostics
    assert warning.message == "--python, --provider had no effect"
