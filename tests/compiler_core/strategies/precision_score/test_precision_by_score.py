"""`--precision score`: its terms against NumPy, and its choices against ONNX Runtime."""

import numpy as np
import pytest

import passlens
from compiler_core.ir import DType
from compiler_core.options import KeepDtype
from compiler_core.strategies.precision_score.weights import ScoreWeights, read_score_weights
from compiler_core.support.errors import PasslensError
from tests.helpers.lowering import lowered, model_of
from tests.helpers.paths import KNOWN_FAULTS
from tests.helpers.support import distance, parse, run_onnxruntime

F32, F16, BF16 = DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16
DICE = np.random.default_rng(0)
X, W, V = (DICE.standard_normal((256, 256), np.float32) / scale for scale in (1, 16, 16))

PRODUCT = "g (float[256,256] x) => (float[256,256] y) { [product] y = MatMul(x, w) }"
WITH_EXP = """g (float[256,256] x) => (float[256,256] y) {
  [first] a = MatMul(x, w)  [exp] e = Exp(a)  [second] y = MatMul(e, v) }"""


def scores_of(compilation):
    """The evidence, and each node's id by its name."""
    step = compilation.trace["assign_precision"]
    return step.details["score"], {node.name: node.id for node in step.graph.walk()}


def dtypes(compilation):
    graph = compilation.trace["assign_precision"].graph
    return {node.name: node.desc().dtype for node in graph.walk() if node.is_operator and not node.note}


def by_score(text, x, **options):
    weights = {name: value for name, value in {"w": W, "v": V}.items() if f", {name})" in text}
    model = model_of(text, **weights)
    return model, passlens.compile(model, inputs={"x": x}, precision="score", **options)


def test_a_table_holds_what_numpy_measures():
    scores, ids = scores_of(by_score(PRODUCT, X)[1])
    full, half = scores.tables[ids["product"]].values()
    rounded = (X.astype(np.float16).astype(np.float32) @ W.astype(np.float16).astype(np.float32)).astype("f2")
    error, peak = distance(rounded, X @ W), max(np.abs(X).max(), np.abs(X @ W).max())
    assert (half.reading.error, half.reading.peak) == pytest.approx((error, peak), rel=1e-3)
    assert half.terms == pytest.approx((1, np.log10(0.02 / error) / 3, 1, 1), rel=1e-3)
    assert half.time_us < full.time_us and full.terms == pytest.approx((half.time_us / full.time_us, 1, 1, 0))
    assert half.score == pytest.approx(np.dot(half.terms, [0.4, 0.3, 0.2, 0.1]))
    assert scores.error == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize(("scale", "doublings"), [(2**10, 65504 / 2**10), (2**-10, 2**4)])
def test_headroom_counts_doublings_to_either_end(scale, doublings):
    x = np.full((256, 256), scale, np.float32)
    scores, ids = scores_of(by_score("g (float[256,256] x) => (float[256,256] y) { [n] y = Neg(x) }", x)[1])
    assert scores.tables[ids["n"]][F16].terms[2] == pytest.approx(np.log2(doublings) / 8)


@pytest.mark.parametrize(
    ("weights", "dtype"), [(None, F16), ("0,1,0,0", F32), ("0,0,0,1", F16), ({"accuracy": 9}, F32)]
)
def test_the_weights_decide(weights, dtype):
    assert dtypes(by_score(PRODUCT, X, score_weights=weights)[1]) == {"product": dtype}


def test_the_inputs_decide_where_the_lists_cannot():
    _, calm = by_score(WITH_EXP, X / 4)
    assert set(dtypes(calm).values()) == {F16}
    model, wild = by_score(WITH_EXP, 4 * X)
    truth = run_onnxruntime(model, {"x": 4 * X})["y"]
    assert distance(wild.run()["y"], truth) < 0.02 and dtypes(wild)["second"] is F32
    assert not np.isfinite(wild.recompiled(precision="mixed").run()["y"]).all()


def test_bfloat16_takes_what_float16_cannot_hold():
    options = {"device": "ascend910b", "score_weights": "hardware:0.5"}
    assert dtypes(by_score(PRODUCT, X * 1e6, **options)[1]) == {"product": BF16}
    assert dtypes(by_score(PRODUCT, X, **options)[1]) == {"product": F16}


