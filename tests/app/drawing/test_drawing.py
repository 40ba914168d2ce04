"""The scenes that the canvas is sent."""

import itertools
from itertools import combinations, pairwise

import pytest
from onnx import helper

import passlens
from passlens.drawing.groups import CROWDED
from passlens.drawing.outline import MOST_NODES
from passlens.panels.canvas.scene import scene
from passlens.session.state import Page
from tests.helpers.page import BRANCHES, layered, model_of, page_of
from tests.helpers.support import parse


def nodes_of(compilation, **view):
    return {node["id"]: node for node in scene(page_of(compilation, **view), None)["nodes"]}


def covers(node, x, y, margin=0):
    return (
        abs(x - node["x"]) < node["width"] / 2 + margin and abs(y - node["y"]) < node["height"] / 2 + margin
    )


@pytest.fixture(scope="module")
def large():
    return passlens.compile(layered(60), disable=["fuse_kernels"])


@pytest.fixture(scope="module")
def residual():
    return passlens.compile("residual_net")


@pytest.mark.parametrize("sample", ["tour", "attention_block"])
def test_nodes_do_not_overlap_and_edges_go_around_them(sample):
    compilation = passlens.compile(sample)
    for step in compilation.steps:
        drawn = scene(page_of(compilation, step=step.name), None)
        nodes = drawn["nodes"]
        assert sum(node["kind"] == "op" for node in nodes) == step.nodes
        for a, b in combinations(nodes, 2):
            apart = abs(a["x"] - b["x"]) * 2 >= a["width"] + b["width"]
            assert apart or abs(a["y"] - b["y"]) * 2 >= a["height"] + b["height"]
        for edge in drawn["edges"]:
            others = [node for node in nodes if node["id"] not in (edge["source"], edge["target"])]
            for (x0, y0), (x1, y1) in pairwise(edge["points"]):  # the curve meets each leg at its middle
                assert not any(covers(node, (x0 + x1) / 2, (y0 + y1) / 2, -2) for node in others)


def test_branches_keep_their_sides(residual):
    for step in residual.steps:
        nodes = nodes_of(residual, step=step.name)
        assert nodes["node:block2/first/conv"]["x"] + 60 < nodes["node:block2/skip/conv"]["x"], step.name


def test_nodes_and_edges_say_what_was_fused_and_how_it_is_stored(residual):
    drawn = scene(page_of(residual, step="assign_layout"), None)
    assert "3×3 · +residual · Relu" in {node["detail"] for node in drawn["nodes"]}
    assert any(
        edge["label"].startswith("f16 1×") and edge["label"].endswith("NC1HWC0") for edge in drawn["edges"]
    )


def test_an_edge_brackets_formulas_and_shortens_long_names():
    text = "g (float[a_very_long_symbol, n, 3] x) => (float[] y) { y = Concat<axis = 1>(x, x) }"
    labels = [edge["label"] for edge in scene(page_of(passlens.compile(parse(text))), None)["edges"]]
    assert labels == ["f32 a_very_long…×n×3", "f32 a_very_long…×(2*n)×3"]


def test_a_fused_kernel_takes_the_colour_of_what_is_in_it():
    model = parse("g (float[4096] x) => (float[4096] y) { a = Tanh(x) y = Sigmoid(a) }")
    [kernel] = [
        node for node in nodes_of(passlens.compile(model), step="fuse_kernels").values() if node["opens"]
    ]
    assert kernel["colour"] == "activation"
    assert "Tanh › Sigmoid" in kernel["detail"]


def test_fused_nodes_merge_into_their_replacement_and_grow_out_of_it():
    before = page_of(passlens.compile("conv_bn_relu"), node="bn")
    after = Page.of(before.sessions, {"step": "fuse_ops", "node": "bn"})
    merging = {"node:bn": "node:conv", "node:relu": "node:conv"}
    assert scene(after, before)["mergesInto"] == merging
    assert scene(after, before)["selected"] == "node:conv"
    assert scene(before, after)["growsFrom"] == merging


