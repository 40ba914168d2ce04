"""Tensors that are known before the graph runs."""

from typing import Any

import numpy as np

from compiler_core.builder.errors import BuildError
from compiler_core.builder.graph import current
from compiler_core.builder.literals import as_array, converted, holds_floats
from compiler_core.builder.prefixes import declare
from compiler_core.builder.staging import stage_weight
from compiler_core.builder.types import DTypeLike, TensorType, as_device, as_dtype, as_float, as_int
from compiler_core.builder.value import Value
from compiler_core.ir import DType, TensorDesc, Weight
from compiler_core.ir.external_weights import ExternalWeight, uniform_weight

LARGEST_ALIGNMENT = 1 << 21  # a huge page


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
    _require_whole_bytes(own)
    weight = Weight.of(converted(array, own, exact_integers=False))
    return stage_weight(weight, None if device is None else as_device(device), name)


def constant_external(name: str, type: TensorType, align: int | None = None) -> Value:
    """A weight that is looked up by name when the graph is compiled, in `weights=` or `--weights`.

    `align` is the number of bytes that its address is a multiple of; by default, the size of an element.
    """
    if not isinstance(name, str) or not name:
        raise BuildError(f"a weight's name comes first, and is a string, not {name!r}")
    desc = _weight_desc(type)
    align = desc.dtype.numpy.itemsize if align is None else as_int(align, "the alignment", least=1)
    if align & (align - 1) or align > LARGEST_ALIGNMENT:
        raise BuildError(f"the alignment must be a power of two up to {LARGEST_ALIGNMENT}, not {align}")
    known = declare(current()._shared.externals, ExternalWeight(name, desc, align))
    return stage_weight(known, type.device or None, name)


def constant_random(
    type: TensorType,
    low: float = -1.0,
    high: float = 1.0,
    seed: int | None = None,
    *,
    name: str | None = None,
) -> Value:
    """A weight of uniform random numbers, which are generated only once they are needed.

    Without a `seed`, each such weight of a graph gets the next one, so every build gives the same numbers.
    """
    desc = _weight_desc(type)
    if not desc.dtype.is_float or as_float(low, "low") > as_float(high, "high"):
        raise BuildError(f"a random constant is of floats from low to high, not {desc} from {low} to {high}")
    seed = next(current()._shared.seeds) if seed is None else as_int(seed, "the seed", least=0)
    return stage_weight(uniform_weight(desc, low, high, seed), type.device or None, name)


def _weight_desc(type: TensorType) -> TensorDesc:
    if not isinstance(type, TensorType):
        raise BuildError(f"a weight's type is a TensorType(dtype, shape), not {type!r}")
    if not type.desc.is_static:
        raise BuildError(f"a weight's sizes must be numbers, but it is {type}")
    _require_whole_bytes(type.dtype)
    return type.desc


def _require_whole_bytes(dtype: DType) -> None:
    if dtype.bits < 8:
        raise BuildError(
            f"a constant cannot be of {dtype}, which is narrower than a byte; pack it into uint8"
        )
