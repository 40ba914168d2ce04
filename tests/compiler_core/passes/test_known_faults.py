"""Graphs on which public compilers went wrong. README.md has the reports."""

import numpy as np
import pytest

import passlens
from tests.helpers.paths import KNOWN_FAULTS
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_reference

FILES = sorted(KNOWN_FAULTS.glob("*.onnxtxt"))


def load(name):
    path = KNOWN_FAULTS / f"{name}.onnxtxt"
    with np.load(path.with_suffix(".npz")) as inputs:
        return parse(path.read_text(encoding="utf-8")), dict(inputs)


@pytest.mark.parametrize("name", [path.stem for path in FILES if path.stem != "two_random_draws"])
@pytest.mark.parametrize(("precision", "tolerance"), [("origin", 1e-6), ("mixed", 2e-2)])
def test_every_step_is_right(name, precision, tolerance):
    model, inputs = load(name)
    expected = run_reference(model, inputs)
    compilation = passlens.compile(model, precision=precision)
    assert_sound_trace(compilation)
    for step in compilation.steps:
        assert_same_outputs(compilation.run(inputs, after=step.name), expected, tolerance, step.name)
    assert_same_outputs(compilation.run(inputs, arena=True), expected, tolerance, "arena")


def test_two_random_draws_stay_two():
    model, inputs = load("two_random_draws")
    compilation = passlens.compile(model)
    results = [compilation.run(inputs, after=step.name)["y"] for step in compilation.steps]
    assert np.count_nonzero(results[0]) == 8
    assert all(np.allclose(each, results[0], atol=1e-3) for each in results)


def test_an_overridable_initializer_has_its_default_until_it_is_fed():
    compilation = passlens.compile(load("overridable_initializer")[0])
    x = np.array([1, 2], np.float32)
    assert compilation.run({"x": x})["y"].tolist() == [2, 4]
    assert compilation.run({"x": x, "c": x})["y"].tolist() == [2, 6]


def test_strict_fp16_shows_the_overflow_of_a_mask():
    model, inputs = load("mask_overflows_fp16")
    assert np.isnan(passlens.compile(model, precision="fp16").run(inputs)["y"]).any()


def test_strict_fp16_shows_the_overflow_of_a_square():
    model, inputs = load("square_overflows_fp16")
    assert not passlens.compile(model, precision="fp16", disable="recognize").run(inputs)["y"].any()
