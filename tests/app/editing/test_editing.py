import os
import sys
from contextlib import closing, contextmanager

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.onnx import parse_text
from compiler_core.support.errors import PasslensError
from passlens.driver.compilation import Compilation
from passlens.editing import saving
from passlens.editing.drafts import draft_of, edited
from passlens.editing.onnx_text import TextError
from passlens.editing.reloading import Watcher
from passlens.loading.settings import Settings
from passlens.loading.sources import list_samples, load_source
from passlens.panels.passes import source as source_tab
from passlens.session.sessions import Sessions
from tests.helpers.edited_files import RULE, TEXT, save
from tests.helpers.page import page_of, text_of
from tests.helpers.support import assert_same_outputs, parse

SCRIPT = """from passlens import Graph, ops
with Graph("g") as g:
    g.output(y=ops.relu(g.input("x", "float32", [4])))
"""
WEIGHTED = """from passlens import Graph, TensorType, ops
with Graph("g") as g:
    g.output(y=g.input("x", "float32", [4]) * ops.constant_external("w", TensorType("float32", [4])))
"""
LAYER = "from passlens.ops import sin as layer\n"


@contextmanager
def watching(path, **settings):
    compilation = Compilation(load_source(path, scripts=True), Settings(**settings))
    with closing(Sessions(compilation)) as sessions:
        yield Watcher(sessions), sessions.first


def ops_of(session, step):
    session.compilation.advance()
    return [node.op for node in session.compilation.trace[step].graph.operators]


@pytest.mark.parametrize(
    "name", [*(x.name for x in list_samples() if not (x.folder or x.script)), "side_stream", "outlier_net"]
)
def test_a_samples_text_reads_back_as_the_same_graph(name):
    source = load_source(name)
    draft = draft_of(source)
    again = edited(source, draft.text)
    assert len(draft.text) < 100_000
    marks = [[(x.name, x.op, x.device, x.side_stream) for x in s.graph.operators] for s in (source, again)]
    assert sorted(marks[0]) == sorted(marks[1])
    assert {node.name for node in again.graph.operators} <= draft.lines.of_nodes(again.graph).keys()


def test_large_weights_stay_out_of_the_text_and_keep_their_values(tmp_path):
    model = parse_text(TEXT)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    source = load_source(tmp_path / "m.onnx")
    text = draft_of(source).text
    assert '["kept": "w"]' in text
    x = np.random.default_rng(0).normal(size=(2, 8)).astype("float32")
    w = onnx.numpy_helper.to_array(parse_text(TEXT).graph.initializer[0])
    changed = Compilation(edited(source, text.replace("Relu", "Tanh")), Settings(precision="origin"))
    assert_same_outputs(changed.run({"x": x}), {"y": np.tanh(x @ w)}, 1e-5)


@pytest.mark.parametrize("name", ["", "a/b:0"])
@pytest.mark.parametrize(
    "value",
    [
        np.arange(64),
        np.zeros(0, "int64"),
        np.float16(0.1),
        np.float32(-np.inf),
        np.float32([1e-45, 1 / 3]),
        np.float32([1 / 3, 16777215]),
        np.float64(1 / 3),
        np.int64([2**63 - 1]),
    ],
    ids=["large", "empty", "half", "infinite", "tiny", "float", "double", "long"],
)
def test_a_constant_node_comes_back_from_text_bit_for_bit(value, name, tmp_path):
    tensor = onnx.numpy_helper.from_array(np.asarray(value), name)
    model = parse_text(TEXT)
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["c"], value=tensor))
    model.graph.output.append(onnx.helper.make_tensor_value_info("c", tensor.data_type, value.shape))
    source = load_source(model)
    again = Compilation(edited(source, draft_of(source).text), Settings()).run(after="import")["c"]
    assert (again.dtype, again.shape, again.tobytes()) == (value.dtype, value.shape, value.tobytes())
    assert (
        passlens.compile(saved_alone(source, tmp_path)).run(after="import")["c"].tobytes() == value.tobytes()
    )


def saved_alone(source, folder):
    whole = saving.self_contained(draft_of(source).text, draft_of(source).kept, {})
    path = folder / ("saved.onnxtxt" if isinstance(whole, str) else "saved.onnx")
    path.write_bytes(whole.encode() if isinstance(whole, str) else whole)
    return path


