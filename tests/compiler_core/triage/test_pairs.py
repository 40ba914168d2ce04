"""Which nodes are blamed when two graphs differ, and that rounding is not."""

import numpy as np
import pytest

import passlens
from compiler_core.execute import tensor_store
from tests.helpers.paths import KNOWN_FAULTS, ROOT
from tests.helpers.support import parse

WEIGHTS = (
    "float two = {2}, float half = {0.5}, float three = {3}, float third = {0.33333334}, float big = {1e4}"
)


def triage(before, after, ends="(float[8,8] x) => (float[8,8] y)", **options):
    models = [parse(f"g {ends} <{WEIGHTS}> {{ {body} }}") for body in (before, after)]
    return passlens.compile(models).triage(**options)


def blamed(report):
    return report.verdict, report.culprit.kind, report.culprit.nodes


@pytest.mark.parametrize("held_bytes", [tensor_store.HELD_BYTES, -1])
def test_only_the_changed_node_is_blamed(held_bytes, monkeypatch):
    monkeypatch.setattr(tensor_store, "HELD_BYTES", held_bytes)
    monkeypatch.setattr(tensor_store, "SMALL_BYTES", 0)
    body = "[a] a = Tanh(x) [b] b = Mul(a, {}) [c] c = Add(b, x) [d] y = Sin(c)"
    report = triage(body.format("two"), body.format("three"))
    assert blamed(report) == ("diverged", "wrong-rewrite", ("b",))
    assert (report.culprit.step, report.culprit.tensor, report.culprit.rewrite) == ("step_1", "b", 0)


def test_a_name_that_holds_another_value_is_harmless():
    """The scale moves from the product to q. The fault is beside it, in k."""
    before = "[q] q = Mul(x, three) [k] k = Tanh(x) [p] p = MatMul(q, k) [s] y = Mul(p, half)"
    after = "h = Mul(three, half) [q] q = Mul(x, h) [k] k = {}(x) [p] y = MatMul(q, k)"
    assert triage(before, after.format("Tanh")).verdict == "ok"
    assert blamed(triage(before, after.format("Sigmoid"))) == ("diverged", "wrong-rewrite", ("k",))


def test_tensors_are_paired_by_value_where_nothing_else_is_left():
    before = "[a] a = Add(x, x) [b] b = Relu(a) [c] y = Neg(b)"
    after = "[u] u = Mul(x, two) [v] v = Max(u, half) [w] w = Sub(x, x) [z] y = Sub(w, v)"
    assert blamed(triage(before, after)) == ("diverged", "wrong-rewrite", ("b", "c"))


def test_the_first_of_many_faults_is_blamed():
    def layers(op):
        return " ".join(
            f"[f{n}] a{n} = {op}(t{n}) [s{n}] s{n} = Sin(a{n}) [m{n}] t{n + 1} = Add(s{n}, t{n})"
            for n in range(9)
        )

    report = triage(layers("Relu"), layers("Abs"), "(float[8,8] t0) => (float[8,8] t9)")
    assert report.culprit.nodes == ("f0",)


def test_a_mask_does_not_hide_a_fault():
    body = "[s] s = {}(x) [m] m = Add(s, mask) [p] y = Softmax(m)"
    inputs = {"x": np.linspace(-2, 2, 64, dtype=np.float32).reshape(8, 8)}
    inputs["mask"] = np.triu(np.full((8, 8), -3e38, np.float32), 1)
    ends = "(float[8,8] x, float[8,8] mask) => (float[8,8] y)"
    before = "[m] m = Add(x, mask) [p] y = Softmax(m)"
    assert blamed(triage(before, body.format("Tanh"), ends, inputs=inputs))[:2] == (
        "diverged",
        "wrong-rewrite",
    )
    after = "[m] m = Sum(x, x, mask) [p] y = Softmax(m)"
    assert blamed(triage(before, after, ends, inputs=inputs)) == ("diverged", "wrong-rewrite", ("m",))


def test_rounding_that_the_model_amplifies_is_no_fault():
    rest = "b = Mul(a, big) c = Mul(b, three) d = Mul(c, three) e = Mul(d, three) y = Sin(e)"
    report = triage(f"a = Div(x, three) {rest}", f"a = Mul(x, third) {rest}")
    assert report.verdict == "ok" and report.distance > report.tolerance
    assert "rounding" in report.notes[0]
    assert triage(f"[a] a = Div(x, three) {rest}", f"a = Mul(x, half) {rest}").culprit.nodes == ("a",)


