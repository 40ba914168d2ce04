"""Two steps side by side, the address, the keyboard, and a server that forgets or is restarted."""

import threading
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import passlens
from compiler_core.adapters.onnx_tools.levels import RuntimeCapture
from compiler_core.adapters.steps import ExternalStep
from passlens.driver.compilers import OwnPasses
from passlens.panels.shell import steps as steps_panel
from passlens.server.serving import start

SELECTED = "canvas => canvas.nodes('.selected').map(node => node.data('label')).join()"
FOCUSED = "document.activeElement"


def test_side_by_side_has_one_selection_and_linked_cameras(open_tab):
    tab = open_tab(
        "conv_bn_relu", "?step=fuse_ops&since=import&split=true&changes=Text", reduced_motion="no-preference"
    )
    tab.at("fuse_ops")
    tab.until("document.body.dataset.beside === 'import'")
    place = tab.page.evaluate("passlens.beside.nodes('[label = \"Relu\"]').renderedPosition()")
    tab.page.click("#beside", position=place)
    tab.until(f"[cy, passlens.beside].map({SELECTED}).join() === 'FusedConv,Relu'")
    tab.page.wait_for_selector("#diff-grid .diff-minus.selected-row:has-text('Relu(')")
    tab.at("fuse_ops")
    tab.page.evaluate("void cy.zoom(1.5)")
    assert tab.page.evaluate("passlens.beside.zoom()") == 1.5
    top = tab.page.evaluate("cy.pan().y")
    tab.page.evaluate("void passlens.beside.panBy({x: 0, y: -200})")
    assert tab.page.evaluate("cy.pan().y") < top - 50
    tab.press("s")
    expect(tab.page.locator("#beside")).to_be_hidden()


