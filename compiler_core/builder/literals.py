"""Python numbers, lists and NumPy arrays as the elements of a given dtype, if they fit it."""

from typing import Any

import ml_dtypes
import numpy as np

from ..ir import Array, DType
from .errors import BuildError


def as_array(value: Any) -> Array:
    """In the dtype that NumPy gives it. Integers that no one dtype holds stay Python's."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise BuildError("a constant must be rectangular, but its rows differ in length") from None
    if isinstance(value, int | list | tuple) and array.dtype.kind in "fO":
        exact = np.array(value, object)
        if exact.size and all(isinstance(each, int) for each in exact.flat):
            return exact
    if array.dtype.kind in "OUSMmc" or array.dtype.names:
        raise BuildError(f"a constant holds real numbers or booleans, not {value!r:.60}")
    return array.astype(array.dtype.newbyteorder("="), copy=False) if not array.dtype.isnative else array


def holds_floats(array: Array) -> bool:
    return "float" in array.dtype.name


def converted(array: Array, dtype: DType, exact_integers: bool) -> Array:
    """A copy in `dtype`. Floats may round, and integers too unless `exact_integers`; nothing may overflow."""
    if array.dtype == dtype.numpy or not array.size:
        return array.astype(dtype.numpy)
    if dtype.is_float:
        return _to_floats(array, dtype, exact_integers)
    if not dtype.is_integer and dtype is not DType.BOOL:
        raise BuildError(f"a constant cannot be of {dtype}")
    if holds_floats(array):
        wide = array.astype(np.float64)
        _refuse(
            array, ~np.isfinite(wide) | (wide != np.floor(wide)), f"is not a whole number, so not {dtype}"
        )
    low, high = integer_range(dtype)
    for extreme in (int(array.min()), int(array.max())):
        if not low <= extreme <= high:
            raise BuildError(f"{extreme} is out of the range of {dtype}, which is {low} to {high}")
    return array.astype(dtype.numpy)


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype is DType.BOOL:
        return 0, 1
    info = ml_dtypes.iinfo(dtype.numpy)
    return int(info.min), int(info.max)


def _to_floats(array: Array, dtype: DType, exact_integers: bool) -> Array:
    largest = float(ml_dtypes.finfo(dtype.numpy).max)
    out_of_range = f"is out of the range of {dtype}, which ends at {largest:g}"
    with np.errstate(all="ignore"):
        try:
            wide = array.astype(np.float64)
        except OverflowError:
            raise BuildError(f"an integer {out_of_range}") from None
        result = wide.astype(dtype.numpy)
        back = result.astype(np.float64)
        _refuse(
            array, (np.isfinite(wide) & ~np.isfinite(back)) | (np.isinf(wide) & (back != wide)), out_of_range
        )
    if exact_integers and not holds_floats(array):
        # Python compares an int with a float exactly, where NumPy would round the int first.
        differs = back.astype(object) != array.astype(object) if abs(wide).max() >= 2**53 else back != wide
        _refuse(array, differs, f"cannot be held exactly by {dtype}; to round it, write it as a float")
    return result


def _refuse(array: Array, wrong: Any, why: str) -> None:
    if np.any(wrong):
        raise BuildError(f"{array[np.asarray(wrong, bool)].flat[0]} {why}")
