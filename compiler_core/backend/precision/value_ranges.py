"""How large a tensor's values may be, as far as float16 cares, and what constants say about it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from compiler_core.ir import Node, Weight

LARGEST, SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
LARGE_FACTOR = 256  # an ordinary activation times this still fits
TINY, HUGE = SMALLEST / 16, LARGEST / 16  # a factor beyond these takes it out of range

# Embeddings set the scale of a residual stream, whose outliers grow ten thousand times larger. SmolLM2's
# have a root mean square of 0.14. Flan-T5's have 13, and its stream passes 100,000.
LARGE_EMBEDDING = 5

CLAMPS = {"Clip", "Min", "Max"}


class Magnitude(IntEnum):
    UNIT = 0  # within ±1, so a product with it does not grow
    ORDINARY = 1
    DOUBTFUL = 2  # it might not fit
    UNFIT = 3  # a constant says that it does not


class ValueRange(NamedTuple):
    magnitude: Magnitude
    cause: str = ""
    pins: bool = False  # the node that meets it must stay in float32, whatever becomes of the result


UNIT, ORDINARY = ValueRange(Magnitude.UNIT), ValueRange(Magnitude.ORDINARY)


def widest(ranges: Iterable[ValueRange]) -> ValueRange:
    return max(ranges, key=lambda each: (each.magnitude, each.pins), default=ORDINARY)


def of_constant(weight: Weight, reader: Node, is_factor: bool) -> ValueRange:
    most = _magnitudes(weight)[1]
    cause = f"the constant {most:.3g} of {reader.name}"
    if most > LARGEST and reader.op not in CLAMPS:  # a huge limit is never reached
        return ValueRange(Magnitude.UNFIT, cause)
    if is_factor and not TINY <= most <= HUGE:  # it takes the result with it, where an addend does not
        return ValueRange(Magnitude.UNFIT, cause)
    is_epsilon = most < SMALLEST and weight.desc.elements == 1
    return ValueRange(Magnitude.DOUBTFUL, cause) if is_epsilon or most > LARGE_FACTOR else ORDINARY


def of_divisor(weight: Weight, reader: Node) -> ValueRange:
    least, most = _magnitudes(weight)
    cause = f"the divisor {most if most > LARGEST else least:.3g} of {reader.name}"
    if least < 1 / HUGE or most > 1 / TINY:
        return ValueRange(Magnitude.UNFIT, cause)
    if most > LARGEST or least < 1 / LARGE_FACTOR:
        return ValueRange(Magnitude.DOUBTFUL, cause, pins=most > LARGEST)
    return ORDINARY


def of_embeddings(weight: Weight, name: str) -> ValueRange:
    """From a sample of the table, where one is to be had without computing it all."""
    sample = weight.sample()
    values = np.zeros(0) if sample is None else sample.astype(np.float64)
    values = values[np.isfinite(values)]
    if values.size and (typical := np.sqrt(np.square(values).mean())) > LARGE_EMBEDDING:
        return ValueRange(Magnitude.UNFIT, f"the large values in {name}, typically {typical:.3g}")
    return ORDINARY


def _magnitudes(weight: Weight) -> tuple[float, float]:
    """The least and the greatest magnitude, but for zeros and infinities, which float16 keeps as they are."""
    with np.errstate(over="ignore"):
        values = np.abs(np.array([each.load(keep=False) for each in weight.each], np.float32))
    values = values[np.isfinite(values) & (values > 0)]
    return (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)
