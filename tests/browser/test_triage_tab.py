"""The Triage button and its tab."""

import zipfile

import numpy as np
import onnx

from tests.helpers.recordings import INPUTS, NETWORK, record
from tests.helpers.support import parse

SQUARE = """g (float[n] x) => (float[n] y) {
    [square] t = Mul(x, x)  [root] u = Sqrt(t)  [divide] y = Div(x, u) }"""


def test_own_inputs_show_an_overflow_which_is_reduced(open_tab, tmp_path):
    tab = open_tab(parse(SQUARE))
    page = tab.page

    def upload(title, **arrays):
        np.savez(tmp_path / "own.npz", **arrays)
        with page.expect_file_chooser() as chooser:
            page.click(f"#triage .button:has-text('{title}')")
        chooser.value.set_files(tmp_path / "own.npz")

    tab.at("import")
    page.click("#precision-menu")
    page.click(".choice:has-text('fp16')")
    tab.shows("#precision-menu", "fp16")
    page.click("#triage-button")
    tab.shows("#triage .verdict", "✓ ok")
    other = open_tab(beside=tab, query=page.evaluate("location.search"))
    other.shows("#triage", "Run triage")  # it shares the compilation, but not the verdict
    page.reload()
    tab.shows("#triage .verdict", "✓ ok")
    upload("Expected", y=np.array([{}], object))
    tab.shows("#toast", "cannot read own.npz")
    upload("Inputs", x=np.array([1, 300, -2], np.float32))
    tab.shows("#triage", "own.npz")
    page.click("#triage .primary")
    tab.shows("#triage .verdict", "Overflow in assign_precision")
    page.click("#triage .link:has-text('lower_region')")
    tab.until("passlens.view.step === 'assign_precision' && passlens.view.node === 'square'")
    with page.expect_download() as download:
        page.click("#triage .button:text-is('Reduce')")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert "reduced/reduced.onnx" in archive.namelist()
    page.click("#triage .button:text-is('Try auto')")
    tab.shows("#precision-menu", "auto")
    tab.shows("#triage .verdict", "✓ ok")


def test_a_long_loop_is_named_beside_cancel(show):
    counting = """g (float[1] x) => (float[1] y) <bool go = {1}> {
        [spin] y = Loop("", go, x) <body = step (int64 i, bool on, float[1] a) => (bool again, float[1] b)
            <int64 far = {900000}> { b = Neg(a)  again = Less(i, far) }> }"""
    tab = show(parse(counting))
    tab.at("import")
    tab.page.click("#triage-button")
    tab.shows("#triage .doing", "A long loop is running: spin")
    tab.page.click("#triage .button:text-is('Cancel')")
    tab.shows("#triage", "cancelled")


def test_dropped_tensors_name_a_kernel(show, tmp_path):
    np.savez(tmp_path / "dump.npz", **INPUTS, **record(np.float16, faults={"t": lambda value: 1.1 * value}))
    tab = show(NETWORK, "?tab=triage")
    tab.shows("#triage", "Tensorsnone")
    tab.drop([tmp_path / "dump.npz"], on="#triage .button:has-text('Tensors')")
    tab.shows("#triage", "Inputsrecorded")
    tab.shows("#triage .triage-report", "Enginethe runtime that recorded the tensors")
    tab.page.click("#triage .link:text-is('t')")
    tab.until("passlens.view.node === 't'")


def test_a_quantized_pair_is_ranked_and_repaired(show):
    tab = show("coarse_int8", "?tab=triage")
    page = tab.page
    page.click("#triage .segments :text-is('Ranking')")
    tab.shows("#triage-ranking", "coarse weights")
    page.wait_for_selector("#triage-curve .point")
    page.locator("#triage-ranking .point").nth(1).click(force=True)
    tab.until("passlens.view.node === 'layer3'")
    with page.expect_download() as download:
        page.click("#triage .primary:text-is('Repair')")
    ops = [node.op_type for node in onnx.load(download.value.path()).graph.node]
    assert (ops.count("MatMul"), ops.count("MatMulInteger")) == (2, 4)
    tab.shows("#triage .paste", "nodes_to_exclude=['layer3', 'layer5']")
