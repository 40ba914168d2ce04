"""The int8 tab, precision by score and the Advisor, as a user uses them."""

import json

import numpy as np
import pytest

import passlens
from tests.helpers.lowering import EVEN_IF_SLOWER, model_of

DICE = np.random.default_rng(0)
LOUD = np.array([80] + [1] * 63, np.float32)
W, V = (DICE.standard_normal((64, 64), np.float32) / 8 for _ in range(2))
NET = model_of(
    """g (float[256,64] x) => (float[256,64] y) {
      [gain] a = Gemm(x, w)  r = Relu(a)  [outlier] y = Gemm(r, v) }""",
    w=W * LOUD,
    v=V / LOUD[:, None],
)


@pytest.fixture
def opened(show):
    return lambda query, **options: show(passlens.compile(NET, **options), query)


def press(tab, panel, text):
    tab.page.locator(panel).get_by_role("button", name=text, exact=True).first.click()


def upload(tab, panel, text, path):
    with tab.page.expect_file_chooser() as chooser:
        press(tab, panel, text)
    chooser.value.set_files(path)


def test_int8_is_started_calibrated_and_given_a_budget(opened, tmp_path):
    tab = opened("?tab=int8", disable=EVEN_IF_SLOWER)
    press(tab, "#tab-body", "Compile in int8")
    tab.shows("#int8 .stats", "1 of 2")
    tab.shows("#int8 .frame-side", "outlierback in fp16")
    tab.page.wait_for_selector("#int8-histogram .shapelayer path", state="attached")
    np.savez(tmp_path / "real.npz", x=DICE.standard_normal((3, 256, 64), np.float32))
    upload(tab, "#int8", "Calibrate on…", tmp_path / "real.npz")
    tab.shows("#int8 .frame-side", "Calibrated on 3 inputs")
    tab.shows("#int8 .frame-side", "worst on 6 derived and 3 calibration inputs")
    tab.page.fill("#int8-budget input", "90")
    tab.press("Enter")
    tab.shows("#int8 .stats", "2 of 2")
    press(tab, "#int8", "Table")
    tab.page.locator("#int8 .ag-row", has_text="gain").click()
    tab.shows("#inspector", "2 of 2 in harm")


def test_weights_change_a_nodes_table_and_add_a_point(opened):
    tab = opened("?tab=precision&step=assign_precision&node=gain", precision="score", disable=EVEN_IF_SLOWER)
    press(tab, "#inspector", "Weights…")
    press(tab, "#precision", "Plot")
    tab.shows("#precision-modes", "int8")
    tab.page.fill("#score-form input[name=accuracy]", "9.3")
    press(tab, "#precision", "Compile by score")
    tab.shows(".score-table", "× 0.93")
    press(tab, "#precision", "Add to the plot")
    tab.shows("#precision-modes", "score 4/93/2/1")
    tab.shows("#precision-modes", "score 40/30/20/10")


def test_advice_is_applied_saved_and_opened_again(opened, tmp_path):
    tab = opened("?tab=advisor", disable="fuse_kernels", precision="fp16")
    tab.page.fill("#advisor-form input[name=seconds]", "3600")
    press(tab, "#advisor", "Tune")
    tab.shows("#advisor", "takes the simulated latency from")
    tab.shows("#advisor-form", "Tune")
    with tab.page.expect_download() as download:
        press(tab, "#advisor", "Save the best")
    download.value.save_as(tmp_path / "best.json")
    assert "fuse_kernels" not in json.loads((tmp_path / "best.json").read_text())["disable"]
    best = ".advisor-trials tbody tr:first-child"
    press(tab, best, "Apply")
    tab.shows(best, "in use")
    press(tab, "#advisor", "Go back")
    tab.shows(best, "Apply")
    upload(tab, "#advisor", "Open…", tmp_path / "best.json")
    tab.shows(best, "in use")
