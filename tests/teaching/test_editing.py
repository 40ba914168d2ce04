import os
from contextlib import closing

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.errors import PasslensError
from compiler_core.frontend import parse_text
from passlens.compilation import Compilation
from passlens.editing.drafts import TextError, draft_of, edited
from passlens.editing.reloading import Watcher
from passlens.page.sessions import Sessions
from passlens.panels import source as source_tab
from passlens.settings import Settings
from passlens.sources import list_samples, load_source
from tests.page_support import page_of, text_of
from tests.support import assert_same_outputs

TEXT = """<ir_version: 8, opset_import: ["" : 17]>
g (float[2,8] x) => (float[2,8] y)
<
  float[8,8] w = ["random": "1"]
>
{
  [dense] d = MatMul (x, w)
  [relu] y = Relu (d)
}
"""
SCRIPT = """from passlens import Graph, ops
with Graph("g") as g:
    g.output(y=ops.relu(g.input("x", "float32", [4])))
"""
RULE = """from passlens.plugin import op, rule
@rule(op.Relu("x"), step="simplify")
def mine(g, x):
    "Mine."
    return g.add("Abs", x)
"""


def save(path, text):
    """As if a moment ago, and each time later, so that it does not count as being written."""
    before = path.stat().st_mtime if path.exists() else 1e9
    path.write_text(text)
    os.utime(path, (before + 1, before + 1))
    return path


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
def test_a_constant_node_comes_back_from_text_bit_for_bit(value, name):
    tensor = onnx.numpy_helper.from_array(np.asarray(value), name)
    model = parse_text(TEXT)
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["c"], value=tensor))
    model.graph.output.append(onnx.helper.make_tensor_value_info("c", tensor.data_type, value.shape))
    source = load_source(model)
    again = Compilation(edited(source, draft_of(source).text), Settings()).run(after="import")["c"]
    assert (again.dtype, again.shape, again.tobytes()) == (value.dtype, value.shape, value.tobytes())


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
    with closing(Sessions(Compilation(load_source(path, scripts=True), Settings(device="toy")))) as sessions:
        watcher, first = Watcher(sessions), sessions.first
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
