"""jax 37919. algsimp cancels a root against a square that overflows."""

import jax.numpy as jnp
import numpy as np


def model(lengths):
    return jnp.sqrt(jnp.abs(jnp.square(lengths)))  # at fault


inputs = (np.float32([2, 1e30]),)