@pytest.mark.parametrize(("most", "suffix"), [(10_000, ".onnxtxt"), (10, ".onnx")])
def test_saved_text_opens_with_the_same_weights(tmp_path, monkeypatch, most, suffix):
    monkeypatch.setattr(saving, "MOST_WRITTEN", most)
    source = load_source("conv_bn_relu")
    path = saved_alone(source, tmp_path)
    assert draft_of(source).kept and path.suffix == suffix
    np.testing.assert_equal(*(passlens.compile(each).run(after="import") for each in (path, source)))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("MatMul (x, w)", "MatMul (x w)", 7, "line 7"),
        ("Relu (d)", "Relu (e)", 8, "reads e"),
        ("[relu] y", "[relu] d", 8, "defined twice"),
        ("MatMul (x, w)", "MatMul (y, w)", 8, "cycle"),
        ('["random": "1"]', "{1, 2}", 4, "w"),
        ('["random": "1"]', '["kept": "v"]', 4, "was not kept"),
        ('["random": "1"]', '["location": "w.bin"]', 4, "cannot come from a file"),
        ("[8,8] w", "[80000,80000] w", 4, "too large"),
        ("Relu (d)", "Relu " + "(" * 500, 8, "nested"),
        (TEXT, SCRIPT, 1, "line 1"),
    ],
)
def test_a_mistake_points_to_its_line(tmp_path, old, new, line, message):
    (tmp_path / "w.bin").write_bytes(bytes(256))
    source = load_source(save(tmp_path / "m.onnxtxt", TEXT))
    with pytest.raises(TextError, match=message) as caught:
        edited(source, TEXT.replace(old, new))
    assert caught.value.line == line
    assert caught.value.problem in str(caught.value) and "the text, line" not in caught.value.problem


@pytest.mark.parametrize(
    ("name", "why"),
    [("spoiled_maxpool", "cannot be edited"), ("expert_parallel", "no op like ExpertDispatch")],
)
def test_what_has_no_onnx_text_is_shown_read_only(name, why):
    text = text_of(source_tab.draw(page_of(passlens.compile(name))))
    assert text.startswith("Read only.") and why in text and " = " in text


@pytest.mark.parametrize(("name", "text", "old"), [("m.onnxtxt", TEXT, "Relu"), ("m.py", SCRIPT, "relu")])
def test_a_saved_source_is_read_again_and_a_broken_save_loses_nothing(tmp_path, name, text, old):
    path = save(tmp_path / name, text)
    with watching(path, device="toy") as (watcher, first):
        assert watcher.latest(first) is first
        save(path, text.replace(old, "( ("))
        with pytest.raises(PasslensError, match=name):
            watcher.latest(first)
        path.unlink()
        with pytest.raises(PasslensError, match=name):
            watcher.latest(first)
        save(path, text.replace(old, "Tanh" if old == "Relu" else "tanh") + "\n")
        second = watcher.latest(first)
        assert ops_of(second, "import")[-1] == "Tanh" and ops_of(first, "import")[-1] == "Relu"
        assert second.compilation.target.name == "toy"
        assert watcher.latest(first) is second is watcher.latest(second)


def test_a_saved_plugin_applies_to_the_text_that_was_typed(tmp_path):
    plugin, source = save(tmp_path / "p.py", RULE), load_source(save(tmp_path / "m.onnxtxt", TEXT))
    with closing(Sessions(Compilation(source, Settings(plugin=plugin)))) as sessions:
        watcher = Watcher(sessions)
        typed = sessions.add(
            Compilation(edited(source, TEXT.replace("MatMul (x, w)", "Sin (x)")), Settings(plugin=plugin))
        )
        assert ops_of(watcher.latest(typed), "simplify") == ["Sin", "Abs"]
        save(plugin, RULE.replace("Abs", "Neg"))
        assert ops_of(watcher.latest(typed), "simplify") == ["Sin", "Neg"]


