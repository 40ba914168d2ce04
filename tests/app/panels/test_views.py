"""Comparing any two steps, the Rule tab, search, and what the inspector says of weights and built nodes."""

import ast
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import passlens
from compiler_core.ir import DType, TensorDesc, Weight
from compiler_core.ir.printer import print_graph
from compiler_core.support.source_lines import parse_python
from passlens.panels.canvas.side_by_side import scene_beside
from passlens.panels.inspector import node_tensors
from passlens.panels.inspector import sections as inspector
from passlens.panels.inspector.weight_summary import summary_of
from passlens.panels.passes import changes, rule
from passlens.panels.passes.rule_source import listing_of
from passlens.panels.passes.text_diff import diff_rows
from passlens.panels.shell import search
from tests.helpers.caffe_files import conv, in_place, network, normalised
from tests.helpers.page import BRANCHES, page_of, text_of
from tests.helpers.support import parse


@pytest.fixture(scope="module")
def small():
    return passlens.compile("conv_bn_relu")


def marked(scene, mark):
    return sorted(node["label"] for node in scene["nodes"] if node["marks"].get(mark))


def test_a_text_diff_turns_one_text_into_the_other(tour):
    graphs = [step.graph for step in tour.steps]
    for before, after in [*pairwise(graphs), (graphs[0], graphs[-1])]:
        old, new = (Counter(map(str.strip, print_graph(each).splitlines())) for each in (before, after))
        del old["body:"], new["body:"]
        rows = diff_rows(before, after)
        minus, plus = (Counter(row["text"].strip() for row in rows if row["sign"] == sign) for sign in "−+")
        assert old - minus + plus == new and minus <= old


def test_a_text_diff_goes_into_bodies():
    steps = passlens.compile(parse(BRANCHES)).trace
    gone = [
        row["node"]
        for row in diff_rows(steps["validate"].graph, steps["fuse_ops"].graph)
        if row["sign"] == "−"
    ]
    assert "copy" in gone and "negate" not in gone


@pytest.mark.parametrize("steps", [("import", "place"), ("place", "import")])
def test_two_steps_are_compared_from_the_earlier_to_the_later(small, steps):
    page = page_of(small, step=steps[0], since=steps[1])
    rows = changes.draw(page).children[1].rowData
    rules = {(row["change"], row["op"]): row["rule"] for row in rows}
    assert rules["removed", "BatchNormalization"] == "conv_batchnorm"
    assert ("added", "FusedConv") in rules
    beside = scene_beside(page)
    assert (beside["title"], beside["isLater"]) == (steps[1], steps[1] == "place")
    assert (
        "FusedConv" in marked(beside, "added") if beside["isLater"] else "Relu" in marked(beside, "removed")
    )


def test_beside_a_rewrite_stands_the_one_before(small):
    beside = scene_beside(page_of(small, step="fuse_ops", rewrite=2))
    assert beside["title"] == "fuse_ops, rewrite 1"
    assert (marked(beside, "removed"), marked(beside, "added")) == (["Conv", "Relu"], [])


def test_an_unknown_step_to_compare_with_is_the_one_before(small):
    page = page_of(small, step="fuse_ops", since="no such step")
    assert page.other.step_index == page.position.step_index - 1 and page.span is page.position


def test_the_rule_tab_shows_the_rule_with_what_it_uses(small):
    text = text_of(rule.draw(page_of(small, step="fuse_ops", rewrite=1)))
    assert "Folds BatchNorm" in text and "def conv_batchnorm" in text and "def _fold_batchnorm" in text


def test_every_rule_and_pass_has_its_code(small):
    for each in small.passes:
        assert f"class {type(each).__name__}" in listing_of(type(each)).own.text
        for own in each.all_rules:
            assert f"def {own.function.__code__.co_name}(" in listing_of(own.function).own.text


def test_a_rule_without_a_file_has_no_code():
    assert listing_of(eval("lambda: 1")) is None


def test_a_parse_that_another_thread_corrupts_is_made_again(monkeypatch):
    parse, failures = ast.parse, [SystemError("AST constructor recursion depth mismatch")] * 2

    def racing(text):
        if failures:
            raise failures.pop()
        return parse(text)

    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", racing)
        tree = parse_python("x = 1")
    assert ast.unparse(tree) == "x = 1" and not failures


@pytest.mark.parametrize(
    ("query", "step", "found"),
    [
        ("op:relu", "plan_memory", ("Relu", False)),
        ("op:conv dtype:fp16", "import", ("FusedConv", False)),  # a later node that has the first one's name
        ("format:nc1hwc0 op:conv", "assign_layout", ("FusedConv", True)),
        ("1×8×32×32 op:batch", "import", ("BatchNormalization", True)),
    ],
)
def test_search_reaches_other_steps(small, query, step, found):
    page = page_of(small, step=step)
    position, node = next(search.matches(page, query.split()))
    assert (node.op, position is page.position) == found


def test_an_op_that_was_fused_away_comes_before_names_and_weights(small):
    text = text_of(search.draw(page_of(small, step="fuse_ops", query="batchnorm")))
    assert text.startswith("BatchNormalization bn now FusedConv before fuse_ops")


def test_a_field_narrows_a_search(small):
    assert not list(search.matches(page_of(small), ["dtype:conv"]))


def test_a_weight_is_summarised():
    values = np.array([0] * 50 + [1e5, np.nan] + [-2] * 48, np.float32)
    found = summary_of(Weight.of(values))
    assert (found["range"], found["zeros"]) == ("-2 to 1e+05", "50 (50.0%)")
    assert found["NaN/inf"] == found["> fp16"] == "1 (1.0%)"


def test_a_weight_that_cannot_be_read_says_so():
    def load():
        raise passlens.PasslensError("gone.data is missing")

    weight = Weight(TensorDesc(DType.FLOAT32, (2048,)), load)
    assert "gone.data is missing" in text_of(summary_of(weight)["values"])


def test_no_figures_are_shown_for_weights_that_were_not_given(tmp_path):
    text = network((1, 3, 8, 8), conv("c", "data", 4), normalised("c"), in_place("ReLU6", "c"))
    (tmp_path / "net.prototxt").write_text(text)
    compilation = passlens.compile(tmp_path / "net.prototxt")

    def shown(step, node):
        page = page_of(compilation, step=step, node=node)
        return text_of(node_tensors.inputs(page, page.selected)).replace("\N{NBSP}", " ")

    for step in ("import", "fuse_ops"):
        assert shown(step, "c").count("not given") == 2 and "range" not in shown(step, "c")
    assert "value 6" in shown("import", "c_relu6")


def test_a_dtype_attribute_is_named():
    page = page_of(
        passlens.compile(parse("g (float[4] x) => (float16[4] y) { [c] y = Cast<to = 10>(x) }")), node="c"
    )
    assert "to 10 float16" in text_of(node_tensors.attributes(page, page.selected))


def test_a_built_node_shows_its_line_scope_device_and_stream(small):
    page = page_of(small)
    node = replace(
        page.position.after.graph.operators[0], line="net.py:12", scope=("a", "b"), device=1, side_stream=2
    )
    text = text_of([inspector._head(page, node, page.position), inspector.placement(page, node)])
    assert "scope a/b line net.py:12" in text and "device 1 side stream 2" in text
