"""Distances between values, which may be sequences as well as arrays."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from ..ir import Array, DType
from ..ir.dims import format_shape
from ..metadef import Value
from . import metrics

MASKS_FROM = 8e3  # elements this large may be masks, such as a score plus BERT's −10,000


def distance(actual: Value, expected: Value) -> float:
    """Relative and Euclidean; of a sequence, that of its worst element."""
    return worst(metrics.distance, actual, expected)


def unmasked_distance(actual: Value, expected: Value) -> float:
    """`distance`, but a mask cannot drown the error of the other elements."""
    return worst(_unmasked_distance, actual, expected)


def output_error(actual: Value, expected: Value) -> float:
    """`unmasked_distance`, but integers and booleans are right or wrong."""
    return worst(_output_error, actual, expected)


def output_distance(actual: Mapping[str, Value], expected: Mapping[str, Value]) -> float:
    """That of the output which is furthest off."""
    return distance(dict(actual), dict(expected))


def max_relative_error(actual: Value, expected: Value) -> float:
    """The largest error of one element, relative to its own size plus that of a typical element.

    A Euclidean distance would drown one wrong element among a million, and all of them beside one mask.
    """
    return worst(_max_relative_error, actual, expected)


def describe(new: Value, old: Value, relatively: bool = False) -> str:
    """How two values differ, as the end of a sentence. It shows the worst element, perhaps for its size."""
    are_arrays = isinstance(new, np.ndarray) and isinstance(old, np.ndarray)
    if are_arrays and new.shape != old.shape:
        return f"has the shape {format_shape(new.shape)} in place of {format_shape(old.shape)}"
    if are_arrays and (new.dtype.kind in "OUS") != (old.dtype.kind in "OUS"):
        return (
            "holds text in place of numbers" if new.dtype.kind in "OUS" else "holds numbers in place of text"
        )
    if not are_arrays or not old.size or old.dtype.kind in "OUSc":
        return "has another value"
    with np.errstate(all="ignore"):
        ours, theirs = new.astype(np.float64), old.astype(np.float64)
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        errors = np.where(same, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf))
        errors = np.nan_to_num(errors / (np.abs(ours) + np.abs(theirs))) if relatively else errors
    at = np.unravel_index(errors.argmax(), errors.shape)
    where = f"at {list(map(int, at))} it" if at else "it"
    apart = unmasked_distance(new, old)
    size = f"is off by {apart:.2g} (relative distance)" if apart < math.inf else "differs in what is finite"
    now, was = (x[at] if x.dtype.kind in "iu" else f"{y[at]:.7g}" for x, y in ((new, ours), (old, theirs)))
    return f"{size}: {where} is {now} in place of {was}"


def count_non_finite(value: Value, excused: Value = None) -> int:
    """The elements that are NaN or infinite, less those that are the same in `excused`."""
    if isinstance(value, list | dict):
        keys = value if isinstance(value, dict) else range(len(value))
        is_alike = isinstance(excused, type(value)) and len(excused) == len(value)
        return sum(count_non_finite(value[key], excused[key] if is_alike else None) for key in keys)
    array = np.asarray(value)
    if array.dtype.kind not in "fcV":
        return 0
    found = ~np.isfinite(array := floats(array))
    if isinstance(excused, np.ndarray | np.generic | float) and np.shape(excused) == array.shape:
        theirs = floats(np.asarray(excused))
        found &= (array != theirs) & ~(np.isnan(array) & np.isnan(theirs))
    return int(np.count_nonzero(found))


def epsilon(dtype: DType) -> float:
    return float(float_info(dtype).eps) if dtype.is_float else 0.0


def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)


def floats(array: Array) -> Array:
    """The array in a type that NumPy computes quickly in."""
    return array.astype(np.float32) if array.dtype.itemsize < 4 or array.dtype.kind == "V" else array


def worst(measure: Callable[[Array, Array], float], actual: Value, expected: Value) -> float:
    """A measure of arrays, for any values. That of sequences or maps is the largest of their elements'."""
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return max((worst(measure, *pair) for pair in zip(actual, expected, strict=True)), default=0.0)
    if any(each is None or isinstance(each, list | dict) for each in (actual, expected)):
        return 0.0 if actual is expected else math.inf
    return measure(np.asarray(actual), np.asarray(expected))


def _unmasked_distance(actual: Array, expected: Array) -> float:
    whole = metrics.distance(actual, expected)
    if whole == math.inf or expected.dtype.kind not in "fV":
        return whole
    size = np.abs(floats(expected))
    masked = size >= MASKS_FROM
    if not masked.any():
        return whole
    # A mask stands far apart from the rest, which large data does not. Less far will do if it is level.
    least, most = float(size[masked].min()), float(size[masked].max())  # float32 would overflow below
    if least < (4 if most < 1.25 * least else 100) * float(np.nanmax(size[~masked], initial=0)):
        return whole
    return max(whole, metrics.distance(actual[~masked], expected[~masked]))


def _output_error(actual: Array, expected: Array) -> float:
    if expected.dtype.kind == "b" or DType.from_numpy(expected.dtype).is_integer:
        return 0.0 if np.array_equal(actual, expected) else math.inf
    return _unmasked_distance(actual, expected)


def _max_relative_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return math.inf
    if {actual.dtype.kind, expected.dtype.kind} & set("OUS"):
        return 0.0 if np.array_equal(actual, expected) else math.inf
    if actual.dtype == expected.dtype and np.array_equal(_bits(actual), _bits(expected)):
        return 0.0
    if expected.dtype.kind in "iub":
        return float(not np.array_equal(actual, expected))  # whole numbers are right or wrong
    actual, expected = floats(actual).ravel(), floats(expected).ravel()
    with np.errstate(all="ignore"):
        error = np.abs(actual - expected)
        if not np.isfinite(error.max(initial=0)):
            finite = np.isfinite(actual) & np.isfinite(expected)
            if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
                return math.inf
            error, expected = error[finite], expected[finite]
        size = np.abs(expected)
        size += _typical(size)
        error /= size
        return float(error.max(initial=0))


def _typical(size: Array) -> float:
    ordinary = size if size.max(initial=0) < MASKS_FROM else size[size < MASKS_FROM]
    return float(ordinary.sum(dtype=np.float64)) / (np.count_nonzero(ordinary != 0) or 1) or 1.0


def _bits(array: Array) -> Array:
    width = array.dtype.itemsize
    return array.view(f"u{width}") if width <= 8 else array