@pytest.mark.parametrize("disable", [[], ["recognize", "fuse_ops"]])
@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("name", ["mask_overflows_fp16", "square_overflows_fp16"])
def test_known_overflows_are_avoided_even_for_speed_alone(name, is_given, disable):
    path = KNOWN_FAULTS / f"{name}.onnxtxt"
    inputs = dict(np.load(path.with_suffix(".npz")))
    options = {"calibration": inputs if is_given else None, "disable": disable, "score_weights": "1,0,0,9"}
    compilation = lowered(parse(path.read_text()), inputs, precision="score", **options)
    assert [each.code for each in compilation.diagnostics] == ([] if is_given else ["generated-inputs"])


def test_a_mask_that_the_inputs_do_not_use_stays_in_float32():
    path = KNOWN_FAULTS / "mask_overflows_fp16.onnxtxt"
    real = dict(np.load(path.with_suffix(".npz")))
    harmless = real | {"keep": np.ones_like(real["keep"])}
    compilation = passlens.compile(path, calibration=harmless, precision="score", score_weights="0,0,0,1")
    assert distance(compilation.run(real)["y"], run_onnxruntime(parse(path.read_text()), real)["y"]) < 0.01


def test_a_node_whose_error_another_magnifies_goes_back():
    text = """g (float[256,256] x) => (float[256,256] y, float[256,256] z) {
      [magnified] a = MatMul(x, w)  [floor] f = Floor(a)  [rest] y = Sub(a, f)
      [harmless] z = MatMul(x, v) }"""
    model, compilation = by_score(text, 30 * X, score_weights="hardware:1")
    scores, ids = scores_of(compilation)
    assert ids["magnified"] in scores.returned and dtypes(compilation)["harmless"] is F16
    assert distance(compilation.run()["y"], run_onnxruntime(model, {"x": 30 * X})["y"]) < 0.02


def test_every_calibration_set_counts():
    sets = [{"x": X}, {"x": X * 1e6}, {"x": X}]
    assert dtypes(by_score(PRODUCT, X, calibration=sets)[1]) == {"product": F32}


def test_a_branch_that_did_not_run_goes_by_the_lists():
    text = """g (float[256,256] x, bool c) => (float[256,256] y) { y = If(c) <
      then_branch = t () => (float[256,256] p) { [taken] p = MatMul(x, w) },
      else_branch = e () => (float[256,256] q) { [other] q = MatMul(x, w) }> }"""
    inputs = {"x": X * 1e6, "c": np.array(True)}
    found = dtypes(passlens.compile(model_of(text, w=W), inputs=inputs, precision="score"))
    assert (found["taken"], found["other"]) == (F32, F16)


def test_with_no_time_it_is_mixed_and_says_so():
    _, compilation = by_score(WITH_EXP, X / 4, search_seconds=0)
    assert dtypes(compilation) == {"first": F16, "exp": F32, "second": F16}
    assert [each.code for each in compilation.diagnostics] == ["time-limit"]


def test_keep_dtype_and_a_budget_of_zero_hold():
    assert dtypes(by_score(WITH_EXP, X / 4, keep_dtype=KeepDtype(("first",)))[1])["first"] is F32
    assert set(dtypes(by_score(WITH_EXP, X / 4, error_budget=0)[1]).values()) == {F32}


@pytest.mark.parametrize("text", ["speed:2", " Speed = 2 ;", "2, 0.3, 0.2, 0.1", {"speed": 2}])
def test_weights_are_read(text):
    assert (
        read_score_weights(text) == ScoreWeights(2, 0.3, 0.2, 0.1) == read_score_weights(str(ScoreWeights(2)))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sped:1", "did you mean speed"),
        ("speed:-1", "at least 0"),
        ("speed:nan", "at least 0"),
        ("speed:1,speed:2", "twice"),
        ("0,0,0,0", "above 0"),
        ("speed:0,4", "cannot read"),
    ],
)
def test_bad_weights_are_refused(text, message):
    with pytest.raises(PasslensError, match=message):
        read_score_weights(text)
