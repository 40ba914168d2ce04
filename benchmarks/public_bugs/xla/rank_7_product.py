"""jax 40412. A library kernel crashes on a product and sum of rank 7 with an axis of size 1."""

import numpy as np


def model(left, right):
    return (left * right).sum(axis=3)  # at fault


inputs = tuple(np.random.default_rng(0).standard_normal((2, 3, 1, 2, 2, 8, 8, 8), dtype=np.float32))
