"""The Timeline, Memory and Compare tabs in Chromium."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.helpers.jobs import workers_busy
from tests.helpers.support import parse

PLOT = "document.querySelector('.js-plotly-plot')"
MARKED = f"{PLOT}?.layout?.shapes?.find(shape => shape.name === 'selection')"

# Where a node's bar or point is drawn.
MIDDLE = f"""node => {{
  const trace = {PLOT}?.calcdata?.findLast(points => points[0].trace.customdata?.includes(node));
  const marks = [...document.querySelectorAll('.trace .point')];
  const point = trace?.[trace[0].trace.customdata.indexOf(node)];
  const box = marks.find(mark => point && mark.__data__ === point)?.getBoundingClientRect();
  return box && [box.x + box.width / 2, box.y + box.height / 2];
}}"""


def click_mark(tab, node):
    """Plotly takes a click for what it last saw under the pointer, and looks only every 50 ms.

    So any tooltip is not enough: it may be that of a mark which the pointer crossed on its way.
    """
    place = tab.page.wait_for_function(MIDDLE, arg=node).json_value()
    tab.page.mouse.move(*place, steps=2)
    tab.until(f"node => [{PLOT}._hoverdata?.[0].customdata].flat()[0] === node", node)
    tab.page.mouse.click(*place)
    tab.until("node => passlens.view.node === node", node)


def press_button(tab, name):
    tab.page.locator("#tab-body").get_by_role("button", name=name, exact=True).click()


def choose_file(tab, name, text):
    tab.page.click("#timeline-files")
    with tab.page.expect_file_chooser() as chooser:
        tab.page.get_by_text("Open a real op_summary.csv").click()
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def saved(tab, item):
    tab.page.click("#timeline-files")
    with tab.page.expect_download() as download:
        tab.page.get_by_text(item).click()
    expect(tab.page.get_by_text(item)).to_be_hidden()
    return download.value.suggested_filename, Path(download.value.path()).read_text()


def test_one_selection_across_the_canvas_the_figures_and_the_table(show):
    tab = show("tour", "?tab=timeline&node=bn2")
    tab.at("import")
    tab.shows("#timeline-side", "conv_1x1 runs on")
    tab.shows("#inspector", "Lowered to")
    tab.until(MARKED)

    click_mark(tab, "pool")
    tab.shows("#inspector h2", "GlobalAveragePool")
    tab.shows("#timeline-side", "global_pool")

    press_button(tab, "Table")
    tab.shows(".selected-row", "global_pool")
    tab.page.click(".ag-header-cell[col-id=start]")
    tab.shows(".ag-row[row-index='1']", "softmax")
    tab.page.click(".ag-row[row-index='1']")
    tab.shows("#inspector h2", "Softmax")
    tab.shows("#timeline-side", "softmax runs on")
    tab.shows(".selected-row[row-index='1']", "softmax")  # it is still sorted

    press_button(tab, "Roofline")
    click_mark(tab, "conv1")
    tab.shows("#timeline-side", "conv_general")

    tab.page.get_by_role("tab", name="Memory").click()
    tab.shows("#memory-side", "Had its bytes before")
    click_mark(tab, "conv2")
    tab.shows("#inspector .node-name", "conv2")
    tab.press("Escape")
    tab.shows("#memory-side", "Live at the peak")


def test_zoom_outlasts_a_selection_and_follows_it(open_tab):
    tab = open_tab("tour", "?tab=timeline", size=(1280, 720), color_scheme="dark")
    tab.at("import")
    tab.page.mouse.move(*tab.page.wait_for_function(MIDDLE, arg="conv1").json_value())
    span = f"({PLOT}._fullLayout.xaxis.range[1] - {PLOT}._fullLayout.xaxis.range[0])"
    while (before := tab.page.evaluate(span)) > 30:
        tab.page.mouse.wheel(0, -100)
        tab.until(f"before => {PLOT}.layout.xaxis.autorange === false && {span} < before", before)
    tab.page.evaluate("passlens.update({node: 'softmax'})")
    tab.until(f"{MARKED}?.x0 < {PLOT}.layout.xaxis.range[1] && {span} < 30")
    tab.shows(".decoration", "Softmax")
    assert tab.page.evaluate("(body => body.scrollHeight - body.clientHeight)(window['tab-body'])") == 0


def test_a_saved_profile_opens_beside_the_timeline_and_a_bad_one_keeps_the_view(show):
    tab = show("conv_bn_relu", "?tab=timeline")
    name, trace = saved(tab, "Save the trace")
    assert name == "conv_bn_relu.trace.json"
    assert any(event.get("cat") == "cube" for event in json.loads(trace)["traceEvents"])

    choose_file(tab, "real.csv", saved(tab, "Save op_summary.csv")[1])
    tab.shows(".yaxislayer-above", "measured 0 · cube")
    choose_file(tab, "notes.csv", "a,b\n1,2\n")
    tab.shows("#toast", "notes.csv is not an op_summary.csv")
    tab.shows(".yaxislayer-above", "measured 0 · cube")

    press_button(tab, "Close real.csv")
    expect(tab.page.locator(".yaxislayer-above")).not_to_contain_text("measured")


def test_a_comparison_can_be_cancelled_and_run_again(show, monkeypatch):
    tab = show("tour", "?tab=compare")
    press_button(tab, "all fusion")
    with workers_busy(monkeypatch):
        press_button(tab, "Compare")
        tab.shows("#compare", "Waiting for other work")
        press_button(tab, "Cancel")
        tab.shows("#compare", "It was cancelled.")
    press_button(tab, "Compare")
    tab.shows("#compare-side", "The two")
    tab.page.click(".ag-row:has-text('conv_1x1')")
    tab.shows("#inspector h2", "Conv")

    press_button(tab, "Change…")
    press_button(tab, "toy")
    tab.shows("#compare .frame-bar", "This: ascend310p3, fusion · Other: toy, no fusion")


def test_names_stay_text_and_a_broken_model_says_why(show):
    name = "<a href='x'>a</a>"
    model = parse("g (float[64] x) => (float[64] y) { y = Softmax(x) }")
    model.graph.node[0].name = name
    tab = show(model, "?tab=timeline")
    click_mark(tab, name)
    tab.shows(".hovertext", name)

    tab.page.click("#model-menu")
    tab.page.get_by_role("menuitem", name="broken_unknown_op").click()
    tab.shows("#tab-body", "There is no program for the device, as validate failed")


def test_each_device_and_link_has_a_lane_and_the_descent_is_plotted(show):
    tab = show("expert_parallel", "?tab=timeline")
    tab.shows("#timeline .stats", "exposed")
    for lane in ("device 0 · stream 0", "link 0", "device 1 · stream 0", "link 1"):
        expect(tab.page.locator("#timeline .ytick", has_text=lane)).to_have_count(1)

    tab.page.click(".tab-views >> text=Schedule")
    press_button(tab, "Try the gradient scheduler")
    tab.page.wait_for_selector("#schedule-figure .point")
    tab.shows("#schedule .stats", "gradient, simulated")
    assert tab.page.inner_text("#schedule-side").count("✓") == 1
