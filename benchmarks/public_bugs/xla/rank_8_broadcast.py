"""jax 39257. A library kernel crashes or hangs on a broadcast product and sum of rank 8."""

import numpy as np


def model(weights, table):
    return (weights.reshape(*weights.shape, 1, 1, 1, 1, 1) * table).sum(axis=2)  # at fault


inputs = (np.ones((10, 4, 6), np.float32), np.ones((10, 4, 6, 9, 9, 9, 9, 9), np.float32))
