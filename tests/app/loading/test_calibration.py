"""Calibration inputs in each form that users have them, and what is said of bad ones."""

import numpy as np
import pytest

import passlens
from compiler_core.passes.int8.evidence import evidence_in
from compiler_core.support.errors import PasslensError
from tests.helpers.lowering import EVEN_IF_SLOWER, model_of

NET = model_of(
    "g (float[1,8] image, float[1,8] mask) => (float[1,4] y) { m = Mul(image, mask)  y = MatMul(m, w) }",
    w=(8, 4),
)
IMAGES = np.random.default_rng(0).standard_normal((3, 1, 8), np.float32)
MASK = np.ones((1, 8), np.float32)
SETS = [{"image": each, "mask": MASK} for each in IMAGES]


def seen(calibration, model=NET):
    compilation = passlens.compile(
        model, precision="int8", calibration=calibration, error_budget=1, disable=EVEN_IF_SLOWER
    )
    evidence = evidence_in(compilation.steps)
    [histogram] = evidence.histograms.values()
    assert not compilation.diagnostics
    return evidence.sets, histogram.total, histogram.low, histogram.high


def test_a_list_a_folder_and_a_stack_are_the_same(tmp_path):
    for name, each in zip(("a.npz", "b b.npz", "é.npz"), SETS, strict=True):
        np.savez(tmp_path / name, **each)
    (tmp_path / "._a.npz").write_text("what macOS leaves")
    (tmp_path / "notes.txt").write_text("three images")
    masks = np.stack([MASK] * 3)
    forms = [
        SETS,
        tmp_path,
        [tmp_path],
        {"image": IMAGES, "mask": masks},
        {"image": IMAGES[:, 0], "mask": masks[:, 0]},
    ]
    assert {seen(each) for each in forms} == {(3, 24, IMAGES.min(), IMAGES.max())}


def test_sets_may_differ_in_an_open_size():
    model = model_of("g (float[n,8] x) => (float[n,4] y) { y = MatMul(x, w) }", w=(8, 4))
    assert seen([{"x": IMAGES[0]}, {"x": IMAGES[1:, 0]}], model) == (2, 24, IMAGES.min(), IMAGES.max())


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"image": IMAGES[0]}, "no value is given for the input mask"),
        ({"imag": IMAGES[0], "mask": MASK}, "did you mean image"),
        ({"image": IMAGES[0, :, :5], "mask": MASK}, "image.*1×5"),
        ({"image": IMAGES[0, 0], "mask": MASK}, "image"),
        ({"image": IMAGES[:, 0], "mask": MASK}, "image stacks 3 sets, but mask 1"),
        ({"image": MASK * np.float64(1e300), "mask": MASK}, "image is float64 and holds 1e.300"),
        ({"image": IMAGES[0] * np.nan, "mask": MASK}, "image holds a NaN"),
    ],
)
def test_a_bad_set_is_named_with_its_input(bad, message, tmp_path):
    np.savez(tmp_path / "good.npz", **SETS[0])
    np.savez(tmp_path / "wrong.npz", **bad)
    with pytest.raises(PasslensError, match=f"wrong.npz: .*{message}"):
        seen(tmp_path)


def test_missing_data_is_told(tmp_path):
    for given, message in [(tmp_path, "holds no .npz"), (tmp_path / "x.npz", "no file"), ([], "empty list")]:
        with pytest.raises(PasslensError, match=message):
            seen(given)


@pytest.mark.parametrize("precision", ["int8", "score"])
def test_generated_inputs_get_a_warning(precision):
    [warning] = passlens.compile(NET, precision=precision, disable=EVEN_IF_SLOWER).diagnostics
    assert warning.code == "generated-inputs" and "--calibration" in warning.hint
