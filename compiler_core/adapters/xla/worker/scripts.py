"""The user's file, which defines `model` and `inputs`."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...workers.child.scripts import ScriptError, blamed, run_file


class Script:
    def __init__(self, path: str, folder: str) -> None:
        """It runs in `folder`, as the user's own command would."""
        self.path, self.folder = path, folder
        for seed in (np.random.seed, random.seed):
            seed(0)  # so that the next worker, after a crash, gets the same inputs
        with blamed(path, folder):
            names = run_file(path)
            self.model: Any = names.get("model")
            inputs = names.get("inputs")
            if not callable(self.model):
                raise ScriptError(f"{Path(path).name} must define `model`, a function")
            if not isinstance(inputs, (tuple, list, np.ndarray, jax.Array)):
                raise ScriptError(
                    f"{Path(path).name} must define `inputs`, a tuple of the arguments of `model`"
                )
            # On NumPy's arrays, `x @ y` would not be JAX's product, and float64 would stay.
            inputs = tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)
            self.inputs = jax.tree.map(lambda x: jax.numpy.asarray(x) if _is_numpy(x) else x, inputs)

    def run_op_by_op(self, seed: int | None) -> tuple[Any, str]:
        """Its results, and why not all is op by op, if so. Without `disable_jit`, a scan is compiled.

        With a `seed`, the last bits of its inputs are changed at random.
        """
        with blamed(self.path, self.folder):
            try:
                with jax.disable_jit():
                    return jax.block_until_ready(self.model(*_perturbed(self._as_traced(), seed))), ""
            except Exception as error:
                results = self.model(*copied(_perturbed(self.inputs, seed)))
                return jax.block_until_ready(results), f"{type(error).__name__}: {error}"

    def _as_traced(self) -> Any:
        """A Python number that `jit` traces is computed with in 32 bits."""
        is_traced = self.lowered[1] is self.inputs
        return jax.tree.map(jax.numpy.asarray, self.inputs) if is_traced else self.inputs

    @cached_property
    def lowered(self) -> tuple[Any, Any]:
        """And the arguments that it takes. If the model cannot be traced on all, only the arrays are."""
        with blamed(self.path, self.folder):
            try:
                jitted = jax.jit(self.model, keep_unused=True, donate_argnums=self._donated())
                return jitted.lower(*self.inputs), self.inputs
            except (TypeError, ValueError):
                function, arrays = self._with_static_arguments()
                return jax.jit(function, keep_unused=True).lower(*arrays), arrays

    def _donated(self) -> tuple[int, ...]:
        """The model's own `jit` may donate arguments, which ours around it would undo."""
        arguments = self.model.lower(*self.inputs).args_info[0] if hasattr(self.model, "lower") else ()
        donated = (n for n, each in enumerate(arguments) if any(x.donated for x in jax.tree.leaves(each)))
        return tuple(donated) if len(arguments) == len(self.inputs) else ()

    def _with_static_arguments(self) -> tuple[Callable[..., Any], list[Any]]:
        given, tree = jax.tree.flatten(self.inputs)

        def model(*arrays: Any) -> Any:
            traced = iter(arrays)
            return self.model(
                *tree.unflatten([next(traced) if isinstance(x, jax.Array) else x for x in given])
            )

        return model, [each for each in given if isinstance(each, jax.Array)]


def copied(arguments: Any) -> Any:
    """A call deletes the arrays that are donated to it."""
    return jax.tree.map(lambda x: x.copy() if isinstance(x, jax.Array) else x, arguments)


def _perturbed(arguments: Any, seed: int | None) -> Any:
    """The last bit of a half float is too large a change to stand for other rounding, so those stay."""
    draw = np.random.default_rng(seed)

    def perturbed(x: Any) -> Any:
        if not isinstance(x, jax.Array) or not str(x.dtype).startswith(("float32", "float64", "complex")):
            return x
        return x * np.asarray(1 + np.finfo(x.dtype).eps * draw.integers(-2, 3, x.shape), x.dtype)

    return arguments if seed is None else jax.tree.map(perturbed, arguments)


def _is_numpy(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic))
