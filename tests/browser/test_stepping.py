import threading

import pytest
from playwright.sync_api import expect

import passlens
from compiler_core.passes.graph.normalize import Normalize
from tests.helpers.page import layered


@pytest.fixture
def held(monkeypatch):
    """Holds compilations after `import`, until the event is set."""
    release, run = threading.Event(), Normalize.run
    monkeypatch.setattr(Normalize, "run", lambda *arguments: release.wait() and run(*arguments))
    yield release
    release.set()


def test_the_arrows_walk_every_step_and_no_key_is_lost(show):
    steps = passlens.compile("tour").steps
    tab = show("tour", reduced_motion="no-preference")
    for step in steps:
        tab.until("step => document.body.dataset.step === step", step.name)  # but it may still be moving
        assert tab.ops() == sorted(node.op for node in step.graph.operators)
        assert f"step={step.name}" in tab.page.evaluate("location.search")
        tab.press("ArrowRight")
    tab.press("ArrowLeft", 9)
    tab.press("ArrowRight", 2)
    tab.at(steps[-8].name)
    tab.shows("#caption", steps[-8].summary)
    assert tab.page.locator(".ghost").count() == 0
    assert tab.page.evaluate("cy.elements().every(element => element.style('opacity') === '1')")


def test_keys_wait_for_a_step_that_is_still_being_compiled(open_tab, held):
    tab = open_tab("tour")
    tab.at("import")
    tab.press("ArrowRight", 3)
    expect(tab.page.locator(".caption-head:visible")).to_have_text("prunenot compiled yet")
    assert tab.page.evaluate("document.body.dataset.step") == "import"
    held.set()
    tab.at("prune")
    expect(tab.page.locator(".caption-head:visible")).to_contain_text("ops")


def test_a_compilation_can_be_cancelled_and_begun_again(open_tab, held):
    tab = open_tab("conv_bn_relu")
    tab.press("End")  # before anything is drawn
    with tab.page.expect_response("**/api/cancel"):
        tab.page.click("#notices >> text=Cancel")
    held.set()
    tab.page.click("text=Compile again")
    tab.at("plan_memory")


def test_the_selected_node_stays_put_while_others_merge_into_it(show):
    tab = show("conv_bn_relu", "?step=recognize", reduced_motion="no-preference")
    tab.at("recognize")
    tab.click("node:bn")
    tab.shows("#inspector h2", "BatchNormalization")
    tab.page.click("#tabs >> text=Changes")
    tab.shows("#tab-body", "recognize changed no node")
    place = tab.place_of("node:bn")
    tab.page.evaluate("""() => {
        window.merged = [];
        const note = (all) => all.forEach((one) => one.addedNodes.forEach((it) => merged.push(it.innerText)));
        new MutationObserver(note).observe(document.getElementById("ghosts"), { childList: true });
    }""")
    tab.press("ArrowRight")
    tab.at("fuse_ops")
    assert tab.place_of("node:conv") == pytest.approx(place, abs=1)
    assert tab.page.evaluate("merged") == ["BatchNormalization", "Relu"]
    tab.shows("#inspector", "from Conv + BatchNormalization + Relu")
    expect(tab.page.locator("#changes-grid .selected-row [col-id=node]")).to_have_text(["conv", "conv", "bn"])
    tab.page.click("#steps >> text=assign_precision")
    expect(tab.page.locator("#inspector mark").first).to_have_text("float16")
    assert "node=bn" in tab.page.url
    tab.press("ArrowUp")
    tab.shows("#inspector h2", "Cast")


def test_rewrites_switches_and_play(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops")
    tab.at("fuse_ops")
    tab.press(".")
    tab.shows("#caption", "rewrite 1 of 2")
    tab.has_ops(["Conv", "Relu"])
    tab.page.get_by_role("checkbox", name="conv_batchnorm", exact=True).click()
    tab.has_ops(["Conv", "BatchNormalization", "Relu"])
    tab.at("fuse_ops")
    other = open_tab(query="?step=fuse_ops", beside=tab)
    other.has_ops(["FusedConv"])
    tab.page.go_back()
    tab.has_ops(["Conv", "Relu"])
    other.page.click("#steps >> text=fuse_kernels")
    other.page.click("#play")
    other.at("plan_memory")


def test_groups_open_and_close_and_search_reveals_a_node(open_tab):
    tab = open_tab(layered(40))
    tab.at("import")
    assert len(tab.ops()) == 10  # of the first layer, which starts open
    tab.click("group:/net/layer.0", from_top=12)
    tab.has_ops([])
    tab.click("group:/net/layer.1")
    tab.until("cy.getElementById('node:/net/layer.1/Sin_1').nonempty()")
    tab.press("/")
    tab.page.keyboard.type("layer.33/max")
    tab.shows(".result >> nth=0", "layer.33/Max")
    tab.press("Enter")
    tab.until("cy.nodes('.selected').nonempty() && !document.body.dataset.moving")
    place, stage = tab.place_of("node:/net/layer.33/Max_9"), tab.page.locator("#stage").bounding_box()
    assert 0 < place["x"] < stage["width"] and 0 < place["y"] < stage["height"]
