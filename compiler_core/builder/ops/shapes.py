"""Ops that rearrange a tensor. Wherever they take a size, it may be a symbol or a symbol's name."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from compiler_core.builder.errors import BuildError
from compiler_core.builder.literals import as_array
from compiler_core.builder.promotion import ValueLike, cast_to, promote, weak
from compiler_core.builder.sizes import named_size, sizes_value
from compiler_core.builder.staging import int64s, stage, stage_node, tensor
from compiler_core.builder.types import DimLike, ShapeLike, as_axis, as_dim, as_int, as_list, as_shape
from compiler_core.builder.value import Value
from compiler_core.ir import Dim, DType, Shape, Sym
from compiler_core.ir.dims import format_shape, product, surely_differ
from compiler_core.metadef import InferenceError
from compiler_core.ops.sizes import at_most, broadcast


def reshape(x: Value, shape: ShapeLike) -> Value:
    """The same elements in another shape. One size may be -1, for what is left."""
    own, target = tensor(x, "reshape").shape, as_shape(shape, least=-1)
    if -1 in target and 0 in target:  # ONNX would take the 0 for "keep this size"
        raise BuildError(f"-1 stands for no one size beside a size of 0, in {list(target)}")
    total, wanted = product(own), product(target)
    if -1 not in target and isinstance(total - wanted, Sym) and _never_equal(total, wanted):
        raise BuildError(f"{format_shape(own)} cannot be reshaped to {list(target)}: it has {total} elements")
    # Where ONNX's own 0 (keep this size) and -1 can stand for the symbols, the target is a constant.
    plain = [
        0 if isinstance(size, Sym) and own[i : i + 1] == (size,) else size for i, size in enumerate(target)
    ]
    symbols = [size for size in plain if isinstance(size, Sym)]
    if 0 not in target and (not symbols or (len(symbols) == 1 and total == wanted)):
        return stage("Reshape", x, int64s([-1 if isinstance(size, Sym) else size for size in plain]))
    return stage("Reshape", x, sizes_value(target, x), allowzero=None if -1 in target else 1)


def _never_equal(a: Dim, b: Dim) -> bool:
    return at_most(a + 1, b) or at_most(b + 1, a)


def flatten(x: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    """Merges the axes from `start_dim` to `end_dim`, both included."""
    shape = tensor(x, "flatten").shape or (1,)
    first, last = as_axis(start_dim, len(shape)), as_axis(end_dim, len(shape))
    if first > last:
        raise BuildError(f"flatten cannot start at axis {first} and end at axis {last}")
    if (first, last) == (1, len(shape) - 1):
        return stage("Flatten", x)
    return reshape(x, (*shape[:first], product(shape[first : last + 1]), *shape[last + 1 :]))


def squeeze(x: Value, axis: int) -> Value:
    """Removes an axis of size 1."""
    return stage("Squeeze", tensor(x, "squeeze"), int64s([as_int(axis, "an axis")]))


def unsqueeze(x: Value, axis: int) -> Value:
    """Inserts an axis of size 1, which is `axis` in the result."""
    return stage("Unsqueeze", tensor(x, "unsqueeze"), int64s([as_int(axis, "an axis")]))


def permute(x: Value, dims: Sequence[int]) -> Value:
    """Axis i of the result is axis `dims[i]` of x."""
    rank = tensor(x, "permute").rank
    order = [as_axis(axis, rank) for axis in as_list(dims, "the axes")]
    return x if order == list(range(rank)) else stage("Transpose", x, perm=order)


def transpose(x: Value, axis_1: int, axis_2: int) -> Value:
    """Swaps two axes."""
    order = list(range(tensor(x, "transpose").rank))
    first, second = as_axis(axis_1, x.rank), as_axis(axis_2, x.rank)
    order[first], order[second] = second, first
    return permute(x, order)


def broadcast_to(x: Value, shape: ShapeLike) -> Value:
    """x stretched to a shape, by NumPy's rule."""
    own, target = tensor(x, "broadcast_to").shape, as_shape(shape)
    pairs = zip(reversed(own), reversed(target), strict=False)
    if len(own) > len(target) or any(size != 1 and surely_differ(size, other) for size, other in pairs):
        raise BuildError(f"{format_shape(own)} cannot be broadcast to {format_shape(target)}")
    return x if own == target else stage("Expand", x, sizes_value(target, x))


def concat(original_vals: Iterable[ValueLike], axis: int = 0) -> Value:
    """Joins tensors along an axis that they have."""
    return stage("Concat", *promote("concat", *as_list(original_vals, "what is joined", 1)), axis=axis)


