"""Groups, entering, focus, and what a picture of a large graph must never lose."""

import threading
import time
from collections import Counter
from itertools import combinations
from types import SimpleNamespace

import pytest
from flask import Flask
from onnx import helper

import passlens
from benchmarks.workloads.huge_graphs import SHAPES, huge_graph
from compiler_core.ir import CONSTANT
from passlens.drawing.groups import CROWDED, members
from passlens.drawing.layout import Link, lay_out
from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.panels.canvas.scene import scene
from passlens.session import request_priority
from passlens.session.state import Page
from tests.helpers.page import BRANCHES, layered, model_of, page_of
from tests.helpers.support import parse

LAYER = "group:/net/layer.{}".format


def labels(drawn, kind):
    return [node["label"] for node in drawn["nodes"] if node["kind"] == kind]


def node_of(drawn, id):
    return next(node for node in drawn["nodes"] if node["id"] == id)


def overlap(a, b):
    across = abs(a["x"] - b["x"]) * 2 < a["width"] + b["width"] - 2
    return across and abs(a["y"] - b["y"]) * 2 < a["height"] + b["height"] - 2


def holds(frame, node):
    across = abs(frame["x"] - node["x"]) * 2 + node["width"] <= frame["width"]
    return across and abs(frame["y"] - node["y"]) * 2 + node["height"] <= frame["height"]


@pytest.fixture(scope="module")
def large():
    return passlens.compile(layered(40), disable=["fuse_kernels"])


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_node_is_in_exactly_one_scene_node_and_the_counts_add_up(shape, named):
    compilation = passlens.compile(huge_graph(shape, 500, named), disable=["fuse_kernels"])
    for step in ("import", "simplify", "assign_precision"):
        page = page_of(compilation, step=step)
        drawn, items = scene(page, None), page.position.after.outline.items
        solid = [node for node in drawn["nodes"] if node["kind"] in ("op", "boundary", "group")]
        shown = Counter(node.name for each in solid for node in members(items[each["id"]]))
        assert shown == Counter(node.name for node in page.position.after.graph if node.op != CONSTANT)
        assert sum(node["marks"].get("added", 0) for node in solid) == len(page.position.diff.added)
        assert sum(node["marks"].get("changed", 0) for node in solid) == len(page.position.diff.changed)
        assert 10 < len(solid) < 300
        for a, b in combinations(drawn["nodes"], 2):
            assert a["frame"] != b["frame"] or not overlap(a, b)
        assert all(holds(node_of(drawn, node["frame"]), node) for node in drawn["nodes"] if node["frame"])


def test_the_first_view_opens_one_of_the_repeated_layers(large):
    drawn = scene(page_of(large), None)
    assert labels(drawn, "frame") == ["layer.0"]
    assert len(labels(drawn, "op")) == 10


def test_what_was_opened_and_closed_holds_in_every_step(large):
    for step in large.steps:
        drawn = scene(page_of(large, step=step.name, opened=[LAYER(7)], closed=[LAYER(0)]), None)
        assert labels(drawn, "frame") == ["layer.7"], step.name


def test_a_closed_group_counts_the_problems_in_it():
    model = layered(40)
    next(node for node in model.graph.node if node.name == "/net/layer.38/Max_9").op_type = "Concat"
    drawn = scene(page_of(passlens.compile(model)), None)
    assert [node["id"] for node in drawn["nodes"] if node["marks"].get("invalid")] == [LAYER(38)]
    assert drawn["problem"] == {"id": "node:/net/layer.38/Max_9", "around": [LAYER(38)]}


def test_a_group_follows_the_colouring(large):
    page = page_of(large)
    pages = [Page.of(page.sessions, {"colour": colour}) for colour in ("family", "dtype", "family")]
    first, by_dtype, again = (node_of(scene(each, None), LAYER(5))["mix"] for each in pages)
    assert by_dtype == [("blue", 1.0)]
    assert first == again != by_dtype


def test_blocks_without_names_are_cut_where_they_repeat():
    page = page_of(passlens.compile(huge_graph("deep", 500, named=False), disable=["fuse_kernels"]))
    blocks = [item for item in page.position.after.outline.tops[0].items if len(members(item)) > 1]
    assert [(members(each)[0].op, members(each)[-1].op) for each in blocks] == [("Identity", "Add")] * 20


def test_many_layers_are_gathered_in_tens():
    page = page_of(passlens.compile(layered(CROWDED + 10), disable=["fuse_kernels"]))
    drawn = scene(page, None)
    assert labels(drawn, "frame") == ["layer.0 – layer.9", "layer.0"]
    assert "layer.120 – layer.129" in labels(drawn, "group")


