"""Tensors that are known before the graph runs."""

from typing import Any

import numpy as np

from ..ir import DType, Weight
from .errors import BuildError
from .literals import as_array, converted, holds_floats
from .staging import stage_weight
from .types import DTypeLike, as_device, as_dtype
from .value import Value


def constant(
    value: Any, dtype: DTypeLike = None, device: int | None = None, *, name: str | None = None
) -> Value:
    """A number, nested lists or an array, copied into the graph.

    An array keeps its dtype, and another `dtype` is an error. Python's numbers are checked against the range
    of `dtype`; without one they are bool, int64 or float32.
    """
    array = as_array(value)
    if isinstance(value, np.ndarray | np.generic):
        own = as_dtype(array.dtype)
        if dtype is not None and as_dtype(dtype) is not own:
            raise BuildError(f"the array is {own}, not {as_dtype(dtype)}; convert it first, with astype")
    elif dtype is not None:
        own = as_dtype(dtype)
    else:
        own = DType.FLOAT32 if holds_floats(array) else DType.BOOL if array.dtype == bool else DType.INT64
    if own.bits < 8:
        raise BuildError(f"a constant cannot be of {own}, which is narrower than a byte; pack it into uint8")
    weight = Weight.of(converted(array, own, exact_integers=False))
    return stage_weight(weight, None if device is None else as_device(device), name)