def test_back_and_forward_go_through_the_views(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&rewrite=1&tab=changes")
    tab.at("fuse_ops")
    tab.press("r")
    tab.shows("#rule", "def conv_batchnorm")
    tab.press("v")
    tab.shows("#legend", "unchanged")
    tab.page.go_back()
    tab.shows("#legend", "convolution")
    tab.page.go_back()
    tab.shows("#changes-grid", "BatchNormalization")
    tab.page.go_forward()
    tab.page.go_forward()
    other = open_tab(query="?" + urlsplit(tab.page.url).query, beside=tab)
    other.shows("#legend", "unchanged")
    other.shows("#rule", "def conv_batchnorm")


def test_a_small_window_shows_whole_sketches_and_menus_and_the_legend_under_the_graph(show):
    tab = show("tour", "?step=normalize&tab=rule", size=(1280, 720))  # its sketch is among the widest
    tab.shows(".sketch", "Softmax")
    assert tab.page.eval_on_selector(".sketch", "it => it.scrollWidth <= it.clientWidth")
    stage, legend = (tab.page.locator(each).bounding_box() for each in ("#stage", "#legend"))
    assert legend["y"] >= stage["y"] + stage["height"]
    tab.page.click("#tabs >> text=Changes")
    tab.page.click("#since-menu")
    tab.page.click(".choice:has-text('plan_memory')")  # the last of many
    tab.shows("#since-menu", "plan_memory")


def test_tabs_tables_and_menus_need_no_mouse(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&tab=changes", size=(1280, 720))
    tab.at("fuse_ops")
    tab.shows("#changes-grid", "BatchNormalization")
    # The grid hides its rows until it has sized the columns, and a hidden cell takes no focus.
    expect(tab.page.locator("#changes-grid .ag-cell").first).to_be_visible()
    tab.press("g")
    tab.press("ArrowDown", 2)
    tab.press("Enter")
    tab.until(f"({SELECTED})(cy) === 'FusedConv' && {FOCUSED}.matches('.ag-cell')")
    tab.page.fill("#changes-filter", "batchnormalization merged")
    expect(tab.page.locator("#changes-grid .ag-row")).to_have_count(1)
    tab.page.focus("#tabs .current")
    tab.press("ArrowRight")
    tab.shows("#rule", "Its rules")
    tab.press("Escape")
    tab.press("ArrowLeft")
    tab.at("recognize")
    tab.page.focus("#colour-menu")
    tab.press("Enter")
    tab.until(f"{FOCUSED}.closest('[role=menu]')")
    tab.press("ArrowDown", 3)
    tab.press("Enter")
    tab.shows("#legend", "float32")
    assert tab.page.evaluate("document.getElementById('tabs').offsetHeight") < 40  # one row


def test_keys_wait_for_steps_that_a_tool_has_not_named(open_tab, monkeypatch):
    gate = threading.Event()

    def steps(self, cancel):
        gate.wait()
        graph = passlens.compile("conv_bn_relu").steps[0].graph
        yield from (ExternalStep(name, graph, "") for name in (*self.plan, "late", "later", "last"))

    monkeypatch.setattr(RuntimeCapture, "steps", steps)
    try:
        tab = open_tab("conv_bn_relu", '?options={"with_":"onnxruntime"}')
        tab.page.wait_for_selector("[data-name=basic]")
        tab.press("ArrowRight", tab.page.locator(".step").count() + 1)
    finally:
        gate.set()
    tab.at("later")


def test_the_provider_is_chosen_beside_the_tool(open_tab):
    tab = open_tab("conv_bn_relu", '?options={"with_":"onnxruntime","provider":"cpu"}')
    tab.page.get_by_role("button", name="CPU").click()
    tab.page.get_by_role("menuitem", name="CPU").click()
    tab.until("location.search.includes('onnxruntime') && !location.search.includes('provider')")


def test_a_restarted_server_says_so_and_compiles_the_view_again(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops")
    tab.page.get_by_role("checkbox", name="conv_activation", exact=True).click()
    tab.has_ops(["Conv", "Relu"])
    tab.until("location.search.includes('options=')")
    tab.is_cut_off = True
    tab.server.close()
    with closing(start(passlens.compile("tour"), port=urlsplit(tab.url).port)):
        tab.page.evaluate("passlens.update({colour: 'dtype'})")
        tab.shows("#toast", "restarted")
        tab.shows("#legend", "float32")


def test_a_tick_keeps_the_selected_node_in_its_place_and_play_skips_no_op_passes(show):
    tab = show("conv_bn_relu", "?step=fuse_ops&node=bn")
    tab.at("fuse_ops")
    before = tab.place_of("node:conv")
    tab.page.get_by_role("checkbox", name="conv_batchnorm", exact=True).click()
    tab.has_ops(["BatchNormalization", "Conv", "Relu"])
    tab.at("fuse_ops")
    assert tab.place_of("node:bn") == pytest.approx(before, abs=2)
    tab.page.wait_for_selector(".step.no-op[data-name=specialize]")
    tab.page.evaluate("passlens.watch((changes) => (window.firstStep ??= changes.step))")
    tab.press("p")
    tab.until("window.firstStep")
    assert tab.page.evaluate("firstStep") == "assign_precision"


def test_a_slow_panel_is_drawn_while_steps_keep_arriving(open_tab, monkeypatch):
    drawn, asked, steps = threading.Event(), threading.Event(), OwnPasses.steps
    first_answer, draw = threading.Event(), steps_panel._tick

    def paced(self, context, warnings):
        for number, step in enumerate(steps(self, context, warnings)):
            yield step
            (asked if number < 3 else drawn).wait()

    def slow(page, name):
        """Only the first request is answered in time, and only once further steps are done."""
        is_first = not asked.is_set() or getattr(page, "is_first", False)
        object.__setattr__(page, "is_first", is_first)
        asked.set()
        (first_answer if is_first else drawn).wait()
        return draw(page, name)

    monkeypatch.setattr(OwnPasses, "steps", paced)
    monkeypatch.setattr(steps_panel, "_tick", slow)
    try:
        tab = open_tab("conv_bn_relu")
        tab.shows("#notices", "Compiling: 4 of")
        first_answer.set()
        tab.shows("#steps", "fuse_ops")
    finally:
        for event in (asked, first_answer, drawn):
            event.set()
