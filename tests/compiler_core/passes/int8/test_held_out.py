"""int8's error budget holds for inputs that calibration has not seen."""

import numpy as np
import pytest

import passlens
from compiler_core.passes.int8.evidence import evidence_in
from compiler_core.passes.int8.held_out import with_margin
from tests.helpers.lowering import EVEN_IF_SLOWER, model_of
from tests.helpers.support import distance, run_onnxruntime

DICE = np.random.default_rng(0)
PRODUCT = model_of("g (float[16,8] x) => (float[16,8] y) { y = MatMul(x, w) }", w=(8, 8))


def in_int8(model, sets, **options):
    return passlens.compile(model, precision="int8", calibration=sets, disable=EVEN_IF_SLOWER, **options)


def noise(count):
    return [{"x": DICE.standard_normal((16, 8), np.float32)} for _ in range(count)]


def test_tokens_that_calibration_lacks_are_within_the_budget():
    """Only odd tokens have large embeddings, and the one given text has none."""
    table = DICE.standard_normal((64, 16), np.float32) * np.tile(np.float32([[1], [3]]), (32, 1))
    text = "g (int64[32] ids) => (float[32,16] y) { e = Gather(table, ids)  y = MatMul(e, w) }"
    model = model_of(text, table=table, w=(16, 16))
    compilation = in_int8(model, {"ids": 2 * DICE.permutation(32)})
    other = {"ids": DICE.integers(0, 64, 32)}
    assert distance(compilation.run(other)["y"], run_onnxruntime(model, other)["y"]) < 0.05


@pytest.mark.parametrize(
    ("given", "calibrated", "measured"),
    [
        (1, 1, "6 derived and 1 calibration inputs"),
        (6, 4, "2 held-out, 4 derived and 4 calibration inputs"),
        (30, 22, "8 held-out and 8 calibration inputs"),
    ],
)
def test_the_evidence_says_which_inputs_were_measured(given, calibrated, measured):
    evidence = evidence_in(in_int8(PRODUCT, noise(given), error_budget=0.2).steps)
    [histogram] = evidence.histograms.values()
    assert (evidence.sets, histogram.total) == (calibrated, calibrated * 16 * 8)
    assert evidence.outcome.trial.inputs == measured


def test_the_margin_grows_with_the_spread():
    assert with_margin([0.02]) == with_margin([0.02, 0.02]) == 0.02
    assert with_margin([0.01, 0.02, 0.03]) == pytest.approx(0.05)


def test_a_huge_budget_takes_one_run():
    outcome = evidence_in(in_int8(PRODUCT, noise(1), error_budget=1e3).steps).outcome
    assert [len(trial.errors) for trial in outcome.trials.values()] == [1] and not outcome.returned


def test_derived_inputs_outside_the_models_domain_are_left_out():
    text = """g (float[16,8] x, float[16,8] z) => (float[16,8] y) {
      d = Sub(x, z)  s = Sqrt(d)  y = MatMul(s, w) }"""
    z = noise(1)[0]["x"]
    compilation = in_int8(model_of(text, w=(8, 8)), {"x": z + np.float32(0.01), "z": z})
    assert evidence_in(compilation.steps).outcome.trial.inputs == "1 calibration input"
    assert not compilation.diagnostics
