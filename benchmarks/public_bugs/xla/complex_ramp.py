"""jax 26051. algsimp aborts on the magnitude of a complex constant that counts up from 0."""

import jax
import jax.numpy as jnp
from jax.experimental.ode import odeint

jax.config.update("jax_enable_x64", True)


def model(rate):
    return odeint(lambda y, t: rate * y, jnp.array([0, 1], complex), jnp.array([0.0, 1.0]))  # at fault


inputs = (0.5,)
