"""`--precision int8`: its accuracy against ONNX Runtime's floats, its search, and triage under it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import device_sim
import passlens
from compiler_core.options import KeepDtype
from compiler_core.passes.int8 import bias, layers
from compiler_core.passes.int8.evidence import evidence_in
from compiler_core.passes.int8.ranges import CalibrationHistogram, Grid
from compiler_core.support import errors
from tests.helpers.lowering import EVEN_IF_SLOWER, lowered, model_of, nodes, refusals
from tests.helpers.support import distance, run_onnxruntime

DICE = np.random.default_rng(0)
X, OTHER = ({"x": DICE.standard_normal((64, 32), np.float32)} for _ in range(2))
LOUD = np.array([80] + [1] * 31, np.float32)
W = [DICE.standard_normal((32, 32), np.float32) / 4 for _ in range(4)]
# `outlier` reads one channel that dwarfs the others, and so leaves them few steps.
CHAIN = model_of(
    """g (float[n,32] x) => (float[n,32] y) { [first] a = Gemm(x, w0)  b = Relu(a)
      [gain] c = Gemm(b, w1)  [outlier] d = Gemm(c, w2)  [last] y = Gemm(d, w3) }""",
    w0=W[0],
    w1=W[1] * LOUD,
    w2=W[2] / LOUD[:, None],
    w3=W[3],
)


def in_int8(model=CHAIN, inputs=X, disable=(), **options):
    return passlens.compile(
        model, precision="int8", inputs=inputs, disable=[EVEN_IF_SLOWER, *disable], **options
    )


def error_of(compilation, model=CHAIN, inputs=X):
    return distance(compilation.run(inputs)["y"], run_onnxruntime(model, inputs)["y"])


def integer_layers(compilation):
    return [node.name for node in nodes(compilation, "fuse_int8") if node.op.startswith("Int8")]


def codes(compilation):
    return [each.code for each in compilation.diagnostics]


def test_the_harmful_layer_alone_goes_back_and_the_reported_error_is_the_programs():
    compilation = lowered(CHAIN, X, 0.05, precision="int8", calibration=X, disable=EVEN_IF_SLOWER)
    evidence = evidence_in(compilation.steps)
    assert integer_layers(compilation) == ["first", "gain", "last"] and codes(compilation) == []
    assert pytest.approx(error_of(compilation), rel=0.01) in evidence.outcome.trial.errors
    assert "went back to float16" in refusals(compilation, "quantize")[0][2]
    for id, alone in evidence.outcome.alone.items():
        assert alone / 1.5 < evidence.outcome.estimates[id].harm < alone * 1.5
    assert len(evidence.outcome.alone) == 4
    assert error_of(compilation, inputs={"x": OTHER["x"][:9]}) < 0.05


@pytest.mark.parametrize(
    ("budget", "count", "warnings"), [(1, 4, []), (2e-3, 0, ["no-effect"]), (0, 0, ["budget-missed"])]
)
def test_the_budget_decides_how_many_stay(budget, count, warnings):
    compilation = in_int8(error_budget=budget)
    assert (len(integer_layers(compilation)), codes(compilation)) == (count, warnings)


def test_keep_dtype_holds():
    assert integer_layers(in_int8(error_budget=1, keep_dtype=KeepDtype(("gain",)))) == [
        "first",
        "outlier",
        "last",
    ]


@pytest.mark.parametrize(
    ("layer", "x", "w"),
    [
        ("Conv <group = 2> (x, w)", (4, 32, 6, 6), (8, 16, 3, 3)),
        ("Conv (x, w, b)", (4, 64, 30), (8, 64, 1)),
        ("Gemm <transB = 1> (x, w, b)", (256, 64), (8, 64)),
        ("Gemm (x, w)", (256, 64), (64, 8)),
    ],
)
def test_the_bias_takes_back_the_shift_of_rounded_weights(layer, x, w):
    """Each channel's mean error, on inputs that calibration did not see."""
    rank = ",".join("abcd"[: len(x)])
    model = model_of(f"g (float{list(x)} x) => (float[{rank}] y) {{ y = {layer} }}", w=w, b=(8,))
    seen, unseen = ({"x": DICE.uniform(1, 1.5, x).astype(np.float32)} for _ in range(2))
    expected = run_onnxruntime(model, unseen)["y"]

    def shift(compilation):
        error = np.moveaxis(compilation.run(unseen, after="fuse_int8")["y"] - expected, 1, 0)
        return np.linalg.norm(error.reshape(8, -1).mean(axis=1))

    corrected = in_int8(model, seen)
    assert shift(corrected) < shift(in_int8(model, seen, disable=["correct_bias"])) / 5
    assert corrected.triage().verdict == "ok"


