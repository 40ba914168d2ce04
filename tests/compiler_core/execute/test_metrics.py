import math

import ml_dtypes
import numpy as np
import pytest
from scipy import spatial, stats

from compiler_core.execute.metrics import KL_FLOOR, Spread, compare, distance


def shares(values):
    return (values - values.min()) / np.ptp(values) + KL_FLOOR


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_figures_are_those_of_scipy(dtype):
    random = np.random.default_rng(0)
    expected = np.maximum(random.standard_normal((300, 170)), -0.5).round(2).astype(np.float32).T
    actual = (expected + 0.05 * random.standard_normal(expected.shape)).astype(dtype)
    ours, theirs = actual.astype(float).ravel(), expected.astype(float).ravel()
    gap = abs(ours - theirs)
    relative = gap[theirs != 0] / abs(theirs[theirs != 0])
    found = compare(actual, expected)
    assert found.cosine == pytest.approx(1 - spatial.distance.cosine(ours, theirs), rel=1e-12)
    assert found.distance == pytest.approx(spatial.distance.euclidean(ours, theirs) / np.linalg.norm(theirs))
    assert found.kl == pytest.approx(stats.entropy(shares(theirs), shares(ours)))
    assert (found.max_absolute, found.mean_absolute) == pytest.approx((gap.max(), gap.mean()))
    assert (found.max_relative, found.mean_relative) == pytest.approx((relative.max(), relative.mean()))
    assert distance(actual, expected) == pytest.approx(found.distance)


def test_what_float16_cannot_hold_is_counted():
    expected = np.array([1e-9, 0, 131008, -1e6, np.nan, 3, 1e-7, -1], np.float32)
    actual = np.array([0, 0, np.inf, -np.inf, np.nan, np.nan, 0, -1], np.float16)
    found = compare(actual, expected)
    assert (found.flushed, found.mismatched, found.distance) == (1, 3, math.inf)  # 1e-7 would have fitted
    assert found.actual == Spread(-1, 0, nan=2, inf=2)
    assert found.range_used == pytest.approx(1e6 / 65504)
    assert not found.passes


@pytest.mark.parametrize(
    ("actual", "expected", "apart"),
    [
        ([np.nan, -np.inf, 3, 5], [np.nan, -np.inf, 3, 4], 0.2),
        ([np.inf], [-np.inf], math.inf),
        ([1.0], [np.nan], math.inf),
        ([3.0, 4.0], [0.0, 0.0], 5),
        ([3e300, 5e300], [3e300, 4e300], 0.2),
        ([3e-300, 5e-300], [3e-300, 4e-300], 0.2),
        ([3 + 5j], [3 + 4j], 0.2),
        ([True, True], [True, False], 1),
        ([3, 5], [3, 4], 0.2),
        (2.0, 1.0, 1),
        ([], [], 0),
        ([1.0], [[1.0]], math.inf),
        (["a"], ["a"], 0),
        (["a"], ["b"], math.inf),
    ],
)
def test_distance(actual, expected, apart):
    actual, expected = np.array(actual), np.array(expected)
    assert distance(actual, expected) == pytest.approx(apart)
    assert compare(actual, expected).distance == pytest.approx(apart)


def test_zeros_pass_only_against_zeros():
    zeros, ones = np.zeros(4), np.ones(4)
    assert compare(zeros, zeros).passes
    assert (compare(zeros, ones).cosine, compare(-ones, ones).cosine) == (0, -1)
