"""Faults that ordinary inputs do not show, and rewrites that only look like them."""

import numpy as np
import pytest

import passlens
from tests.helpers.support import parse

ROWS = "(float[4,64] x) => (float[4,64] y)"
ONES = ",".join("1" * 64)
WEIGHTS = (
    f"float zero = {{0}}, float half = {{0.5}}, float six = {{6}}, float big = {{1e4}}, "
    f"float low = {{-3e4}}, float[64] ones = {{{ONES}}}"
)
BRANCHES = (
    "y = If(c) <then_branch = t () => (float[4,64] a) {{ a = Relu(x) }}, "
    "else_branch = e () => (float[4,64] b) {{ {} b = Neg(h) }}>"
)
NORM = "n = LayerNormalization(x, ones)"


def triage(before, after, ends=ROWS, **options):
    models = [parse(f"g {ends} <{WEIGHTS}> {{ {body} }}") for body in (before, after)]
    return passlens.compile(models).triage(**options)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[bad] c = Clip(x, low) y = Neg(c)", "y = Neg(x)"),
        ("[bad] c = Min(x, big) y = Neg(c)", "y = Neg(x)"),
        (f"{NORM} [bad] c = Clip(n, zero, six) y = Neg(c)", f"{NORM} c = Relu(n) y = Neg(c)"),
        ("[bad] y = Round(x)", "a = Add(x, half) y = Floor(a)"),
        ("c = IsNaN(x) [bad] y = Where(c, zero, x)", "y = Identity(x)"),
        ("[bad] y = Softplus(x)", "e = Exp(x) a = Add(e, ones) y = Log(a)"),
    ],
)
def test_a_fault_on_rare_values_is_found(before, after):
    report = triage(before, after, inputs={"x": np.full((4, 64), 0.25, np.float32).cumsum(1) / 8 + 0.01})
    assert (report.verdict, report.culprit.kind) == ("diverged", "wrong-rewrite")
    assert "bad" in report.culprit.nodes


def test_a_condition_may_change_where_both_choices_are_the_same():
    body = "c = {}(x, zero) m = Mul(x, half) y = Where(c, x, m)"
    assert triage(body.format("Greater"), body.format("GreaterOrEqual")).verdict == "ok"


def test_a_node_may_leave_its_branch():
    ends = "(float[4,64] x, bool c) => (float[4,64] y)"
    assert triage(BRANCHES.format("h = Sin(x)"), "h = Sin(x) " + BRANCHES.format(""), ends).verdict == "ok"


def test_a_small_element_is_not_lost_beside_large_ones():
    text = "g (float[1,4] x) => (float[1,4] y) <float[4] k = {{900, 700, {}, 800}}> {{ [m] y = Mul(x, k) }}"
    report = passlens.compile([parse(text.format(each)) for each in (0.01, 0.013)]).triage()
    assert (report.culprit.kind, report.culprit.nodes) == ("wrong-rewrite", ("m",))


def test_a_constant_that_a_converter_has_clamped_is_an_overflow():
    before = parse("g (float[8] x) => (float[8] y) <float k = {1e6}> { [d] y = Div(x, k) }")
    after = parse(
        "g (float[8] x) => (float[8] y) <float16 k = {31743}> "  # the bits of 65504
        "{ h = Cast<to = 10>(x) [d] q = Div(h, k) y = Cast<to = 1>(q) }"
    )
    assert passlens.compile([before, after]).triage().culprit.kind == "overflow"
