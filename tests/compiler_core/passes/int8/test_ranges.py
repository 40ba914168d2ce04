"""The histogram's answers, against the same questions put to the values themselves."""

import numpy as np
import pytest

from compiler_core.passes.int8.ranges import CalibrationHistogram, Grid
from tests.helpers.support import distance

DICE = np.random.default_rng(0)
KINDS = {
    "normal": DICE.standard_normal(50_000),
    "after a Relu": np.maximum(DICE.laplace(size=50_000), 0),
    "long tails": DICE.standard_t(4, 50_000) * 1e-3,
    "all negative": -DICE.uniform(5, 6, 50_000),
}


def counted(values):
    """The smallest come first, so that the bins must merge again and again."""
    histogram = CalibrationHistogram()
    for part in np.array_split(values[np.argsort(np.abs(values))], 7):
        histogram.add(part)
    return histogram


@pytest.mark.parametrize("values", KINDS.values(), ids=KINDS)
def test_each_method_gives_what_it_promises(values):
    histogram = counted(values)
    whole, most, best = map(histogram.grid, ("minmax", "percentile", "mse"))
    assert histogram.total == values.size
    assert whole.ends == pytest.approx((min(values.min(), 0), max(values.max(), 0)), abs=whole.scale / 2)
    others = values[values != 0]
    low, high = np.quantile(others, [1e-4, 1 - 1e-4], method="inverted_cdf")
    assert most.ends == pytest.approx((min(low, 0), max(high, 0)), abs=most.scale, rel=0.05)
    shares = np.linspace(0.4, 1, 13)
    tried = [Grid.covering(histogram.low * a, histogram.high * b) for a in shares for b in shares]
    error = distance(best.rounded(values), values)
    assert error <= 1.03 * min(distance(each.rounded(values), values) for each in tried)
    assert histogram.error(best) == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse"])
@pytest.mark.parametrize("value", [0, 1, -3e38, 1e-30])
def test_a_constant_tensor_comes_back(value, method):
    values = np.full(7, value, np.float32)
    np.testing.assert_allclose(counted(values).grid(method).rounded(values), values, rtol=2e-3)