def test_half_precision_is_rounding_until_it_overflows():
    after = "a = Mul(x, {0}) h = Cast <to = 10> (a) s = Mul(h, h) y = Cast <to = 1> (s)"
    before = "a = Mul(x, {0}) [s] y = Mul(a, a)"
    pair = before.format("two"), after.format("two")
    assert triage(*pair).verdict == "ok"
    assert blamed(triage(*pair, tolerance=1e-5))[:2] == ("diverged", "accumulated-rounding")
    assert blamed(triage(before.format("big"), after.format("big"))) == ("diverged", "overflow", ("s",))


def test_another_shape_or_dtype_is_a_descriptor_mismatch():
    body = "[a] a = Tanh(x) [r] r = ReduceMean <keepdims = {}> (a) [n] y = Neg(r)"
    report = triage(body.format(1), body.format(0))
    assert blamed(report) == ("diverged", "descriptor-mismatch", ("r",))
    report = triage("[a] y = Tanh(x)", "[a] a = Tanh(x) y = Cast <to = 11> (a)")
    assert blamed(report) == ("diverged", "descriptor-mismatch", ("a",))


def test_an_output_that_is_gone():
    both = parse("g (float[2] x) => (float[2] y, float[2] z) { y = Neg(x) [z] z = Abs(x) }")
    report = passlens.compile([both, parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")]).triage()
    assert blamed(report) == ("diverged", "descriptor-mismatch", ("z",))


def test_unknown_and_random_ops_are_unchecked():
    report = triage("[a] y = Tanh(x)", "[a] y = vendor.FastTanh(x)")
    assert (report.verdict, report.unchecked[0].nodes) == ("unchecked", ("a",))
    report = triage("[r] r = RandomNormalLike(x) y = Add(r, x)", "[r] r = RandomNormalLike(x) y = Sum(x, r)")
    assert (report.verdict, report.unchecked[0].nodes) == ("unchecked", ("r",))


def test_two_random_draws_are_not_one():
    before = "[r] r = RandomNormalLike(x) [s] s = RandomNormalLike(x) [d] y = Sub(r, s)"
    assert "s" in triage(before, "[r] r = RandomNormalLike(x) [d] y = Sub(r, r)").culprit.nodes


def test_expected_outputs_are_compared_with_the_source():
    x = np.ones((8, 8), np.float32)
    pair = "y = Add(x, x)", "y = Mul(x, two)"
    assert triage(*pair, inputs={"x": x}, expected={"y": 2 * x}).verdict == "ok"
    assert triage(*pair, inputs={"x": x}, expected={"y": x}).culprit.kind == "unexpected-output"


@pytest.mark.parametrize(
    ("sample", "case", "node"),
    [("spoiled_layernorm", "false_layernorm", "n_mu"), ("spoiled_maxpool", "zero_pad_maxpool", "n_a")],
)
def test_corrupted_samples_are_caught_with_any_inputs(sample, case, node):
    for options in ({"inputs": KNOWN_FAULTS / f"{case}.npz"}, *({"seed": seed} for seed in range(8))):
        culprit = passlens.compile(sample, **options).triage().culprit
        assert culprit.kind == "wrong-rewrite" and node in culprit.nodes, options


def test_a_small_fault_is_no_rounding_unless_a_tolerance_allows_it():
    body = "[a] a = {}(x) b = Div(a, big) c = Mul(b, three) y = Add(c, x)"
    pair = body.format("Tanh"), body.format("Sin")
    report = triage(*pair)
    assert report.culprit.nodes == ("a",) and 0 < report.distance < 1e-4
    assert triage(*pair, tolerance=1e-4).verdict == "ok"


@pytest.mark.parametrize("huge", [-1e4, -1e9, -3e38])
def test_a_mask_in_an_output_does_not_drown_a_fault(huge):
    inputs = {"x": np.linspace(-2, 2, 64, dtype=np.float32).reshape(8, 8) / 100}
    inputs["mask"] = np.array([huge] + [0] * 7, np.float32)
    ends, body = "(float[8,8] x, float[8] mask) => (float[8,8] y)", "[a] a = {} [m] y = Add(a, mask)"
    source = body.format("Relu(x)")
    assert triage(source, body.format("Abs(x)"), ends, inputs=inputs).culprit.nodes == ("a",)
    assert (
        triage(body.format("Div(x, three)"), body.format("Mul(x, third)"), ends, inputs=inputs).verdict
        == "ok"
    )


def test_integers_are_not_rounded():
    body = "k = Constant <value_int = {}> () [a] y = Add(x, k)"
    report = triage(body.format(10**9), body.format(10**9 + 1), "(int64[8] x) => (int64[8] y)")
    assert blamed(report) == ("diverged", "wrong-rewrite", ("a",))


def test_an_open_batch_is_also_tried_above_one():
    ends = "(float[n,8] x) => (float[?,8] y)"
    after = "[a] a = Tanh(x) zero = Constant <value_ints = [0]> () y = ReduceMean(a, zero)"
    report = triage("[a] y = Tanh(x)", after, ends)
    assert report.culprit.kind == "descriptor-mismatch" and report.inputs["x"].shape == (3, 8)


def test_a_source_that_only_works_for_one_row_raises_no_alarm():
    body = "row = Constant <value_ints = [1, 8]> () r = Reshape(x, row) y = {}"
    pair = body.format("Add(r, r)"), body.format("Mul(r, two)")
    assert triage(*pair, "(float[n,8] x) => (float[1,8] y)").verdict == "ok"


def pair(before, after, **options):
    """Two whole graphs, with their own inputs and outputs."""
    return passlens.compile([parse(f"g {each}") for each in (before, after)], **options).triage()


# What the inputs do not reach


def test_a_branch_that_is_not_taken_is_entered_anyway():
    def branching(op):
        return f"""(float[4] x, bool c) => (float[4] y) {{ y = If(c) <
            then_branch = t () => (float[4] a) {{ a = Relu(x) }},
            else_branch = e () => (float[4] b) {{ [inner] b = {op} }}> }}"""

    inputs = {"x": np.arange(4, dtype=np.float32), "c": np.array(True)}
    report = pair(branching("Add(x, x)"), branching("Mul(x, x)"), inputs=inputs)
    assert blamed(report) == ("diverged", "wrong-rewrite", ("inner",))
    assert pair(branching("Add(x, x)"), branching("Sum(x, x)"), inputs=inputs).verdict == "ok"


def test_a_branch_that_has_been_dropped_is_missed():
    before = """(float[4] x, bool c) => (float[4] y) { [choose] y = If(c) <
        then_branch = t () => (float[4] a) { a = Relu(x) },
        else_branch = e () => (float[4] b) { b = Neg(x) }> }"""
    inputs = {"x": np.arange(4, dtype=np.float32), "c": np.array(True)}
    report = pair(before, "(float[4] x, bool c) => (float[4] y) { y = Relu(x) }", inputs=inputs)
    assert blamed(report) == ("diverged", "wrong-rewrite", ("choose",))


@pytest.mark.parametrize(
    "idle",
    [
        "a = Sub(x, big) s = Sqrt(a)",
        "f = Flatten <axis = 0> (x) m = Greater(f, big) n = Squeeze(m) s = Compress(x, n)",
    ],
)
def test_a_fault_behind_nans_or_an_empty_tensor_is_reached(idle):
    ends = "(float[8] x) => (float[?] y)"
    report = triage(f"{idle} [last] y = Tanh(s)", f"{idle} [last] y = Neg(s)", ends)
    assert blamed(report) == ("diverged", "wrong-rewrite", ("last",))


def test_a_limit_that_the_given_inputs_stay_below_is_reached():
    body, inputs = "p = MatMul(x, x) [limit] y = {}", {"x": np.full((8, 8), 0.1, np.float32)}
    report = triage(body.format("Min(p, three)"), body.format("Identity(p)"), inputs=inputs)
    assert blamed(report) == ("diverged", "wrong-rewrite", ("limit",))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("s = Sigmoid(x) y = Relu(s)", "y = Sigmoid(x)"),
        ("r = Relu(x) y = Abs(r)", "y = Relu(x)"),
        ("z = Sub(two, two) y = Clip(x, z, big)", "r = Relu(x) y = Min(r, big)"),
        ("m = ReduceMax(x) d = Sub(x, m) y = Softmax(d)", "y = Softmax(x)"),
    ],
)
def test_a_rewrite_may_rely_on_its_neighbours(before, after):
    assert triage(before, after).verdict == "ok"


