"""The page's shape: the verdict first, few tabs, and room for the graph."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import passlens
from tests.helpers.paths import ROOT
from tests.helpers.support import parse

SOURCE = "g (float[4,4] x) => (float[4,4] y) { [exp] e = Exp(x) [relu] r = Relu(e) [sub] y = Sub(r, x) }"
FAULT = ROOT / "benchmarks/faults/fold_without_epsilon.py"


def saved(folder, name, text=SOURCE):
    onnx.save(parse(text), folder / name)
    return folder / name


def test_a_dropped_pair_is_ordered_triaged_and_shown(show, tmp_path):
    before = saved(tmp_path, "before.onnx")
    after = saved(tmp_path, "after.onnx", SOURCE.replace("Relu(e)", "Tanh(e)"))
    tab = show("conv_bn_relu", size=(1280, 800))
    expect(tab.page.locator("#verdict")).to_be_empty()
    tab.drop([after, before])
    tab.shows("#toast", "before.onnx is taken as the source, by its name")
    tab.shows("#model-menu", "before.onnx → after.onnx")
    tab.shows("#verdict", "replace_Relu broke r, in after")
    tab.shows(".step.guilty", "after")
    expect(tab.page.locator("#tabs [role=tab]")).to_have_text(["Changes", "Problems", "Triage", "Source"])
    stage = tab.page.locator("#stage").bounding_box()
    assert stage["width"] * stage["height"] >= 1280 * 800 / 2
    tab.page.click("#verdict >> text=Show")
    tab.until("document.body.dataset.beside === 'import' && document.body.dataset.rewrite === '1'")
    tab.until("passlens.beside.$('[label=\"Relu\"]').nonempty() && cy.$('[label=\"Tanh\"]').nonempty()")
    tab.page.click("#swap")
    tab.shows("#model-menu", "after.onnx → before.onnx")
    tab.shows("#verdict", "replace_Tanh broke r, in before")
    expect(tab.page.locator("#beside")).to_be_hidden()  # it would show `import` beside itself


def test_an_ok_with_a_rule_off_says_so_and_can_be_undone(show):
    tab = show(passlens.compile("residual_net", plugin=FAULT, precision="origin"))
    tab.page.click("#triage-button")
    tab.page.click("#verdict >> text=Switch off")
    tab.shows("#verdict", "△ ok with 1 off")
    tab.shows("#triage .verdict", "switched off")
    tab.shows("#off-menu", "1 off")
    tab.page.click("#verdict >> text=Switch on again")
    tab.shows("#verdict", "✕ diverged")
    expect(tab.page.locator("#off-menu")).to_have_count(0)


def test_dropped_outputs_are_known_by_their_tensors_names_and_can_be_removed(show, tmp_path):
    x = np.ones((4, 4), np.float32)
    np.savez(tmp_path / "a.npz", y=np.exp(x) + 1)
    np.savez(tmp_path / "b.npz", x=x)
    tab = show(parse(SOURCE))
    tab.drop([tmp_path / "a.npz", tmp_path / "b.npz"])
    tab.shows("#verdict", "Unexpected output")
    tab.page.click("#values-menu")
    expect(tab.page.locator(".choice:has-text('Remove the inputs')")).to_have_attribute("data-hint", "b.npz")
    tab.page.click(".choice:has-text('Remove the expected outputs')")
    expect(tab.page.locator("#verdict")).to_be_empty()


def test_the_headers_button_takes_a_typed_tolerance_and_ends_an_old_error(open_tab):
    tab = open_tab("conv_bn_relu", "?tab=triage")
    tab.page.fill("#triage-form input", "tiny")
    tab.page.click("#triage-button")
    tab.shows("#toast.toast-error", "must be a number")
    tab.page.fill("#triage-form input", "0.25")
    tab.page.click("#triage-button")
    tab.shows("#verdict", "tolerance 0.25")
    expect(tab.page.locator("#toast")).to_be_hidden()


def test_the_drawer_is_closed_until_it_is_wanted_and_no_op_passes_are_one_row(open_tab):
    tab = open_tab("conv_bn_relu")
    tab.shows("#steps .no-ops >> nth=0", "7 no-op passes")
    expect(tab.page.locator(".step[data-name=prune]")).to_be_hidden()
    expect(tab.page.locator("#tabs [role=tab]")).to_have_count(7)
    expect(tab.page.locator("#tab-body")).to_be_empty()
    tab.page.click("#tabs >> text=Problems")
    tab.page.goto(f"{tab.url}?step=prune")
    tab.shows("#tab-body", "prune changed no node")
    expect(tab.page.locator(".step[data-name=prune]")).to_be_visible()
    tab.press("h")
    tab.page.reload()
    tab.settled()
    expect(tab.page.locator("#tab-body")).to_be_empty()


@pytest.mark.parametrize("query", ["", "?lesson=graphs&paragraph=2"])
def test_no_size_is_broken_and_the_inspectors_links_are_apart(open_tab, query):
    tab = open_tab("residual_net", query, size=(1280, 800))
    tab.settled()
    if query:
        tab.in_paragraph(2)
    tab.page.evaluate("passlens.update({step: 'assign_layout', node: passlens.view.node || 'stem/conv'})")
    tab.shows("#inspector .compared >> nth=0", "NC1HWC0")
    assert tab.page.eval_on_selector_all("#inspector .size", "all => all.every(it => it.offsetHeight < 20)")
    assert tab.page.eval_on_selector_all(
        ".jumps button", "all => all.every(it => it.scrollWidth <= it.clientWidth)"
    )


def test_a_verdict_is_greyed_only_while_the_typed_text_does_not_compile(open_tab, tmp_path):
    tab = open_tab(parse(SOURCE))
    tab.page.click("#triage-button")
    tab.shows("#verdict", "✓ ok")
    tab.page.click("#tabs >> text=Source")
    expect(tab.page.locator("#editor")).to_have_attribute("data-state", "ok")
    tab.page.fill("#editor textarea", "g (")
    verdict = tab.page.locator(".verdict-line")
    expect(verdict).to_have_css("filter", "grayscale(1)")
    tab.drop([saved(tmp_path, "before.onnx"), saved(tmp_path, "after.onnx", SOURCE.replace("Exp", "Sin"))])
    tab.shows("#verdict", "✕ diverged")
    expect(tab.page.locator("#editor textarea")).not_to_be_editable()
    expect(verdict).to_have_css("filter", "none")
