"""openxla/xla 42732. algsimp cancels a logarithm against an exponential that overflows."""

import jax.numpy as jnp
import numpy as np


def model(logits):
    return jnp.log(jnp.exp(logits))  # at fault


inputs = (np.float32([1, 95]),)