def test_a_wrong_value_that_only_an_argmax_hides_is_not_ok():
    ends = "(float[8,8] x) => (int64[8,1] y)"
    body = "a = Abs(x) [p] p = Pow(a, {}) y = ArgMax <axis = 1> (p)"
    report = triage(body.format("two"), body.format("three"), ends)
    assert (report.verdict, report.unchecked[0].nodes) == ("unchecked", ("p",))


def test_a_small_column_is_not_lost_in_the_rounding_of_large_ones():
    def model(column, half):
        weight = np.random.default_rng(0).standard_normal((16, 4)) * [500, 500, 500, column]
        numbers = ", ".join(map(str, weight.astype(np.float32).flat))
        body = "[p] y = MatMul(x, w)"
        if half:
            body = "h = Cast <to = 10> (x) v = Cast <to = 10> (w) [p] p = MatMul(h, v) y = Cast <to = 1> (p)"
        return f"(float[32,16] x) => (float[32,4] y) <float[16,4] w = {{{numbers}}}> {{ {body} }}"

    assert pair(model(0.1, False), model(0.1, True)).verdict == "ok"
    assert blamed(pair(model(0.1, False), model(0.2, True))) == ("diverged", "wrong-rewrite", ("p",))


def test_an_input_that_accepts_fewer_shapes_is_a_finding_unless_they_were_given():
    both = (
        "(float[n,4] x) => (float[n,4] y) { y = Neg(x) }",
        "(float[2,4] x) => (float[2,4] y) { y = Neg(x) }",
    )
    culprit = pair(*both).culprit
    assert (culprit.kind, culprit.tensor) == ("descriptor-mismatch", "x")
    assert pair(*both, input_shape="x:2,4").verdict == "ok"


