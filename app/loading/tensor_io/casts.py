"""Brings a value to the model's dtype. Floats may round; nothing may overflow, and no integer may change."""

import ml_dtypes
import numpy as np

from compiler_core.ir import Array, DType, TensorDesc
from compiler_core.metadef import Value
from compiler_core.metadef.onnx_types import MAP, STRING_MAP
from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import require_room


def converted(what: str, value: Value, desc: TensorDesc, depth: int = 0) -> Value:
    """`what` starts each message, as in "input x"."""
    container = desc.container[depth] if depth < len(desc.container) else None
    if container in (MAP, STRING_MAP) or (container == "optional" and value is None):
        return value
    if container == "optional":
        return converted(what, value, desc, depth + 1)
    if container == "sequence":
        if not isinstance(value, list | tuple):
            raise PasslensError(f"{what} is a sequence, so it takes a list of arrays")
        return [converted(what, each, desc, depth + 1) for each in value]
    if value is None:
        raise PasslensError(f"{what} is None but the model takes {desc.dtype}")
    try:
        return _cast(what, value, desc.dtype)
    except (ValueError, TypeError, RuntimeError, OverflowError) as error:  # PyTorch raises RuntimeError
        raise PasslensError(f"{what} is not an array of {desc.dtype}: {error}") from error


def numpy_lacks(dtype: DType) -> bool:
    """Whether it is one of the narrow types that NumPy, and so an .npz file, does not have."""
    return dtype.numpy.type.__module__ != "numpy"


def widened(array: Array) -> Array:
    """The same numbers in one of NumPy's own types."""
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if DType.from_numpy(array.dtype).is_float else np.int8)


def _cast(what: str, value: Value, dtype: DType) -> Array:
    array = np.asarray(value)
    if array.dtype.type is np.void:  # numpy.savez keeps the bytes of a bfloat16 but not its name
        if array.dtype.names or not numpy_lacks(dtype) or array.itemsize != dtype.numpy.itemsize:
            raise PasslensError(f"{what} is raw bytes; save it as float32")
        return array.view(dtype.numpy)
    if array.dtype == dtype.numpy:
        return array
    require_room(array.size * dtype.numpy.itemsize, what)
    if dtype is DType.STRING:
        if array.size and array.dtype.kind not in "UST":
            raise ValueError(f"it is {array.dtype.name}")
        return np.asarray(np.strings.decode(array) if array.dtype.kind == "S" else array).astype(object)
    if array.dtype == f"u{dtype.numpy.itemsize}" and dtype.is_float and numpy_lacks(dtype):
        # Tools that lack the type store its bits so.
        raise PasslensError(f"{what} is {array.dtype}: numbers, or the bits of {dtype}? Save it as float32")
    numbers = _numbers(array, dtype)
    with np.errstate(all="ignore"):
        result = numbers.astype(dtype.numpy)
        # Python's 3 is as good a float as its 3.0.
        is_exact = numbers.dtype.kind in "iu" and isinstance(value, np.ndarray | np.generic)
        lost = _lost(numbers, widened(result), dtype, is_exact)
    if lost.any():
        example = numbers[lost].flat[0]
        raise PasslensError(f"{what} is {array.dtype.name} and holds {example}, which {dtype} cannot hold")
    return result


def _numbers(array: Array, dtype: DType) -> Array:
    array = widened(np.array(array.tolist()) if array.dtype == object else array)
    if array.dtype.kind not in "biufc":
        raise ValueError("it holds text" if array.dtype.kind in "UST" else f"it holds {array.dtype.name}s")
    if array.dtype.kind == "c" and dtype.numpy.kind != "c":
        if array.imag.any():
            raise ValueError("it holds complex numbers")
        return array.real
    return array


def _lost(given: Array, result: Array, dtype: DType, is_exact: bool) -> Array:
    """For each element, whether the cast did more than round a float."""
    if dtype.is_integer or dtype is DType.BOOL:
        return np.asarray((result != given) | (result.astype(given.dtype) != given))
    lost = (np.isfinite(given) != np.isfinite(result)) | (np.isnan(given) != np.isnan(result))
    if dtype.bits < 8:  # these have no infinity, and saturate
        lost |= np.abs(given) > float(ml_dtypes.finfo(dtype.numpy).max)
    return np.asarray(lost | (result.real.astype(given.dtype) != given) if is_exact else lost)
