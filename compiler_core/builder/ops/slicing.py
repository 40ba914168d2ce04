"""`x[...]`, with NumPy's meaning: numbers, slices, None, an ellipsis, index tensors and masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler_core.builder.errors import BuildError
from compiler_core.builder.literals import as_array
from compiler_core.builder.promotion import cast_to, weak
from compiler_core.builder.sizes import named_size, sizes_value
from compiler_core.builder.staging import int64s, stage, tensor
from compiler_core.builder.types import as_dim, as_int, as_list, is_whole
from compiler_core.builder.value import Value
from compiler_core.ir import DType, Sym
from compiler_core.ir.dims import shapes_conflict

from .gathering import as_indices, gather_nd, nonzero
from .shapes import broadcast_shape, broadcast_to, permute, reshape, stack, unsqueeze

END = 2**63 - 1
ALL = slice(None)


def slice_tensor(x: Value, indices: Sequence[Any]) -> Value:
    """x[indices]. A slice's bounds may be sizes or scalar tensors; `(slice, "name")` names its length."""
    indices = as_list(indices, "the indices")
    items = _one_for_each_axis(tensor(x, "slice_tensor"), indices)
    picks: dict[int, Value] = {}
    for axis, item in enumerate(items):
        if item is None:
            x = unsqueeze(x, axis)
        elif isinstance(item, slice):
            x = _sliced(x, axis, item)
        elif isinstance(item, tuple):
            x = named_size(_sliced(x, axis, item[0]), axis, item[1])
        else:
            picks[axis] = as_indices(item, x, [x.shape[axis]])
    if all(each.rank == 0 for each in picks.values()):
        for axis in reversed(picks):
            x = stage("Gather", x, picks[axis], axis=axis)
        return x
    return _picked(x, picks, _stand_together(indices))


def _is_named_slice(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], slice)


def _is_pick(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, slice) or _is_named_slice(item))


def _stand_together(indices: Sequence[Any]) -> bool:
    places = [place for place, item in enumerate(indices) if _is_pick(item)]
    return places[-1] - places[0] < len(places)


def _one_for_each_axis(x: Value, indices: Sequence[Any]) -> list[Any]:
    """With the ellipsis expanded, and each mask as the indices at which it holds."""
    items = [_as_pick(item, x) if _is_pick(item) else item for item in indices]
    widths = [0 if item is None or item is ... else item.rank if _is_mask(item) else 1 for item in items]
    if sum(widths) > x.rank or sum(item is ... for item in items) > 1:
        raise BuildError(f"a tensor of rank {x.rank} takes at most {x.rank} indices and one ellipsis")
    expanded: list[Any] = []
    for item in items:
        if item is ...:
            expanded += [ALL] * (x.rank - sum(widths))
        elif _is_mask(item):
            first = sum(each is not None for each in expanded)
            if shapes_conflict(item.shape, x.shape[first : first + item.rank]) or not item.rank:
                raise BuildError(f"a mask of {item.desc} does not fit {x.desc} from axis {first} on")
            places = nonzero(item)
            expanded += [stage("Gather", places, int64s(axis), axis=1) for axis in range(item.rank)]
        else:
            expanded.append(item)
    return expanded


def _as_pick(item: Any, x: Value) -> Any:
    if isinstance(item, Value | Sym) or is_whole(item):
        return item
    if not isinstance(item, list | tuple | np.ndarray):
        raise BuildError(f"an index is a number, a slice, None, an ellipsis or a tensor, not {item!r}")
    array = as_array(item)
    return weak(array, DType.BOOL, x) if array.dtype == bool else array


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype is DType.BOOL


def _sliced(x: Value, axis: int, cut: slice) -> Value:
    step = 1 if cut.step is None else as_int(cut.step, "a slice's step")
    start, stop = (_bound(each) for each in (cut.start, cut.stop))
    if step < 0:
        # Backwards, ONNX clamps a start otherwise than Python does. So reverse the axis, and go forwards.
        x = stage("Slice", x, int64s([-1]), int64s([-END]), int64s([axis]), int64s([-1]))
        start, stop, step = *(None if each is None else -1 - each for each in (start, stop)), -step
    if start is None and stop is None and step == 1:
        return x
    first, last = _vector(0 if start is None else start, x), _vector(END if stop is None else stop, x)
    return stage("Slice", x, first, last, int64s([axis]), None if step == 1 else int64s([step]))


def _bound(bound: Any) -> Any:
    if not isinstance(bound, Value):
        if is_whole(bound):
            return max(-END, min(int(bound), END - 1))
        return None if bound is None else as_dim(bound)
    if not bound.dtype.is_integer or any(size != 1 for size in bound.shape):
        raise BuildError(f"a slice's bound must be one integer, not {bound.desc}")
    return cast_to(bound, DType.INT64)


def _vector(bound: Any, x: Value) -> Value:
    return reshape(bound, [1]) if isinstance(bound, Value) else sizes_value([bound], x)


def _picked(x: Value, picks: dict[int, Value], together: bool) -> Value:
    """Index tensors are broadcast. Their axes stay in place if they stand together, and else come first."""
    first = min(picks)
    if len(picks) == 1:
        return stage("Gather", x, picks[first], axis=first)
    shape = broadcast_shape(*picks.values())
    places = stack([broadcast_to(cast_to(each, DType.INT64), shape) for each in picks.values()], -1)
    y = gather_nd(permute(x, [*picks, *(axis for axis in range(x.rank) if axis not in picks)]), places)
    own, others = range(len(shape)), range(len(shape), y.rank)
    return permute(y, [*others[:first], *own, *others[first:]]) if together else y
