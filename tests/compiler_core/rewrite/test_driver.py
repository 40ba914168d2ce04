"""What the driver and the editor guarantee, whatever a rule does."""

from dataclasses import replace

import pytest

import passlens
from compiler_core.ir import Graph, Ref
from compiler_core.passes.base import Pass
from compiler_core.pipeline import resume
from compiler_core.rewrite import Reason, Tensor, op, replay, rule
from compiler_core.support.errors import CancelledError
from compiler_core.trace import Status
from tests.helpers.support import parse

CHAIN = """g (float[2,3] x) => (float[2,3] y) {
    ["block/first/neg"] a = Neg (x)  ["block/second/abs"] b = Abs (a)  [exp] y = Exp (b) }"""


class Trial(Pass):
    """Applies the rules under test."""

    name = "trial"


def apply(*rules, edit=None, context=None):
    compilation = passlens.compile(parse(CHAIN))
    done = list(compilation.steps[:3])
    if edit:
        graph = done[-1].graph
        done[-1] = replace(
            done[-1], graph=Graph("g", {n.id: edit(graph, n) for n in graph}, graph.inputs, graph.outputs)
        )
    return done[-1].graph, *resume(done, [Trial(rules), Trial()], context or compilation.context)


def reasons(step):
    return [(each.reason, step.graph[each.at].name) for each in step.refusals]


@rule(op.Abs(op.Neg("x")))
def abs_of_neg(g, x):
    return g.add("Abs", x)


def test_a_replacement_keeps_its_roots_id_and_gets_its_provenance():
    before, step, _ = apply(abs_of_neg)
    [rewrite] = step.rewrites
    new = step.graph[before.find("block/second/abs").id]
    assert (new.origins, new.scope, new.tensor_names) == (
        ("block/first/neg", "block/second/abs"),
        ("block",),
        ("b",),
    )
    assert (rewrite.root, rewrite.added, len(rewrite.removed)) == (new.id, (new,), 2)
    assert "test_driver.py:" in rewrite.source
    assert replay(before, step.rewrites) == step.graph


def test_steps_share_what_they_did_not_change():
    before, step, no_op = apply(abs_of_neg)
    assert step.graph.find("exp") is before.find("exp")
    assert before.find("block/first/neg") and no_op.graph is step.graph


def test_it_refuses_a_cycle():
    @rule(op.Neg("x"))
    def reads_its_own_user(g, root):
        return g.add("Relu", Tensor.at(g.editor, Ref(g.editor.users(root.node.id)[0].id)))

    assert reasons(apply(reads_its_own_user)[1]) == [(Reason.CYCLE, "block/first/neg")]


def test_it_refuses_another_descriptor():
    @rule(op.Neg("x"))
    def transposes(g, x):
        return g.add("Transpose", x)

    assert reasons(apply(transposes)[1]) == [(Reason.CHANGES_DESCRIPTOR, "block/first/neg")]


def test_it_refuses_an_invalid_replacement_and_leaves_no_trace_of_it():
    @rule(op.Neg("x"))
    def multiplies_badly(g, x):
        return g.add("MatMul", g.add("Relu", x), x)

    before, step, _ = apply(multiplies_badly)
    assert reasons(step) == [(Reason.INVALID, "block/first/neg")]
    assert step.graph is before


def test_it_refuses_to_cross_an_effect_edge():
    def exp_waits_for_neg(graph, node):
        return replace(node, after=(graph.find("block/first/neg").id,)) if node.name == "exp" else node

    assert reasons(apply(abs_of_neg, edit=exp_waits_for_neg)[1]) == [(Reason.EFFECT, "block/first/neg")]


def test_a_rule_that_raises_ends_the_trace_at_a_step_that_names_it():
    @rule(op.Exp("x"))
    def divides_by_zero(g, x):
        return 1 / 0

    before, step, later = apply(abs_of_neg, divides_by_zero)
    [diagnostic] = step.diagnostics
    assert (step.status, later.status, step.graph) == (Status.FAILED, Status.SKIPPED, before)
    assert (diagnostic.code, diagnostic.node) == ("pass-failed", "exp")
    assert "divides_by_zero raised ZeroDivisionError" in later.reason and "test_driver.py:" in later.reason


def test_a_rule_that_never_settles_is_stopped():
    @rule(op.Exp("x"))
    def again(g, x):
        return g.add("Exp", x)

    assert "rule again never settles" in apply(again)[1].reason


def test_cancelling_stops_at_the_next_rewrite():
    compilation = passlens.compile(parse(CHAIN))
    compilation.cancel()
    with pytest.raises(CancelledError):
        apply(abs_of_neg, context=compilation.context)


def test_no_rule_computes_a_matched_node_twice():
    model = parse("g (float[2] a, float[2] b) => (float[2] y) { [t] t = Mul(a, b)  y = Add(t, t) }")
    step = passlens.compile(model).trace["fuse_ops"]
    assert [node.op for node in step.graph.operators] == ["Mul", "Add"]
    assert reasons(step) == [(Reason.SHARED, "t")]
