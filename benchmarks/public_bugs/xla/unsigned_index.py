"""openxla/xla 48717. A constant uint8 index of 128 or more is taken as negative, before any HLO pass."""

import jax.numpy as jnp
import numpy as np
from jax import lax


def model(table):
    numbers = lax.GatherDimensionNumbers(offset_dims=(), collapsed_slice_dims=(0,), start_index_map=(0,))
    return lax.gather(table, jnp.asarray(np.uint8([150])), numbers, (1,), mode="clip")  # at fault


inputs = (np.linspace(0, 1, 256, dtype=np.float32),)
