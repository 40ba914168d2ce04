"""Faults that ordinary inputs do not show, and rewrites that only look like them."""

import re

import numpy as np
import onnx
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


def through(dtype, body, back=7):
    return f"a = Cast<to = {dtype}>(x) b = {body.replace('x', 'a')} y = Cast<to = {back}>(b)"


@pytest.mark.parametrize(
    "body", ["ReduceSum(x)", "ReduceMin(x)", "Add(x, x)", "Transpose(x)", "MatMul(x, x)"]
)
def test_integers_lose_digits_in_float32(body):
    report = triage(f"[bad] y = {body}", through(1, body), "(int64[4,4] x) => (int64[A,B] y)")
    assert (report.culprit.kind, report.culprit.nodes) == ("wrong-rewrite", ("bad",))
    now, was = re.search(r"is (-?\d+) in place of (-?\d+)", report.culprit.message).groups()
    assert now != was


@pytest.mark.parametrize("dtype", [6, 11])
def test_a_short_sum_of_integers_fits_int32_and_float64(dtype):
    ends = "(int64[4,4] x) => (int64[A,B] y)"
    assert triage("y = ReduceSum(x)", through(dtype, "ReduceSum(x)"), ends).verdict == "ok"


@pytest.mark.parametrize(
    ("ends", "body", "was", "now"),
    [
        (
            "(string[2] x) => (bool[2] y)",
            '[bad] h = RegexFullMatch<pattern = "{}">(x)',
            "[a-z]+@x",
            "[A-Z]+@y",
        ),
        (
            "(string[2] x) => (bool[2] y)",
            'k = Constant<value_string = "{}">() [bad] h = Equal(x, k)',
            "cat",
            "dog",
        ),
        (
            "(int64[2] x) => (int64[2] y)",
            "[bad] h = ai.onnx.ml.LabelEncoder<keys_int64s = [{}], values_int64s = [1]>(x)",
            500,
            700,
        ),
        ("(float[2] x) => (float[2] y)", "[bad] h = ai.onnx.ml.Binarizer<threshold = {}>(x)", 500.0, 700.0),
    ],
)
def test_a_changed_table_is_not_ok_on_values_that_miss_it(ends, body, was, now):
    def model(key, last="Identity(h)"):
        text = f"g {ends} {{ {body.format(key)} y = {last} }}"
        return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]> {text}')

    inputs = {"x": np.array(["ant", "bee"], object)} if "string" in ends else None
    report = passlens.compile([model(was), model(now)]).triage(inputs)
    assert (report.verdict, [each.nodes for each in report.unchecked]) == ("unchecked", [("bad",)])
    assert passlens.compile([model(was), model(was, "Transpose(h)")]).triage(inputs).verdict == "ok"


def test_a_cast_may_go_where_the_next_one_makes_up_for_it():
    """A mask of zeros is as equal to its bools as can be, and differs only in its dtype."""
    body = "{} [second] m = Cast<to = 9>({}) y = Where(m, low, x)"
    before, after = body.format("[first] f = Cast<to = 9>(x)", "f"), body.format("", "x")
    zeros = {"x": np.zeros((4, 64), np.float32)}
    assert triage(before, after, inputs=zeros).verdict == "ok"
    assert triage(before.replace("9", "7", 1), after, inputs=zeros).verdict == "diverged"
