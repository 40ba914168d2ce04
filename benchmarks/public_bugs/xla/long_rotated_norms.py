"""jax 39103. Rows of a long product and sum are wrong once dot-library-rewriter gives them to a library."""

import jax
import numpy as np


def model(points, turn):
    return jax.vmap(lambda p: ((turn @ p) ** 2).sum())(points)  # at fault


draw = np.random.default_rng(0).standard_normal
inputs = (draw((40000, 3), dtype=np.float32), draw((3, 3), dtype=np.float32))
