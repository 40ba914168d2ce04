"""Finding one's way in a graph that is folded into groups, and saving a picture of it."""

import struct
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from benchmarks.workloads.huge_graphs import huge_graph
from tests.helpers.page import layered

LAYER = "group:/net/layer.{}".format
SVG = "{http://www.w3.org/2000/svg}"


def has_frames(tab, labels):
    frames = "cy.nodes('[kind = \"frame\"]').map(node => node.data('label'))"
    tab.until(f"labels => String({frames}) === String(labels) && !document.body.dataset.moving", labels)


def top_of(tab, node_id):
    height = tab.page.evaluate("id => cy.getElementById(id).renderedHeight()", node_id)
    return tab.place_of(node_id)["y"] - height / 2


def test_a_group_opens_in_place_and_stays_open_and_the_minimap_scrolls(show):
    tab = show(layered(40), reduced_motion="no-preference")
    tab.at("import")
    tab.press("c")
    has_frames(tab, [])
    top = top_of(tab, LAYER(1))
    tab.click(LAYER(1))
    has_frames(tab, ["layer.1"])
    assert top_of(tab, LAYER(1)) == pytest.approx(top, abs=1)
    tab.page.click("#steps >> text=simplify")
    tab.at("simplify")
    has_frames(tab, ["layer.1"])
    assert len(tab.ops()) == 9

    minimap, stage = (tab.page.locator(id).bounding_box() for id in ("#minimap", "#stage"))
    tab.page.click("#minimap", position={"x": 20, "y": minimap["height"] - 6})
    assert 0 < tab.place_of(LAYER(39))["y"] < stage["height"]


def test_entering_focus_and_the_breadcrumbs(show):
    tab = show(layered(40), "?node=/net/layer.7/Sin_1")
    tab.at("import")
    expect(tab.page.locator("#crumbs .crumb")).to_have_text(["model", "layer.7", "Sin"])
    tab.press("e")
    tab.until("cy.nodes('[kind = \"group\"]').empty()")
    tab.shows("#crumbs .here", "layer.7")
    tab.press("x")
    tab.has_ops(["Max", "Identity", "Sin", "Cos", "Sin"])
    tab.press("[")
    tab.has_ops(["Identity", "Sin", "Cos"])
    tab.page.click("#crumbs >> text=model")
    has_frames(tab, ["layer.0", "layer.7"])


def test_the_picture_is_saved_as_svg_and_png(show):
    tab = show("conv_bn_relu")
    tab.at("import")
    files = {}
    for format in ("SVG", "PNG"):
        tab.page.click("#share-menu")
        with tab.page.expect_download() as download:
            tab.page.click(f"text=Save as {format}")
        files[format] = download.value.path().read_bytes()
    svg = ElementTree.fromstring(files["SVG"])
    assert {"Conv", "BatchNormalization", "Relu", "f32 1×3×32×32"} <= {x.text for x in svg.iter(f"{SVG}text")}
    assert len(svg.findall(f"{SVG}g[@class='edge']")) == 4
    assert struct.unpack(">II", files["PNG"][16:24]) == (
        2 * int(svg.get("width")),
        2 * int(svg.get("height")),
    )


def test_a_wide_graph_opens_with_ops_in_view(show):
    tab = show(huge_graph("wide", 400, named=True))
    tab.at("import")
    in_view = "import('/assets/canvas/camera.js').then(it => it.camera.inView().map(n => n.data('kind')))"
    assert "op" in tab.page.evaluate(in_view)
