"""The inputs on which the int8 search measures its error. Ranges fit the inputs that they came from, so the
error there is too low a guide.

    6 sets or more   a third of them is held out of calibration
    fewer            all calibrate, and others are derived from them: other tokens, and noise on the floats

Errors also differ from one input to the next, so the search adds a margin that it takes from their spread.
"""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from compiler_core.context import Context
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Array, Graph
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError

LEAST_TO_SPLIT = 6  # sets
LEAST_UNSEEN, MOST_UNSEEN = 6, 8  # enough to show the spread, and few enough to run in each trial
MOST_MEASURED = 16  # calibration sets fill up to this, as a few inputs are often far harder than the others
DEVIATIONS = 3  # with seven normal errors, about one further input in sixty lies above this margin
NOISE = 0.1  # relative to each element, which keeps zeros, signs and the sizes of channels
LEAST_TOKENS = 9  # fewer integers than this may be a shape or axes


class Provenance(StrEnum):
    HELD_OUT = "held-out"
    DERIVED = "derived"
    CALIBRATION = "calibration"


@dataclass(frozen=True, eq=False)
class Example:
    inputs: Sequence[Value]
    provenance: Provenance
    graph: Graph  # in floats
    context: Context

    @cached_property
    def expected(self) -> list[Value]:
        context = self.context
        return Interpreter(context.registry, context.options.seed, context.cancel).run(
            self.graph, self.inputs
        )

    @cached_property
    def is_valid(self) -> bool:
        """A derived input may leave the model's domain, and then says nothing about int8."""
        if self.provenance is not Provenance.DERIVED:
            return True
        try:
            arrays = [value for value in self.expected if isinstance(value, np.ndarray)]
        except PasslensError:
            return False
        return not any(x.dtype.kind == "f" and np.isnan(x).any() for x in arrays)


def split(graph: Graph, sets: list[list[Value]], context: Context) -> tuple[list[list[Value]], list[Example]]:
    """The sets to calibrate on, and the examples to measure on."""
    random = np.random.default_rng(context.options.seed)
    count = min(len(sets) // 3, MOST_UNSEEN) if len(sets) >= LEAST_TO_SPLIT else 0
    chosen = set(random.permutation(len(sets))[:count])
    seen = [inputs for index, inputs in enumerate(sets) if index not in chosen]
    unseen = [sets[index] for index in sorted(chosen)]
    room = MOST_MEASURED - max(count, LEAST_UNSEEN)
    groups = {
        Provenance.HELD_OUT: unseen,
        Provenance.DERIVED: islice(_derived(unseen or seen, random), max(LEAST_UNSEEN - count, 0)),
        Provenance.CALIBRATION: [seen[index] for index in random.permutation(len(seen))[:room]],
    }
    return seen, [Example(inputs, kind, graph, context) for kind, group in groups.items() for inputs in group]


def with_margin(errors: Sequence[float]) -> float:
    """The error that a further input is unlikely to exceed."""
    spread = np.std(errors, ddof=1) if len(errors) > 1 else 0
    return max(float(np.mean(errors) + DEVIATIONS * spread), *errors)


def _derived(sets: list[list[Value]], random: np.random.Generator) -> Iterator[list[Value]]:
    for inputs in cycle([inputs for inputs in sets if any(map(_is_data, inputs))]):
        yield [_like(value, random) if _is_data(value) else value for value in inputs]


def _is_data(value: Value) -> bool:
    """Masks, flags, sizes and positions steer a model, and must stay as they are."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu" or not value.ndim:
        return False
    if len(np.unique(value[np.isfinite(value)])) <= 2:
        return False
    is_sorted = (value[..., 1:] >= value[..., :-1]).all()
    return value.dtype.kind == "f" or (value.size >= LEAST_TOKENS and not is_sorted)


def _like(x: Array, random: np.random.Generator) -> Array:
    if x.dtype.kind != "f" and x.dtype.itemsize > 1:  # bytes are pixels, and wider integers are indices
        return random.integers(x.min(), x.max(), x.shape, x.dtype, endpoint=True)
    is_finite = np.isfinite(x)
    noisy = np.clip(x * random.normal(1, NOISE, x.shape), *_likely_ends(x[is_finite]))
    if x.dtype.kind == "f":
        return np.where(is_finite, noisy, x).astype(x.dtype)
    return np.asarray(np.clip(np.rint(noisy), x.min(), x.max()), x.dtype)


def _likely_ends(values: Array) -> tuple[float, float]:
    """Another sample passes each end by about the gap between the last two values. A hard limit has none."""
    ordered = np.sort(values).astype(np.float64)
    low, high = ordered[:2], ordered[-2:]
    return low[0] - np.ptp(low), high[-1] + np.ptp(high)
