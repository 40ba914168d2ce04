"""Panels are pure functions, so they are tested without a browser."""

import pytest

import passlens
from passlens.loading.sources import list_samples
from passlens.panels import catalog
from passlens.panels.base import Panel
from passlens.panels.passes import changes, source
from passlens.panels.shell import caption, search
from passlens.panels.widgets.code_view import code
from passlens.panels.widgets.elements import with_flags
from passlens.server.application import draw_panel
from passlens.session.sessions import Sessions
from passlens.session.view import View
from tests.helpers.page import SHARED_CONV, page_of, text_of
from tests.helpers.support import parse

PANELS = {panel.name: panel for panel in catalog.PANELS}


@pytest.fixture(scope="module")
def block():
    return passlens.compile("conv_bn_relu", precision="fp16")


def drawn(name, compilation, **view):
    return text_of(PANELS[name].draw(page_of(compilation, **view)))


@pytest.mark.parametrize("sample", [sample.name for sample in list_samples()])
def test_every_node_of_every_step_can_be_inspected(sample):
    compilation = passlens.compile(sample)
    sessions, seen = Sessions(compilation), set()
    for step in compilation.steps:
        for node in step.graph.walk():
            if (kind := (node.op, node.placement and node.placement.unit, node.outputs is None)) not in seen:
                seen.add(kind)
                view = {"step": step.name, "node": node.name}
                assert "History" in text_of(draw_panel(PANELS["inspector"], sessions, view)), view


def test_the_inspector_shows_descriptors_before_and_after(block):
    text = drawn("inspector", block, step="assign_precision", node="relu")
    assert "from Conv + BatchNormalization + Relu" in text
    assert "before after dtype float32 float16" in text
    assert "Became FusedConv by conv_batchnorm, conv_activation" in text


def test_a_kernel_of_conversions_stands_beside_its_neighbour_and_not_for_it(block):
    graph = block.trace["fuse_kernels"].graph
    kernel = graph[graph.users[graph.inputs[0]][0]]
    assert [inner.op for inner in kernel.attrs["body"].operators] == ["Cast", "TransData"]
    assert "inserted next to Conv + " in drawn("inspector", block, step="fuse_kernels", node=kernel.name)


def test_attributes_stand_against_the_schema(block):
    text = drawn("inspector", block, node="conv")
    assert "pads [1, 1, 1, 1]" in text
    assert "group 1 default" in text


@pytest.mark.parametrize("node", ["conv1", "bn1"])
def test_why_not_names_the_rule_and_the_node_at_fault_from_any_step(node):
    reasons = drawn("inspector", passlens.compile(parse(SHARED_CONV)), node=node).partition("Why not?")[2]
    assert "conv_batchnorm fuse_ops shared" in reasons
    assert "also used by mul3" in reasons


def test_rules_show_applied_against_matched():
    assert "conv_batchnorm 0/1" in drawn("steps", passlens.compile(parse(SHARED_CONV)), step="fuse_ops")


def test_a_node_that_is_gone_says_when_it_went():
    model = parse("g (float[4] x) => (float[4] y) { [dead] a = Sin(x) y = Cos(x) }")
    text = drawn("inspector", passlens.compile(model), step="fuse_ops", node="dead")
    assert "It was removed by remove_dead_node, in prune." in text
    assert "prune Removed" in text


def test_a_single_rewrite_has_its_rule_and_its_own_changes(block):
    page = page_of(block, step="fuse_ops", rewrite=1)
    assert "rewrite 1 of 2 conv_batchnorm fuse_weights.py:" in text_of(caption.draw(page))
    rows = [(row["change"], row["op"]) for row in changes.draw(page).children[1].rowData]
    assert rows == [("added", "Conv"), ("removed", "Conv"), ("removed", "BatchNormalization")]


def test_a_step_that_cannot_run_says_why():
    page = page_of(passlens.compile("broken_inference"), step="place")
    assert "Not run: validate failed: dense" in text_of(caption.draw(page))


def test_search_finds_nodes_that_were_fused_away(block):
    found = search.matches(page_of(block, step="plan_memory"), ["batchnorm"])
    assert [(position.step.name, node.name) for position, node in found if node.is_operator] == [
        ("recognize", "bn")
    ]


def test_the_source_marks_the_selected_line(block):
    _, marked, _ = source.step_text(page_of(block, node="bn")).children
    assert "= BatchNormalization(" in marked.children


def test_a_panel_that_raises_says_so_in_its_place(block):
    broken = Panel("broken", lambda page: 1 / 0)
    assert "ZeroDivisionError" in text_of(draw_panel(broken, Sessions(block), {}))


@pytest.mark.parametrize(
    "sent", [None, [], {"step": 3, "rewrite": "1", "opened": "x", "choices": [], "other": 1}]
)
def test_a_garbled_view_takes_the_defaults(sent):
    assert View.of(sent) == View()


def test_the_history_of_a_weight_says_when_it_went():
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { dead = Mul(x, w) y = Sin(x) }")
    assert "prune Dropped" in drawn("inspector", passlens.compile(model), step="fuse_ops", node="w")


def test_code_keeps_each_line_with_its_number():
    text = 'def f():\n    """One.\n\n    Two."""\n    return 1\n'
    listing = code(text, first_line=7)
    lines = ["".join(getattr(part, "children", part) for part in line.children) for line in listing.children]
    assert lines == text.splitlines() and listing.style == {"counterReset": "line 6"}


def test_flags_are_set_as_code_and_the_words_stay():
    parts = with_flags("Use --keep-dtype, or --precision bf16, for a--b.")
    assert [each.children for each in parts[1::2]] == ["--keep-dtype", "--precision"]
    assert parts[::2] == ["Use ", ", or ", " bf16, for a--b."]
