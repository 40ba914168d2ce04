"""The quick version of benchmarks/correctness/random_graphs.py."""

import pytest

from tests.helpers.differential import check_random_graph

BATCH = 60


@pytest.mark.parametrize("first", range(0, 5 * BATCH, BATCH))
def test_every_step_gives_the_oracles_numbers(first):
    checked = [each for seed in range(first, first + BATCH) if (each := check_random_graph(seed))]
    assert len(checked) > 0.8 * BATCH
    steps = [each.trace[name] for each in checked for name in ("recognize", "fuse_ops")]
    assert sum(len(step.rewrites) for step in steps) > BATCH / 2
    assert sum(len(step.refusals) for step in steps) > BATCH / 2
