"""A report is opened from its file, with no server running."""

import base64
import gzip
import re
from contextlib import ExitStack

import numpy as np
import pytest
from onnx import helper

import passlens
from passlens import Graph, ops
from tests.helpers.page import layered, model_of


@pytest.fixture
def open_report(browser, faults, tmp_path):
    with ExitStack() as stack:

        def open_report(source=None, address="", path=tmp_path / "report.html"):
            if source is not None:
                passlens.compile(source).report(path)
            tab = stack.enter_context(browser.tab(path.as_uri(), faults, reduced_motion="no-preference"))
            tab.page.goto(tab.url + address)
            return tab

        yield open_report


def contents_of(path):
    packed = re.search(r'id="contents"[^>]*>([^<]*)<', path.read_text()).group(1)
    return gzip.decompress(base64.b64decode(packed)).decode()


def test_a_report_steps_with_diffs_timeline_and_memory(open_report):
    tab = open_report("conv_bn_relu")
    names = [step.name for step in passlens.compile("conv_bn_relu").steps]
    tab.at("import")
    tab.shows("#picture", "BatchNorm")
    tab.page.locator("#picture .node", has_text="BatchNorm").first.click()
    tab.press("ArrowRight", names.index("fuse_ops"))
    tab.at("fuse_ops")
    assert "BatchNorm" not in tab.page.text_content("#picture")
    tab.shows("#inspector h2", "Conv")  # the selection has moved to the node that took over
    tab.shows("#tab-body", "removed")
    tab.press("ArrowRight", names.index("assign_precision") - names.index("fuse_ops"))
    tab.shows("#inspector", "float16")
    for title in ("Timeline", "Memory"):
        tab.page.click(f"#tabs >> text={title}")
        tab.page.wait_for_selector("#tab-body .js-plotly-plot .main-svg")
    tab.page.reload()
    tab.at("assign_precision")


def test_a_broken_models_report_opens_on_its_problems(cli, open_report, tmp_path):
    assert cli("report broken_inference -o", tmp_path / "report.html")[0] == 1
    open_report().shows("#tab-body", "inference-failed")


def test_a_node_inside_a_closed_group_is_found_and_shown(open_report):
    tab = open_report(layered(60))
    tab.at("import")
    tab.page.fill("#search", "layer.57/Max")
    tab.press("Enter")
    tab.shows("#inspector", "layer.57/Max_9")
    tab.page.wait_for_selector('#picture .node[data-name="/net/layer.57/Max_9"]')


def test_names_stay_text(open_report):
    name = '</script><img src=x onerror="window.broken = true">'
    tab = open_report(model_of([helper.make_node("Relu", ["x"], [name], name)], name), "#step=plan_memory")
    tab.page.locator("#picture .node", has_text="Relu").click()
    tab.shows("#inspector", name)
    tab.page.click("#tabs >> text=Timeline")
    tab.page.wait_for_selector("#tab-body .js-plotly-plot .main-svg")
    assert tab.page.evaluate("[window.broken, document.images.length]") == [None, 0]


def test_a_report_is_the_same_whatever_the_weights(tmp_path):
    def contents(seed):
        random = np.random.default_rng(seed)
        weight, bias, scale = (random.uniform(0.5, 1, shape).astype("float32") for shape in [(4, 4), 4, ()])
        with Graph("block") as g:
            g.output(ops.sin(g.input("x", "float32", [2, 4]) @ weight + bias) * scale)
        passlens.compile(g, precision="origin").report(tmp_path / "report.html")
        return re.sub(r"created in [\d,]+ ms|in [\d.,]+ m?s", "", contents_of(tmp_path / "report.html"))

    first, second = contents(0), contents(1)
    assert "Sin" in first
    assert first == second


def test_the_page_saves_a_report_that_opens_at_its_view_and_searches_alike(show, open_report, tmp_path):
    tab = show("conv_bn_relu", "?step=fuse_ops&rewrite=1&node=conv")
    tab.at("fuse_ops")
    tab.page.click("text=Share")
    with tab.page.expect_download() as saved:
        tab.page.click("text=Save a report")
    assert saved.value.suggested_filename == "conv_bn_relu.html"
    saved.value.save_as(tmp_path / "report.html")
    report = open_report()
    report.shows("#caption", "rewrite 1 of 2")
    assert report.page.inner_text("#caption h2") == "fuse_ops"
    report.shows("#inspector .node-name >> nth=0", "conv")
    report.page.fill("#search", "op:batch dtype:fp32")
    report.press("Enter")
    report.at("recognize")
    report.shows("#inspector h2", "BatchNormalization")
    report.press("End")
    report.shows("#inspector .node-name >> nth=0", "conv")
