import numpy as np
import onnx
from onnx import helper
from playwright.sync_api import expect

from tests.helpers.page import SHARED_CONV, model_of
from tests.helpers.support import parse
from tests.helpers.tensor_writers import npz


def upload(tab, name, data):
    tab.page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": data})


def test_a_broken_sample_shows_its_problem(show):
    tab = show("conv_bn_relu", size=(1280, 720))
    tab.page.click("#model-menu")
    tab.page.click("text=broken_inference")
    tab.until("cy.getElementById('node:dense').data('marks')?.invalid")
    tab.page.click("#problems-grid >> text=inference-failed")
    tab.shows("#inspector h2", "MatMul")
    tab.shows("#inspector .card", "inference-failed")
    tab.press("End")
    tab.shows("#caption", "Not run: validate failed")
    assert tab.page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    assert tab.page.eval_on_selector_all(
        ".top, #menus", "all => all.every(it => it.scrollWidth <= it.clientWidth)"
    )


def test_bad_files_keep_the_view_and_good_ones_open(open_tab):
    data = parse(SHARED_CONV).SerializeToString()
    cyclic = model_of([helper.make_node("Add", ["x", "y"], ["y"])], "y").SerializeToString()
    tab = open_tab("conv_bn_relu", "?step=fuse_ops&node=conv")
    tab.at("fuse_ops")
    for name, bad, cause in [
        ("a.onnx", b"", "empty"),
        ("b.onnx", data[:-60], "cut off"),
        ("c.txt", b"hello", "ONNX"),
        ("cyclic.onnx", cyclic, "has a cycle"),
        ("wrong.npz", npz(z=[1]), "no input 'z'"),
    ]:
        upload(tab, name, bad)
        tab.shows("#toast.toast-error", name)
        tab.shows("#toast.toast-error", cause)
    assert tab.ops() == ["FusedConv"]
    assert "?step=fuse_ops&node=conv&source=conv_bn_relu" in tab.page.url

    dropped = tab.page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [["d.NPZ", list(npz(x=np.ones((1, 2, 4, 4), "float32")))], ["d.onnx", list(data)]],
    )
    tab.page.dispatch_event("#inspector", "drop", {"dataTransfer": dropped})
    tab.has_ops(["Conv", "BatchNormalization", "Mul"])
    tab.shows("#toast", "d.NPZ now gives the inputs")
    tab.page.reload()
    tab.shows("#model-menu", "d.onnx")
    tab.page.click("#tabs >> text=Triage")
    tab.shows("#triage", "d.NPZ")


def test_names_stay_text(show):
    name = '<b id="bold">"a" -> {b}; \\N & ü</b>'
    tab = show("conv_bn_relu")
    upload(tab, "m.onnx", model_of([helper.make_node(name, ["x"], [name], name)], name).SerializeToString())
    tab.click(f"node:{name}")
    tab.shows("#inspector .node-name", name)
    tab.shows("#problems-grid", name)
    assert tab.page.locator("#bold").count() == 0


def test_shapes_options_cuts_and_export(show):
    tab = show("tour", "?step=specialize&node=conv1")
    tab.page.click("#notices >> text=Set input shapes")
    tab.page.fill("#shapes-form input", "5, 3, 32, 32")
    tab.page.click("#shapes-form >> text=Compile")
    tab.shows("#inspector", "5×3×32×32")
    expect(tab.page.locator("#notices")).to_be_empty()

    tab.page.click("text=Cut the graph here")
    tab.has_ops(["FusedConv"])
    tab.page.click("#share-menu")
    with tab.page.expect_download() as download:
        tab.page.click("text=Export as ONNX")
    assert len(onnx.load(download.value.path(), format="protobuf").graph.node) == 1

    tab.page.click("#device-menu")
    tab.page.click("text=ascend910b")
    tab.shows("#device-menu", "ascend910b")
    tab.page.click("text=Show all of it")
    tab.until("cy.nodes().length > 5")
    tab.at("specialize")


def test_a_forgotten_model_says_so_and_the_theme_is_kept(open_tab):
    tab = open_tab("conv_bn_relu", "?model=forgotten&step=nonsense", color_scheme="dark")
    tab.shows("#toast", "no longer has")
    tab.at("import")
    expect(tab.page.locator("html")).to_have_attribute("data-theme", "dark")
    tab.page.click("[title='Light or dark']")
    tab.page.reload()
    expect(tab.page.locator("html")).to_have_attribute("data-theme", "light")


def test_a_device_file_is_opened_from_the_menu(show):
    tab = show("conv_bn_relu", "?step=fuse_ops")
    tab.has_ops(["FusedConv"])
    tab.page.click("#device-menu")
    with tab.page.expect_file_chooser() as chooser:
        tab.page.click("text=Open a device file")
    text = b'base = "toy"\ndisabled_rules = ["conv_batchnorm"]'
    chooser.value.set_files({"name": "mine.toml", "mimeType": "text/plain", "buffer": text})
    tab.shows("#device-menu", "mine.toml")
    tab.has_ops(["BatchNormalization", "Conv", "Relu"])