def test_noise_that_cannot_reach_the_outputs_is_no_reason_for_doubt():
    noise = "r = RandomNormalLike(x) z = Sub(two, two) n = Mul(r, z)"
    assert triage(f"{noise} y = Add(n, x)", f"{noise} y = Sum(x, n)").verdict == "ok"


def test_a_fault_beside_an_unknown_op_is_found():
    ends = "(float[8,8] x) => (float[8,8] y, float[8,8] z)"
    body = "[u] y = vendor.Secret(x) [b] z = {}(x)"
    assert blamed(triage(body.format("Tanh"), body.format("Sin"), ends)) == (
        "diverged",
        "wrong-rewrite",
        ("b",),
    )


# Equivalent ends


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (
            "(float16[4] a, float16[4] b, int32[2] i) => (float16[2] y) { d = Sub(a, b) y = Gather(d, i) }",
            "float16",
        ),
        ("(float[4] b, int64[2] i, float[4] a) => (float[2] y) { d = Sub(a, b) y = Gather(d, i) }", "order"),
        (
            "(float[4] p, float[4] q, int64[2] j) => (float[2] z) { d = Sub(p, q) z = Gather(d, j) }",
            "p with a",
        ),
        (
            "(int64[2] j, float[4] b1, float[4] a1) => (float[2] y) { d = Sub(a1, b1) y = Gather(d, j) }",
            "j with i",
        ),
    ],
)
def test_converted_renamed_and_reordered_ends_are_paired(after, said):
    before = "(float[4] a, float[4] b, int64[2] i) => (float[2] y) { d = Sub(a, b) y = Gather(d, i) }"
    report = pair(before, after)
    assert report.verdict == "ok" and said in report.notes[0]


def test_swapped_operands_do_not_pass_for_reordered_inputs():
    before = "(float[4] a, float[4] b) => (float[4] y) { [s] y = Sub(a, b) }"
    report = pair(before, "(float[4] p, float[4] q) => (float[4] y) { [s] y = Sub(q, p) }")
    assert "another order" in report.culprit.message


# What the message says


@pytest.mark.parametrize(
    ("after", "said", "nodes"),
    [
        (
            "[l] a = LeakyRelu <alpha = 0.2> (x) [m] b = Mul(a, two)",
            "in LeakyRelu l, alpha 0.1 → 0.2",
            ("l",),
        ),
        ("[l] a = LeakyRelu <alpha = 0.1> (x) [m] b = Mul(a, three)", "in Mul m, two 2 → 3", ("m",)),
        (
            "[l] a = LeakyRelu <alpha = 0.1> (x) [m] t = Mul(a, two) [extra] b = Mul(t, half)",
            "Mul extra was inserted",
            (),
        ),
        ("[m] b = Mul(x, two)", "LeakyRelu l was removed", ("l",)),
    ],
)
def test_the_message_says_what_has_changed(after, said, nodes):
    before = "[l] a = LeakyRelu <alpha = 0.1> (x) [m] b = Mul(a, two)"
    culprit = triage(f"{before} y = Sin(b)", f"{after} y = Sin(b)").culprit
    assert culprit.message.startswith(said) and culprit.nodes == nodes