def test_an_entered_group_is_alone_with_ports_for_its_neighbours(large):
    drawn = scene(page_of(large, inside=LAYER(7)), None)
    assert len(labels(drawn, "op")) == 10
    ports = {node["name"] for node in drawn["nodes"] if node["kind"] == "port"}
    assert ports == {"/net/layer.6/Max_9", "x", "/net/layer.8/Identity_0"}
    assert drawn["path"] == [{"id": LAYER(7), "label": "layer.7"}]


def test_selecting_a_node_outside_leads_out(large):
    drawn = scene(page_of(large, inside=LAYER(7), node="/net/layer.9/Sin_1"), None)
    assert (drawn["inside"], drawn["selected"]) == ("", "node:/net/layer.9/Sin_1")


def test_places_that_do_not_exist_are_ignored(large):
    lost = page_of(large, inside="group:/nowhere", opened=["node:x", ""], focus=3, node="nobody")
    assert scene(lost, None) == scene(page_of(large), None)


def test_the_bodies_of_an_if_can_be_entered():
    drawn = scene(page_of(passlens.compile(parse(BRANCHES)), inside="node:choose"), None)
    assert sorted(labels(drawn, "op")) == ["Identity", "Neg", "Sin"]
    assert [crumb["label"] for crumb in drawn["path"]] == ["If"]


def test_a_call_leads_to_the_body_that_it_shares():
    compilation = passlens.compile("decoder")
    calls = {node["calls"] for node in scene(page_of(compilation), None)["nodes"]} - {""}
    assert calls
    for name in calls:
        drawn = scene(page_of(compilation, inside=f"node:{name}"), None)
        assert len(labels(drawn, "op")) == len(drawn_body(compilation, name).operators)


def drawn_body(compilation, name):
    [body] = compilation.steps[0].graph.find(name).bodies.values()
    return body


def test_focus_shows_so_many_edges_each_way_across_groups(large):
    drawn = scene(page_of(large, node="/net/layer.7/Sin_1", focus=2), None)
    names = [node["name"].removeprefix("/net/layer.") for node in drawn["nodes"] if node["kind"] == "op"]
    assert names == ["6/Max_9", "7/Identity_0", "7/Sin_1", "7/Cos_2", "7/Sin_3"]


def test_focus_on_a_hub_stays_small():
    names = [f"a{number}" for number in range(400)]
    nodes = [helper.make_node("Sin", ["x"], [name]) for name in names]
    compilation = passlens.compile(model_of([*nodes, helper.make_node("Sum", names, ["y"])], "y"))
    assert 20 < len(labels(scene(page_of(compilation, node="x", focus=12), None), "op")) <= 80


def test_a_port_beside_a_tall_frame_stays_near_its_user():
    layout = lay_out(((200, 900), (60, 20), (80, 28)), (Link(0, 2), Link(1, 2)))
    assert layout.centres[1][1] + 10 == pytest.approx(900)
    assert layout.routes[1].points[0] == pytest.approx((layout.centres[1][0], 900))


def test_the_compiler_waits_while_a_scene_is_drawn_but_not_before_the_first_step(monkeypatch):
    compilation, server = Compilation(load_source("conv_bn_relu"), Settings()), Flask("test")
    napping = threading.Event()
    monkeypatch.setattr(request_priority, "LONGEST_SCENE", 600)
    monkeypatch.setattr(request_priority, "TIME_SLICE", 600)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: napping.set())
    monkeypatch.setattr(request_priority, "time", clock)
    compiler = threading.Thread(target=request_priority.advance_at_low_priority, args=(compilation,))

    @server.post("/api/scene")
    def slow_scene():
        compiler.start()
        assert napping.wait(60)
        return {"steps": len(compilation.steps), "done": compilation.done}

    request_priority.prioritise_drawing(server)
    answer = server.test_client().post("/api/scene").json
    compiler.join()
    assert answer["steps"] >= 1 and not answer["done"]
    assert compilation.done


def test_endless_scenes_do_not_starve_the_compiler(monkeypatch):
    monkeypatch.setattr(request_priority, "_deadlines", {None: float("inf")})
    monkeypatch.setattr(request_priority, "TIME_SLICE", 0.02)
    compilation = Compilation(load_source("conv_bn_relu"), Settings())
    request_priority.advance_at_low_priority(compilation)
    assert compilation.done
