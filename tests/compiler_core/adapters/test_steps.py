"""Matching the nodes of another compiler's graphs, and the rewrites derived from them."""

from itertools import pairwise

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.ir.diff import diff_graphs
from compiler_core.rewrite import replay
from passlens.loading.sources import list_samples
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime

SAMPLES = {
    sample.name: parse(sample.text) for sample in list_samples() if not (sample.folder or sample.script)
}


def model(
    body, weights="float[4] w = {1, 2, 3, 4}, float[4] v = {5, 6, 7, 8}", ends="(float[4] x) => (float[4] y)"
):
    return parse(f"g {ends} <{weights}> {{ {body} }}")


def follow(*models):
    """The steps, once each is seen to replay through whole graphs, and to compute what its model does."""
    compilation = passlens.compile(list(models))
    assert_replays(compilation)
    inputs = compilation.input_values()
    for step, each in zip(compilation.steps, models, strict=True):
        expected = run_onnxruntime(
            each, {x.name: y for x, y in zip(each.graph.input, inputs.values(), strict=False)}
        )
        actual = compilation.run(after=step.name)
        assert_same_outputs(actual, dict(zip(actual, expected.values(), strict=True)))
    return compilation.steps


def assert_replays(compilation):
    for before, step in pairwise(compilation.steps):
        graph = before.graph
        for rewrite in step.rewrites:
            graph = replay(graph, [rewrite])
            assert graph.users.keys() == graph.nodes.keys()  # it raises for an input that is missing
        assert graph == step.graph, step.name
        names = [node.name for node in step.graph.walk()]
        assert len(set(names)) == len(names) == len({node.id for node in step.graph.walk()})


def renamed(source):
    result = onnx.ModelProto()
    result.CopyFrom(source)
    graph, names = result.graph, {"": ""}
    for each in (*graph.input, *graph.initializer, *graph.output, *graph.value_info):
        each.name = names.setdefault(each.name, f"t{len(names)}")
    for number, node in enumerate(graph.node):
        node.name = f"n{number}"
        for tensors in (node.input, node.output):
            tensors[:] = [names.setdefault(name, f"t{len(names)}") for name in tensors]
    return result


def summary(step):
    return [(each.rule, [node.name for node in each.removed if node.is_operator]) for each in step.rewrites]


@pytest.mark.parametrize("name", ["residual_net", "attention_block"])
def test_a_rename_is_no_change(name):
    first, second = follow(SAMPLES[name], renamed(SAMPLES[name]))
    assert (first.name, second.rewrites) == ("import", ())
    assert second.graph is first.graph


def test_names_that_have_moved_on_do_not_mislead():
    before = model("[n0] a = Identity(x) [n1] b = Add(a, w) [n2] c = Add(b, v) [n3] y = Neg(c)")
    after = model("[n0] a = Add(x, w) [n1] b = Add(a, v) [n2] y = Neg(b)")
    first, second = follow(before, after)
    assert summary(second) == [("remove_Identity", ["n0"])]
    assert not diff_graphs(first.graph, second.graph).changed


def test_a_default_that_is_spelled_out_is_no_change():
    assert not follow(model("y = LeakyRelu(x)"), model("y = LeakyRelu <alpha = 0.01> (x)"))[1].rewrites


def test_each_fusion_is_a_rewrite_of_its_own_and_stands_for_what_it_replaced():
    before = model("[s1] a = Neg(x) [a1] b = Add(w, a) [s2] c = Neg(b) [a2] y = Add(v, c)")
    first, second = follow(before, model("[f1] b = Sub(w, x) [f2] y = Sub(v, b)"))
    assert summary(second) == [("fuse_into_Sub", ["s1", "a1"]), ("fuse_into_Sub", ["s2", "a2"])]
    assert second.graph.find("f2").origins == ("s2", "a2")
    assert second.graph.find("f2").id == first.graph.find("a2").id


def test_a_changed_weight_is_a_change():
    step = follow(*(model("[m] y = Mul(x, w)", f"float[1] w = {{{n}}}") for n in (2, 3)))[1]
    assert summary(step) == [("change_Mul", [])]


def test_folding_and_inserting():
    steps = follow(
        model("[k] k = Add(w, v) [m] y = Mul(x, k)"),
        model("[m] y = Mul(x, k)", "float[4] k = {6, 8, 10, 12}"),
        model("[i] i = Identity(x) [m] y = Mul(i, k)", "float[4] k = {6, 8, 10, 12}"),
    )
    assert [summary(step) for step in steps[1:]] == [[("fold_constants", ["k"])], [("insert_Identity", [])]]


def test_nodes_that_swap_places_make_no_cycle():
    follow(model("[a] a = Relu(x) [b] y = Sigmoid(a)"), model("[b] a = Sigmoid(x) [a] y = Relu(a)"))


def test_a_dropped_input_can_still_be_given():
    before = model("y = Neg(x)", ends="(float[4] x, float[4] unused) => (float[4] y)")
    assert not follow(before, model("y = Neg(x)"))[1].rewrites


def test_a_change_inside_a_nested_graph():
    def branching(then):
        branches = f"then_branch = t () => (float[4] p) {{ {then} }}, "
        branches += "else_branch = e () => (float[4] q) { q = Abs(x) }"
        return model(f"y = If <{branches}> (c)", "bool c = {1}")

    long = branching("[i] i = Identity(x) [n] p = Mul(i, x)")
    first, same, second = follow(long, long, branching("[n] p = Mul(x, x)"))
    assert same.graph is first.graph
    assert [each.name for each in diff_graphs(first.graph, second.graph).removed.values()] == ["i"]


def test_equal_weights_are_held_once():

    stages = passlens.compile([SAMPLES["residual_net"]] * 2).source.stages
    weights = [{node.weight for node in each.graph if node.op == "Constant"} for each in stages]
    assert weights[0] == weights[1] != set()


def test_a_long_chain_is_followed_without_recursion():
    def chain(op):
        nodes = " ".join(f"t{n + 1} = {op if n % 2 else 'Neg'}(t{n})" for n in range(3000))
        return model(nodes, ends="(float[4] t0) => (float[4] t3000)")

    compilation = passlens.compile([chain("Identity"), chain("Abs")])
    assert len(compilation.steps[1].rewrites) == 1500
    assert (compilation.run({"t0": np.ones(4, np.float32)})["t3000"] == 1).all()


def test_an_invalid_step_fails_but_those_after_it_are_shown():
    good = model("[m] y = Mul(x, w)")
    compilation = passlens.compile([good, model("[m] y = Mul(x, w)", "float[3] w = {1, 2, 3}"), good])
    assert [step.status for step in compilation.steps] == ["done", "failed", "done"]
    report = compilation.triage()
    assert (report.verdict, report.culprit.step, report.culprit.nodes) == ("invalid", "step_1", ("m",))


def test_what_an_earlier_file_declared_is_not_compared_with_a_later_one():
    ends = "(float[2,3] x) => (float[3,2] y)"
    before = model("[a] a = Neg(x) [r] r = Relu(a) [t] y = Transpose(r)", "float[2,3] r", ends)
    after = model("[t] t = Transpose(x) [a] a = Neg(t) [r] y = Relu(a)", "float[3,2] a", ends)
    assert follow(before, after)[1].diagnostics == ()