def test_a_saved_file_takes_the_place_of_typed_text(tmp_path):
    path = save(tmp_path / "m.onnxtxt", TEXT)
    source = load_source(path)
    with closing(Sessions(Compilation(source, Settings()))) as sessions:
        watcher = Watcher(sessions)
        typed = sessions.add(Compilation(edited(source, TEXT.replace("Relu", "Sin")), Settings()))
        assert watcher.latest(typed) is typed
        save(path, TEXT.replace("Relu", "Cos"))
        assert ops_of(watcher.latest(typed), "import") == ["MatMul", "Cos"]


def importing(module):
    return f"from {module} import layer\n{SCRIPT.replace('ops.relu', 'layer')}"


@pytest.mark.parametrize("file", ["layers.py", "nets/__init__.py", "nets/deep/layers.py"])
def test_a_saved_module_that_the_script_imports_is_run_again(tmp_path, monkeypatch, file):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (module := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    save(module, LAYER)
    name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    with watching(save(tmp_path / "m.py", importing(name))) as (watcher, first):
        save(tmp_path / "unrelated.py", LAYER)
        assert watcher.latest(first) is first
        module.write_text(LAYER.replace("sin", "cos"))
        os.utime(module, (1e9 + 1.5, 1e9 + 1.5))  # of the same length, and in the same second
        second = watcher.latest(first)
        assert (ops_of(first, "import"), ops_of(second, "import")) == (["Sin"], ["Cos"])
        assert watcher.latest(second) is second


def test_a_new_import_is_followed_from_when_it_is_missing_or_broken(tmp_path):
    path, module = save(tmp_path / "m.py", SCRIPT), tmp_path / "layers.py"
    with watching(path) as (watcher, first):
        save(path, importing("layers"))
        with pytest.raises(PasslensError, match="No module named 'layers'"):
            watcher.latest(first)
        save(module, "( (")
        with pytest.raises(PasslensError, match="SyntaxError"):
            watcher.latest(first)
        save(module, LAYER)
        second = watcher.latest(first)
        assert watcher.latest(second) is second
        save(module, LAYER.replace("sin", "cos"))
        assert (ops_of(second, "import"), ops_of(watcher.latest(second), "import")) == (["Sin"], ["Cos"])


def test_a_library_that_is_installed_below_the_script_is_not_its_own(tmp_path, monkeypatch):
    (packages := tmp_path / "venv" / "site-packages").mkdir(parents=True)
    save(packages / "installed_layers.py", LAYER)
    monkeypatch.syspath_prepend(packages)
    source = load_source(save(tmp_path / "m.py", importing("installed_layers")), scripts=True)
    assert source.modules == () and sys.modules.pop("installed_layers")


def test_a_folder_of_calibration_and_a_scripts_file_of_weights_are_followed(tmp_path):
    def save_arrays(path, **arrays):
        np.savez(path, **arrays)
        os.utime(path, (1e9 + float(arrays.popitem()[1][0]),) * 2)

    ones, weights, sets = np.ones(4, "float32"), tmp_path / "w.npz", tmp_path / "sets"
    sets.mkdir()
    save_arrays(weights, w=ones)
    save_arrays(sets / "a.npz", x=ones)
    path = save(tmp_path / "m.py", f"{WEIGHTED}weights = {str(weights)!r}")
    with watching(path, calibration=sets) as (watcher, first):
        save_arrays(sets / "b.npz", x=ones)
        assert (second := watcher.latest(first)) is not first
        save_arrays(weights, w=2 * ones)
        assert (third := watcher.latest(second)) is not second
        assert third.compilation.run({"x": ones})["y"].tolist() == [2] * 4


def test_a_graph_that_names_its_weights_says_why_it_is_read_only(tmp_path):
    compilation = passlens.compile(save(tmp_path / "m.py", WEIGHTED), weights={"w": np.ones(4, "float32")})
    assert "no way to name an external weight, such as w" in text_of(source_tab.draw(page_of(compilation)))


def test_saved_text_has_the_metadata_that_the_editor_leaves_out():
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.metadata_props.add(key="names", value='cat, "dog"\n>\n')
    source = load_source(model)
    assert "names" not in draft_of(source).text
    saved = saving.self_contained(draft_of(source).text, {}, source.graph.metadata)
    assert onnx.parser.parse_model(saved).metadata_props == model.metadata_props
