"""openxla/xla 49121. algsimp merges two dynamic slices, and does not clamp the second one's start."""

import numpy as np
from jax import lax


def model(x, page, offset):
    window = lax.dynamic_slice(x, (page,), (8,))  # at fault
    return lax.dynamic_slice(window, (offset,), (3,))  # at fault


inputs = (np.linspace(0, 1, 20, dtype=np.float32), np.int32(2), np.int32(11))
