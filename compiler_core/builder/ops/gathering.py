"""Reading and writing at indices. A write gives a new tensor. Negative indices count from the end."""

from collections.abc import Callable, Sequence

import numpy as np

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import ValueLike, cast_to, weak
from compiler_core.builder.sizes import named_size, require_new_size
from compiler_core.builder.staging import int64s, stage, tensor
from compiler_core.builder.types import as_axis, as_int
from compiler_core.builder.value import Value
from compiler_core.ir import Dim, DType

from .elementwise import where
from .shapes import broadcast_to, concat, flatten, permute, reshape


def as_indices(indices: ValueLike, x: Value, sizes: Sequence[Dim]) -> Value:
    """Indices into axes of these sizes. Those that are known already are checked against them."""
    value = indices if isinstance(indices, Value) else weak(indices, DType.INT64, x)
    if not value.dtype.is_integer:
        raise BuildError(f"indices must be integers, not {value.dtype}")
    known = value.desc.constant if isinstance(indices, Value) else np.asarray(indices)
    if known is not None and known.size and known.dtype != object:
        for column, size in zip(known.reshape(-1, len(sizes)).T, sizes, strict=True):
            for index in (int(column.min()), int(column.max())):
                if isinstance(size, int) and not -size <= index < size:
                    raise BuildError(f"the index {index} is out of range for an axis of size {size}")
    return value if value.dtype is DType.INT32 else cast_to(value, DType.INT64)


def _along(indices: ValueLike, x: Value, axis: int) -> Value:
    return as_indices(indices, x, [x.shape[as_axis(axis, x.rank)]])


def _tuples(indices: ValueLike, x: Value, skipped: int = 0) -> Value:
    value = indices if isinstance(indices, Value) else weak(indices, DType.INT64, x)
    length = value.shape[-1] if value.rank else None
    if not isinstance(length, int) or not 1 <= length <= x.rank - skipped:
        raise BuildError(
            f"the last axis of the indices must hold 1 to {x.rank - skipped}, but they are {value.desc}"
        )
    return cast_to(as_indices(value, x, x.shape[skipped : skipped + length]), DType.INT64)


def _like(updates: ValueLike, x: Value) -> Value:
    return updates if isinstance(updates, Value) else weak(updates, x.dtype, x)


def gather(input: Value, indices: ValueLike, axis: int = 0) -> Value:
    """The slices at these indices along an axis, as `numpy.take`."""
    return stage("Gather", input, _along(indices, tensor(input, "gather"), axis), axis=axis)


def gather_elements(input: Value, indices: ValueLike, axis: int = -1) -> Value:
    """One element for each index, as `numpy.take_along_axis`. It undoes `scatter`."""
    return stage("GatherElements", input, _along(indices, tensor(input, "gather_elements"), axis), axis=axis)


def gather_nd(input: Value, indices: ValueLike, batch_dims: int = 0) -> Value:
    """The last axis of `indices` holds places in the axes of `input` after the `batch_dims` shared ones."""
    tuples = _tuples(indices, tensor(input, "gather_nd"), as_int(batch_dims, "batch_dims", least=0))
    return stage("GatherND", input, tuples, batch_dims=batch_dims)


def _scatter(name: str, reduction: str, verb: str) -> Callable[..., Value]:
    def function(input: Value, updates: ValueLike, indices: ValueLike, axis: int = -1) -> Value:
        places = _along(indices, tensor(input, name), axis)
        return stage("ScatterElements", input, places, _like(updates, input), axis=axis, reduction=reduction)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`input`, with each update {verb} the element that its index names along an axis."
    return function


def _scatter_nd(name: str, reduction: str, verb: str) -> Callable[[Value, ValueLike, ValueLike], Value]:
    def function(input: Value, updates: ValueLike, indices: ValueLike) -> Value:
        places = _tuples(indices, tensor(input, name))
        return stage("ScatterND", input, places, _like(updates, input), reduction=reduction)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`input`, with each update {verb} the slice that a row of `indices` names."
    return function


scatter = _scatter("scatter", "none", "in place of")
scatter_add = _scatter("scatter_add", "add", "added to")
scatter_mul = _scatter("scatter_mul", "mul", "multiplied into")
scatter_max = _scatter("scatter_max", "max", "as a floor for")
scatter_min = _scatter("scatter_min", "min", "as a ceiling for")
scatter_nd = _scatter_nd("scatter_nd", "none", "in place of")
scatter_nd_add = _scatter_nd("scatter_nd_add", "add", "added to")
scatter_nd_mul = _scatter_nd("scatter_nd_mul", "mul", "multiplied into")
scatter_nd_max = _scatter_nd("scatter_nd_max", "max", "as a floor for")
scatter_nd_min = _scatter_nd("scatter_nd_min", "min", "as a ceiling for")


def nonzero(x: Value, out_dim: str | None = None) -> Value:
    """One row for the place of each element that is not zero. `out_dim` names their number."""
    if not tensor(x, "nonzero").rank:
        raise BuildError("nonzero needs a tensor with at least one axis")
    require_new_size(out_dim, x)
    return named_size(permute(stage("NonZero", x), [1, 0]), 0, out_dim)


def masked_scatter(input: Value, mask: ValueLike, updates: ValueLike, out_dim: str | None = None) -> Value:
    """`input`, with the elements of `updates`, in order, at the places where `mask` holds.

    No size here depends on values, so it can run on the device, and there is none for `out_dim` to name.
    """
    x = tensor(input, "masked_scatter")
    given = mask if isinstance(mask, Value) else weak(mask, DType.BOOL, x)
    mask = broadcast_to(given, x.shape)
    source = flatten(_like(updates, x))
    if mask.dtype is not DType.BOOL or source.dtype is not x.dtype:
        raise BuildError(
            f"masked_scatter needs a bool mask and {x.dtype} updates, not {mask.dtype} and {source.dtype}"
        )
    known, count = given.desc.constant, source.shape[0]
    if known is not None and x.desc.is_static and isinstance(count, int):
        places = np.count_nonzero(np.broadcast_to(known, x.desc.sizes))
        if places > count:
            raise BuildError(f"the mask holds at {places} places, but there are only {count} updates")
    # The running count of the mask is each place's update, counted from 1 so that there may be none at all.
    counts = stage("CumSum", cast_to(flatten(mask), DType.INT32), int64s(0))
    spread = stage("Gather", concat([np.zeros(1, bool), source]), counts)
    return where(mask, reshape(spread, x.shape), x)