IN_RESIDUAL_NET = "fold_without_epsilon fold_flipped_kernel fold_in_half gemm_scaled mean_as_sum relu_as_abs"
IN_ATTENTION_BLOCK = "gelu_approximated residual_dropped softmax_wrong_axis sub_commuted weight_transposed"


@pytest.mark.parametrize(
    ("sample", "fault"),
    [("residual_net", each) for each in IN_RESIDUAL_NET.split()]
    + [("attention_block", each) for each in IN_ATTENTION_BLOCK.split()],
)
def test_a_fault_is_the_same_as_a_plugin_and_as_a_pair(sample, fault):
    ours = passlens.compile(sample, plugin=ROOT / "benchmarks" / "faults" / f"{fault}.py", precision="origin")
    exported = passlens.compile([ours.export(after="import"), ours.export()])
    assert blamed(exported.triage()) == blamed(ours.triage())


def test_the_report_says_why_true_float16_and_the_runtime_differ():
    after = "a = Mul(x, big) h = Cast <to = 10> (a) s = Pow(h, two16) r = Sqrt(s) y = Cast <to = 1> (r)"
    report = triage(
        "a = Mul(x, big) [s] s = Pow(a, two) y = Sqrt(s)", f"two16 = Cast <to = 10> (two) {after}"
    )
    assert blamed(report) == ("diverged", "overflow", ("s",))
    assert "true float16" in report.engine and "in float32" in report.notes[0]


def test_a_dead_node_may_come_back_in_a_later_step():
    bodies = [
        "[i] i = Identity(x) [a] a = Add(x, two) y = Mul(a, i)",
        "[a] a = Add(x, two) y = Mul(a, x)",
        "y = Mul(d, x)",
    ]
    ends = f"g (float[3] x) => (float[3] y) <{WEIGHTS}>"
    steps = [parse(f"{ends} {{ [d] d = Add(x, two) {body} }}") for body in bodies]
    assert passlens.compile(steps).triage().verdict == "ok"


def test_nodes_that_have_changed_places_are_named_together():
    before = "[c] c = Cos(x) [p] p = Mul(x, c) [m] m = Relu(p) y = Sin(m)"
    culprit = triage(before, "[c] c = Cos(x) [m] p = Relu(x) [p] m = Mul(p, c) y = Sin(m)").culprit
    assert culprit.nodes == ("p", "m") and culprit.message.startswith("Mul, Relu became Relu, Mul")


def test_a_mask_that_overflows_is_not_blamed_for_a_fault_after_it():
    inputs = {"x": np.linspace(-2, 2, 64, dtype=np.float32).reshape(8, 8)}
    inputs["mask"] = np.triu(np.full((8, 8), -3e38, np.float32), 1)
    ends, before = (
        "(float[8,8] x, float[8,8] mask) => (float[8,8] y)",
        "[m] m = Add(x, mask) [p] y = Softmax(m)",
    )
    after = (
        "h = Cast <to = 10> (x) k = Cast <to = 10> (mask) [m] m = Add(h, k) [p] p = {} y = Cast <to = 1> (p)"
    )
    assert triage(before, after.format("Softmax(m)"), ends, inputs=inputs).verdict == "ok"
    culprit = triage(before, after.format("Softmax <axis = 0> (m)"), ends, inputs=inputs).culprit
    assert culprit.kind == "wrong-rewrite" and "axis -1 → 0" in culprit.message


def test_a_wrong_tensor_is_not_excused_by_its_shape():
    body = (
        "[a] a = Mul(x, {}) [b] b = Tanh(a) [s] s = Shape{}(b) [r] r = Reshape(b, s) "
        "[c] c = Sin(r) [t] t = Shape(c) [q] q = Reshape(c, t) [y] y = Cos(q)"
    )
    report = triage(
        body.format("two", ""), body.format("three", "<start = 0>"), "(float[N,8] x) => (float[N,8] y)"
    )
    assert blamed(report) == ("diverged", "wrong-rewrite", ("a",))
