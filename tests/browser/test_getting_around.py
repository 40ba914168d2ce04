"""From a search, a problem or a node to its place in the trace; and links and files that keep that place."""

from pathlib import Path

from playwright.sync_api import expect

from tests.helpers.page import layered


def test_enter_straight_after_typing_takes_the_first_result(open_tab):
    tab = open_tab(layered(12))
    tab.at("import")
    for layer in (3, 11):  # the second replaces the first
        tab.press("/")
        tab.page.keyboard.type(f"layer.{layer}/max")
        tab.press("Enter")
        tab.until("name => passlens.view.node === name", f"/net/layer.{layer}/Max_9")


def test_a_node_leads_to_its_rewrite_which_stays_when_the_device_changes(show):
    tab = show("tour", "?step=plan_memory&node=pool_again")
    tab.page.click("#inspector .event:has-text('deduplicate')")
    tab.shows("#caption", "merge_duplicates")
    tab.page.evaluate("passlens.update({step: 'fuse_ops', node: 'conv2'})")
    tab.page.click("#inspector .made-by .link")
    tab.until("passlens.view.rewrite > 1 && document.body.dataset.rewrite == passlens.view.rewrite")
    before, rule = tab.page.evaluate("passlens.view.rewrite"), tab.page.inner_text("#caption strong")
    tab.page.click("#device-menu")
    tab.page.click(".choice:has-text('ascend910b')")
    tab.shows("#device-menu", "ascend910b")
    tab.settled()
    assert tab.page.evaluate("passlens.view.rewrite") == before
    tab.page.evaluate("import('/assets/state/models.js').then(it => it.recompile({switch: 'dense_bias'}))")
    tab.shows("#off-menu", "1 off")
    tab.settled()
    tab.until("number => passlens.view.rewrite === number", before - 1)
    expect(tab.page.locator("#caption strong")).to_have_text(rule)


def test_a_problem_leads_to_its_step(show):
    tab = show("broken_unknown_op", "?tab=problems")
    tab.page.click("#problems-grid .ag-row >> nth=0")
    tab.at("validate")


def test_choosing_the_same_device_again_keeps_the_options_in_the_address(open_tab):
    tab = open_tab("conv_bn_relu", '?source=conv_bn_relu&options={"device":"toy"}')
    tab.shows("#device-menu", "toy")
    tab.page.click("#device-menu")
    with tab.page.expect_response("**/api/recompile"):
        tab.page.click(".choice.chosen:has-text('toy')")
    tab.settled()
    assert "options=%7B%22device%22%3A%22toy%22%7D" in tab.page.url


def test_a_link_to_another_servers_model_says_so(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&source=mine.onnx&version=12345678")
    tab.shows(
        "#toast.toast-error", "made for mine.onnx, which this server does not have. This is conv_bn_relu"
    )


def test_what_is_saved_during_a_rewrite_is_named_for_what_it_holds(show):
    tab = show("conv_bn_relu", "?step=fuse_ops&rewrite=1")
    tab.at("fuse_ops")

    def saved(item):
        tab.page.click("#share-menu")
        with tab.page.expect_download() as download:
            tab.page.click(f".choice:has-text('{item}')")
        expect(tab.page.locator(f".choice:has-text('{item}')")).to_be_hidden()
        return download.value.suggested_filename, Path(download.value.path()).read_text()

    name, text = saved("Save as text")
    assert name == "conv_bn_relu.fuse_ops.txt" and "FusedConv" in text
    assert ">conv_bn_relu after fuse_ops, rewrite 1</text>" in saved("Save as SVG")[1]


def test_a_link_to_two_steps_side_by_side_draws_both(open_tab):
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&split=true")
    tab.until("passlens.beside?.$('[label=\"BatchNormalization\"]').nonempty()")


def test_keys_that_come_before_the_first_graph_are_not_lost(open_tab):
    tab = open_tab("conv_bn_relu")
    held = []
    tab.page.route("**/canvas-libraries.js", lambda route: held.append(route))
    tab.page.goto(f"{tab.url}?step=fuse_ops", wait_until="domcontentloaded")
    tab.until("window.passlens")
    tab.press("n")
    held[0].continue_()
    tab.shows("#inspector h2", "FusedConv")
