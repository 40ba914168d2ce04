"""The error against what is given back."""

import pytest

import passlens
from compiler_core.support.progress import no_progress
from compiler_core.triage.repair.curve import measure_curve
from tests.helpers.support import run_onnxruntime


def test_the_curve_runs_from_the_lowered_model_to_the_source():
    pair = passlens.compile("coarse_int8")
    report, inputs = pair.triage(), pair.input_values()
    source = run_onnxruntime(pair.export(after="import"), inputs)
    curve = measure_curve(report.rank(), inputs, source, no_progress)
    first, _, third, *_, last = curve.points
    assert (first.bytes, first.error) == (0, pytest.approx(report.distance, rel=0.01))
    assert third.error < report.tolerance and last.error < 1e-5
    assert curve.is_whole and last.bytes == curve.saving
    assert curve.saving == pytest.approx(6 * 8 * 8 * 3, abs=30)  # int8 has scales and zero points too
    assert not measure_curve(report.rank(), inputs, source, no_progress, seconds=0).is_whole