def stack(values: Iterable[ValueLike], axis: int = 0) -> Value:
    """Joins tensors of one shape along a new axis."""
    return concat(
        [unsqueeze(x, axis) for x in promote("stack", *as_list(values, "what is stacked", 1))], axis
    )


def split(x: Value, split_sizes: Sequence[DimLike], axis: int = 0) -> list[Value]:
    """Cuts x into parts of these sizes, which must make up the whole axis."""
    sizes = as_shape(as_list(split_sizes, "the sizes of the parts", 1))
    attrs = {"axis": as_int(axis, "an axis")}
    return stage_node("Split", [x, sizes_value(sizes, tensor(x, "split"))], attrs, len(sizes))


def chunk(x: Value, chunks: int, axis: int = 0) -> list[Value]:
    """Cuts x into this many equal parts."""
    size = tensor(x, "chunk").shape[as_axis(axis, x.rank)]
    chunks = as_int(chunks, "the number of chunks", least=1)
    if isinstance(size, int) and size % chunks:
        raise BuildError(f"an axis of size {size} cannot be cut into {chunks} equal chunks")
    return split(x, [size // chunks] * chunks, axis)


def pad(input: Value, paddings: Iterable[DimLike], mode: str = "constant", value: ValueLike = 0) -> Value:
    """`paddings` is before and after for each axis in turn. The other modes are reflect, edge and wrap."""
    x, sizes = tensor(input, "pad"), as_shape(paddings)
    if len(sizes) != 2 * x.rank:
        raise BuildError(f"a tensor of rank {x.rank} takes {2 * x.rank} paddings, not {len(sizes)}")
    fill = None if mode != "constant" else value if isinstance(value, Value) else weak(value, x.dtype, x)
    return stage("Pad", x, sizes_value(sizes[::2] + sizes[1::2], x), fill, mode=mode)


def tile(x: Value, repeats: Iterable[DimLike]) -> Value:
    """Repeats the whole of x, with one count for each axis."""
    return stage("Tile", x, sizes_value(as_shape(repeats), tensor(x, "tile")))


def repeat_interleave(x: Value, repeats: Any, axis: int | None = None, out_dim: str | None = None) -> Value:
    """Repeats each slice along an axis, or each element of the flattened x: 1 2 becomes 1 1 2 2.

    `repeats` is one count, or a list or tensor with one for each slice. `out_dim` names the resulting size.
    """
    x, axis = (flatten(x), 0) if axis is None else (x, as_axis(axis, tensor(x, "repeat_interleave").rank))
    if not isinstance(repeats, Value | list | tuple | np.ndarray):
        before, size, after, count = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :], as_dim(repeats)
        copies = broadcast_to(unsqueeze(x, axis + 1), (*before, size, count, *after))
        return reshape(copies, (*before, size * count, *after))
    size = x.shape[axis]
    if not isinstance(repeats, Value):
        counts = as_array(repeats)
        if counts.dtype.kind not in "iu" or np.any(counts < 0):
            raise BuildError(
                f"the counts of repeats must be whole numbers of at least 0, not {repeats!r:.60}"
            )
        if counts.shape == (size,):
            return stage("Gather", x, np.repeat(np.arange(len(counts)), counts.astype(np.int64)), axis=axis)
        repeats = weak(counts, DType.INT64, x)
    if not repeats.dtype.is_integer:
        raise BuildError(f"the counts of repeats must be integers, not {repeats.dtype}")
    picks = _repeated_positions(broadcast_to(cast_to(repeats, DType.INT64), [size]))
    return named_size(stage("Gather", x, picks, axis=axis), axis, out_dim)


def _repeated_positions(counts: Value) -> Value:
    """2 0 1 gives 0 0 2: each place of the result gets the number of runs that have ended before it."""
    ends = stage("CumSum", counts, int64s(0))
    places = stage("Expand", int64s(0), stage("ReduceSum", counts) + 1)  # one more, where the last run ends
    ones = stage("Expand", int64s(1), sizes_value(counts.shape, counts))
    ended = stage("CumSum", stage("ScatterElements", places, ends, ones, reduction="add"), int64s(0))
    return stage("Slice", ended, int64s([0]), int64s([-1]))


def broadcast_shape(*values: Value) -> Shape:
    """The shape that these have together."""
    try:
        return broadcast(each.shape for each in values)
    except InferenceError as error:
        raise BuildError(str(error)) from None
