from dataclasses import replace

import pytest

import passlens
from compiler_core.ir import Placement
from compiler_core.ir.diff import FieldChange, NodeIndex, diff_graphs
from tests.helpers.page import BRANCHES
from tests.helpers.support import parse


@pytest.fixture(scope="module")
def trace():
    return passlens.compile("conv_bn_relu", precision="fp16").trace


def graph_of(text, step="import", **options):
    return passlens.compile(parse(text), **options).trace[step].graph


def edited(graph, name, **fields):
    node = graph.find(name)
    return replace(graph, nodes={**graph.nodes, node.id: replace(node, **fields)})


def test_a_fusion_adds_one_node_and_removes_its_parts(trace):
    diff = diff_graphs(trace["import"].graph, trace["fuse_ops"].graph)
    [fused] = diff.added.values()
    assert fused.op == "FusedConv"
    assert [node.name for node in diff.removed.values()] == ["conv", "bn", "relu"]
    assert not diff.changed


def test_steps_can_be_compared_backwards(trace):
    diff = diff_graphs(trace["fuse_ops"].graph, trace["import"].graph)
    assert {node.name for node in diff.added.values()} == {"conv", "bn", "relu"}
    assert [node.op for node in diff.removed.values()] == ["FusedConv"]


def test_the_changed_fields_of_each_descriptor_are_named(trace):
    before, after = trace["fuse_ops"].graph, trace["assign_precision"].graph
    diff = diff_graphs(before, after)
    changes = diff.changed[after.find("conv").id]
    assert [node.op for node in diff.added.values()] == ["Cast", "Cast"]
    assert FieldChange("input", 1, "dtype", "float32", "float16") in changes
    assert {each.field: (each.before, each.after) for each in changes if each.part == "output"} == {
        "dtype": ("float32", "float16"),
        "origin": ("", "f32 1×8×32×32"),
        "bytes": ("32,768", "16,384"),
    }


def test_a_new_opset_is_no_change(trace):
    before, after = trace["import"].graph, trace["normalize"].graph
    assert before.find("relu").opset != after.find("relu").opset
    assert not diff_graphs(before, after)


def test_rewiring_is_no_change():
    text = "g (float[4] x) => (float[4] y) { [sin] a = Sin(x) [copy] b = Identity(a) [cos] y = Cos(b) }"
    diff = diff_graphs(graph_of(text), graph_of(text, "simplify"))
    assert not diff.added and not diff.changed
    assert [node.name for node in diff.removed.values()] == ["copy"]


def test_attributes_and_placement_are_compared(trace):
    before = trace["import"].graph
    after = edited(before, "conv", attrs={"group": 1}, placement=Placement("cube"))
    assert set(diff_graphs(before, after).changed[before.find("conv").id]) == {
        FieldChange("attribute", None, "pads", "[1, 1, 1, 1]", ""),
        FieldChange("attribute", None, "group", "", "1"),
        FieldChange("placement", None, "unit", "", "cube"),
    }


def test_nested_graphs_are_compared_too():
    diff = diff_graphs(graph_of(BRANCHES), graph_of(BRANCHES, "simplify"))
    assert [node.name for node in diff.removed.values()] == ["copy"]
    assert not diff.added


def test_a_conversion_does_not_stand_for_its_neighbour(trace):
    index = NodeIndex(trace["assign_precision"].graph)
    assert index.lookalike(trace["import"].graph.find("bn")).op == "FusedConv"
