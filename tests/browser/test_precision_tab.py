"""The Precision tab, from finding an overflow to mending it."""

import threading

from playwright.sync_api import expect

import passlens
from compiler_core.backend.precision.overrides import read_keep_dtype
from passlens.panels.precision import jobs as precision_work
from tests.helpers.paths import KNOWN_FAULTS

SQUARE = KNOWN_FAULTS / "square_overflows_fp16.onnxtxt"


def overflowing():
    inputs = SQUARE.with_suffix(".npz")
    return passlens.compile(SQUARE, inputs=inputs, precision="fp16", disable="recognize")


def press(tab, text):
    tab.page.locator("#precision").get_by_role("button", name=text, exact=True).click()


def test_an_overflow_is_found_shown_and_mended(show, tmp_path):
    tab = show(overflowing(), "?tab=precision")
    press(tab, "Measure")
    tab.shows(".precision-overflow", "The source reaches 1.6e5, and float16 ends at 65504")
    tab.at("assign_precision")
    press(tab, "Colour the graph")
    tab.until("cy.nodes('[label = \"Pow\"]').data('colour') === 'alarm'")
    tab.shows("#precision", "Usual colours")

    point = tab.page.locator("#precision-along .trace:last-child .point").nth(2)
    point.hover(force=True)
    tab.page.wait_for_selector("#precision-along .hovertext")
    point.click(force=True)
    tab.until("passlens.view.node === 'n_d'")

    press(tab, "Across steps")
    expect(tab.page.locator("#precision-across .xtick")).to_have_count(tab.page.locator(".step").count())

    press(tab, "Table")
    tab.page.locator("#precision .ag-header-cell[col-id=inf] .ag-header-cell-text").click()
    tab.shows("#precision .ag-row[row-index='0'] [col-id=op]", "Pow")
    tab.page.locator("#precision .ag-row", has_text="Pow").click()
    tab.until("passlens.view.node === 'n_q'")

    tab.page.evaluate("passlens.update({node: 'n_n'})")
    tab.shows("#inspector", "Div")
    tab.page.locator("#inspector").get_by_role("button", name="Run alone").click()
    tab.shows(".precision-figures", "Inherited1")
    tab.page.wait_for_selector("#precision-differences .hm")

    press(tab, "Keep in fp32")
    tab.page.fill("#keep-form input", "0.01")
    press(tab, "Search")
    with tab.page.expect_download() as download:
        press(tab, "Save keep_dtype file")
    download.value.save_as(tmp_path / "keep.txt")
    assert "n_q" in read_keep_dtype(tmp_path / "keep.txt").nodes

    press(tab, "Apply")
    tab.shows("#precision", "This compilation keeps")
    press(tab, "Along the graph")
    model = tab.page.evaluate("passlens.view.model")
    with tab.page.expect_file_chooser() as chooser:
        press(tab, "Choose inputs…")
    chooser.value.set_files(SQUARE.with_suffix(".npz"))
    tab.until("model => passlens.view.model !== model", model)
    press(tab, "Measure")
    tab.shows("#precision .stats", "Failing: 0 of")
    assert tab.page.locator(".precision-overflow").count() == 0


def test_a_typed_tolerance_outlasts_a_redraw_and_a_bad_one_is_refused(open_tab):
    tab = open_tab(overflowing(), "?tab=precision")
    press(tab, "Measure")
    tab.at("assign_precision")
    press(tab, "Keep in fp32")
    tab.page.fill("#keep-form input", "tight")
    tab.page.evaluate("passlens.update({node: 'n_n'})")
    tab.shows("#inspector h2", "Div")
    press(tab, "Search")
    tab.shows("#toast", "must be a number")


def test_measuring_can_be_cancelled(show, monkeypatch):
    tab = show(overflowing(), "?tab=precision")
    released = threading.Event()

    def held(bench, graph, cancel, progress):
        progress(0.5, "")
        released.wait()
        cancel.check()

    monkeypatch.setattr(precision_work, "measure", held)
    try:
        press(tab, "Measure")
        tab.until("document.querySelector('#precision progress')?.value > 0")
        with tab.page.expect_response("**/cancel-measure"):
            press(tab, "Cancel")
    finally:
        released.set()
    tab.shows("#precision", "It was cancelled.")
