import re

from playwright.sync_api import expect

from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.server.options import ServerOptions
from tests.helpers.edited_files import EXAMPLE, RULE, TEXT


def test_an_edit_keeps_the_step_and_a_mistake_keeps_the_graph(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&tab=source")
    editor = tab.page.locator("#editor textarea")
    expect(editor).to_have_value(re.compile("kept"))
    text = editor.input_value()
    line = text.count("\n", 0, text.index("Relu (")) + 1
    editor.fill(text.replace("Relu (", "Sin ("))
    tab.has_ops(["Conv", "Sin"])
    tab.at("fuse_ops")
    editor.fill(text.replace("Relu (normalized", "Relu (lost"))
    tab.shows("#editor .problem", f"line {line}")
    assert tab.ops() == ["Conv", "Sin"]
    editor.fill(text.replace("Relu (", "Relux ("))
    tab.shows("#editor .problem", f"line {line}Relux is not a known op")
    tab.page.get_by_role("button", name="Revert").click()
    tab.has_ops(["FusedConv"])
    expect(editor).to_have_value(text)
    tab.page.get_by_role("button", name="Bring back my edit").click()
    tab.shows("#editor .problem", "Relux")


def test_typing_outlasts_a_reload_a_fresh_start_and_a_network_cut(open_tab, tmp_path):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&tab=source")
    page, editor = tab.page, tab.page.locator("#editor textarea")
    expect(editor).to_have_value(re.compile("kept"))
    text = editor.input_value()
    unfinished = text.replace("Relu (", "Cos ((")
    editor.fill(text.replace("Relu (", "Sin ("))
    tab.has_ops(["Conv", "Sin"])
    editor.fill(unfinished)
    page.reload()
    expect(editor).to_have_value(unfinished)
    tab.shows("#editor .state", "last good text")

    page.goto(f"{tab.url}?step=fuse_ops&tab=source")
    expect(editor).to_have_value(text)
    with tab.offline():
        editor.fill(text.replace("Relu (", "Tan ("))
        tab.shows("#editor .state", "Not compiled. The server does not answer")
    tab.has_ops(["Conv", "Tan"])
    tab.shows("#editor .state", "Compiled from your text")
    expect(page.locator("#toast")).to_be_hidden()

    with page.expect_download() as download:
        page.get_by_role("button", name="Save text").click()
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    page.get_by_role("button", name="Bring back my edit").click()
    expect(editor).to_have_value(unfinished)
    page.set_input_files("#file", saved)
    tab.shows("#model-menu", "conv_bn_relu.edited.onnxtxt")
    tab.has_ops(["Conv", "BatchNormalization", "Tan"])


def test_watch_follows_a_model_a_plugin_and_a_lesson(open_tab, tmp_path):
    model, plugin, lesson = (tmp_path / name for name in ("m.onnxtxt", "p.py", "folding.md"))
    for path, text in ((model, TEXT), (plugin, RULE), (lesson, EXAMPLE)):
        path.write_text(text)
    compilation = Compilation(load_source(model), Settings(plugin=plugin))
    tab = open_tab(compilation, "?step=simplify", options=ServerOptions((tmp_path,), watch=True))
    tab.has_ops(["Abs", "MatMul"])
    tab.page.click("#triage-button")
    verdict = tab.page.locator(".verdict-line:has(.verdict-tag)")
    caveat = "line => getComputedStyle(line, '::before').content"
    assert verdict.evaluate(caveat) == "none"
    plugin.write_text(RULE.replace("return", "return return"))
    tab.shows("#broken-save", "p.py:5")
    assert "Before your last change" in verdict.evaluate(caveat)
    plugin.write_text(RULE.replace("Abs", "Neg"))
    tab.has_ops(["MatMul", "Neg"])
    expect(tab.page.locator("#broken-save")).to_be_hidden()
    model.write_text(TEXT.replace("MatMul (x, w)", "Sin (x)"))
    tab.has_ops(["Neg", "Sin"])
    tab.at("simplify")
    tab.page.goto(f"{tab.url}?lesson=folding")
    tab.shows("#lesson", "This graph has 3 nodes")
    lesson.write_text(EXAMPLE.replace("This graph has", "Here are"))
    tab.shows("#lesson", "Here are 3 nodes")