def test_errors_are_marked_before_the_step_that_reports_them():
    nodes = nodes_of(passlens.compile("broken_inference"))
    marks = [nodes[f"node:{name}"]["marks"] for name in ("flatten", "dense", "softmax")]
    assert marks == [{}, {"invalid": 1}, {"uninferred": 1}]


def test_a_problem_that_another_compiler_mends_is_marked_only_until_then():
    compilation = passlens.compile("ge_stages")
    mended = next(each for each in compilation.diagnostics if each.until)
    found, later = (page_of(compilation, step=step) for step in (mended.step, mended.until))
    assert mended in found.positions.problems(found.position)
    assert mended not in later.positions.problems(later.position)


def test_a_large_graph_is_folded_by_scope_with_counts(large):
    nodes = nodes_of(large, step="simplify", closed=["group:/net/layer.0"])
    groups = [node for node in nodes.values() if node["kind"] == "group"]
    assert [node["label"] for node in groups] == [f"layer.{number}" for number in range(60)]
    assert {(node["detail"], node["marks"]["removed"]) for node in groups} == {("9 ops", 1)}


def test_selecting_a_hidden_node_opens_its_group(large):
    nodes = nodes_of(large, node="/net/layer.7/Sin_3")
    frame, node = nodes["group:/net/layer.7"], nodes["node:/net/layer.7/Sin_3"]
    assert frame["kind"] == "frame"
    assert covers(frame, node["x"], node["y"])


def test_the_groups_opened_first_close_when_the_canvas_is_full(large):
    keys = [f"group:/net/layer.{number}" for number in range(60)]
    nodes = nodes_of(large, opened=keys)
    assert (nodes[keys[0]]["kind"], nodes[keys[-1]]["kind"]) == ("frame", "group")
    assert sum(node["kind"] != "port" for node in nodes.values()) <= MOST_NODES


def test_a_graph_without_scopes_is_cut_at_the_same_places_in_every_step():
    compilation = passlens.compile(layered(60, scoped=False), disable=["fuse_kernels"])
    first, later = (
        [id for id, node in nodes_of(compilation, step=step).items() if node["kind"] == "group"]
        for step in ("import", "simplify")
    )
    assert len(first) == 59  # one for each repeat, and the first is open
    assert first == later


def test_a_tensor_with_many_users_gets_ports_instead_of_long_lines():
    compilation = passlens.compile(layered(60, scoped=False), disable=["fuse_kernels"])
    drawn = scene(page_of(compilation), None)
    lines = [edge["points"] for edge in drawn["edges"] if edge["target"].startswith("group:")]
    lengths = [points[-1][1] - points[0][1] for points in lines]
    assert len(lengths) == 1 + 2 * 59  # each block but the first reads the input and the block before
    assert max(lengths) < 100


def test_a_mask_that_a_few_layers_read_gets_ports_too():
    nodes, last = [], "x"
    for layer, index in itertools.product(range(5), range(70)):
        name = f"/layer.{layer}/Add_{index}"
        nodes.append(helper.make_node("Add", [last, last if index else "x"], [last := f"{name}:0"], name))
    closed = [f"group:/layer.{layer}" for layer in range(5)]
    drawn = scene(page_of(passlens.compile(model_of(nodes, last)), closed=closed), None)
    assert sum(node["kind"] == "port" for node in drawn["nodes"]) == 4


def test_a_wide_graph_is_folded_too():
    names = [f"a{number}" for number in range(1000)]
    nodes = [
        *(helper.make_node("Sin", ["x"], [name]) for name in names),
        helper.make_node("Sum", names, ["y"]),
    ]
    assert len(nodes_of(passlens.compile(model_of(nodes, "y")))) < CROWDED


def test_both_branches_of_an_if_can_be_seen():
    compilation = passlens.compile(parse(BRANCHES))
    assert "node:sine" not in nodes_of(compilation)
    nodes = nodes_of(compilation, opened=["node:choose"])
    assert {"then_branch", "else_branch", "Sin", "Neg"} <= {node["label"] for node in nodes.values()}