def test_the_preprocessor_quantises_an_image():
    model = model_of(
        "g (float[1,3,32,32] x) => (float[1,16,30,30] y) { [stem] y = Conv(x, w) }", w=(16, 3, 3, 3)
    )
    compilation = lowered(model, precision="int8", aipp=True)
    assert [node.placement.unit for node in nodes(compilation, "assign_layout", "QuantizeLinear")] == ["aipp"]
    assert codes(compilation) == ["generated-inputs"]


def test_the_seed_decides_generated_inputs():
    grids = [evidence_in(in_int8(inputs=None, seed=seed).steps).scheme.grids for seed in (1, 1, 2)]
    assert grids[0] == grids[1] != grids[2]


def interrupted(at, action):
    """A compilation that does something when its progress first says this."""
    compilation, shares = in_int8().recompiled(), []

    def progress(share, doing):
        shares.append(share)
        if doing.startswith(at):
            action(compilation)

    compilation.context = replace(compilation.context, progress=progress)
    compilation.advance()
    assert shares == sorted(shares) and 0 <= shares[0] < shares[-1] <= 1
    return compilation


@pytest.mark.parametrize("at", ["Estimating", "Trying 4", "Measuring", "Trying 3"])
def test_a_search_that_runs_out_of_time_gives_a_program_and_says_so(at, monkeypatch):
    now = [0]
    monkeypatch.setattr(errors.Deadline, "elapsed", property(lambda self: now[0]))
    compilation = interrupted(at, lambda _: now.insert(0, 1000))
    assert codes(compilation) == ["time-limit"] and error_of(compilation) < 0.05


def test_cancelling_ends_the_compilation():
    compilation = interrupted("Measuring", lambda compilation: compilation.cancel())
    assert not compilation.done and compilation.steps[-1].name == "fuse_ops"


def test_triage_passes_a_sound_compilation_and_tells_of_inputs_beyond_the_calibration():
    compilation = in_int8(inputs=None, calibration=X)
    assert compilation.triage(X).verdict == "ok"
    report = compilation.triage({"x": 5 * X["x"]})
    assert (report.verdict, report.culprit.step) == ("diverged", "quantize")


def test_triage_does_not_blame_a_range_that_clips_a_pile_by_a_little():
    model = model_of("g (float[64,32] x) => (float[64,32] y) { y = MatMul(x, w) }", w=W[0])
    x = np.where(X["x"] < 0, np.float32(-0.028), X["x"])
    assert in_int8(model, {"x": x}).triage().verdict == "ok"


@pytest.mark.parametrize(
    ("owner", "name", "fault", "rule"),
    [
        (CalibrationHistogram, "grid", lambda grid: Grid(grid.scale * 4, grid.zero), "quantize_layer"),
        (layers, "_steps", np.negative, "quantize_layer"),
        (bias, "_add", np.negative, "correct_bias"),
    ],
)
def test_triage_names_a_planted_fault(owner, name, fault, rule, monkeypatch):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: fault(right(*arguments)))
    culprit = in_int8(error_budget=1e6).triage().culprit
    assert (culprit.step, culprit.rule, culprit.kind) == ("quantize", rule, "wrong-rewrite")


def test_a_model_in_float16_is_quantised_too():
    text = """g (float16[64,32] x) => (float16[64,32] y) {
      [one] a = Gemm(x, w)  r = Relu(a)  [two] y = Gemm(r, w) }"""
    model, inputs = model_of(text, w=W[0].astype(np.float16)), {"x": X["x"].astype(np.float16)}
    compilation = lowered(model, inputs, 0.03, precision="int8", calibration=inputs, disable=EVEN_IF_SLOWER)
    assert integer_layers(compilation) == ["one", "two"] and compilation.triage(inputs).verdict == "ok"


def test_a_cube_without_int8_is_told(tmp_path):
    toy = (Path(device_sim.__file__).parent / "devices" / "toy.toml").read_text()
    (tmp_path / "chip.toml").write_text(toy.replace(', "int8", "uint8"]', "]", 1))
    [warning] = in_int8(device=tmp_path / "chip.toml").diagnostics
    assert warning.code == "no-effect" and "does not take int8" in warning.hint
