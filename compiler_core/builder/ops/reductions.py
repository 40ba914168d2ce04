"""Ops along an axis, by default the last. A reduction keeps it, with size 1."""

from collections.abc import Sequence

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import ValueLike, promote
from compiler_core.builder.sizes import sizes_value
from compiler_core.builder.staging import int64s, stage, stage_node, tensor
from compiler_core.builder.types import DimLike, as_axis, as_dim, as_int, as_list
from compiler_core.builder.value import Value

Axes = int | Sequence[int]


def _reduce(op: str, name: str, x: Value, axis: Axes) -> Value:
    axes = as_list(axis, "the axes", 1) if isinstance(axis, list | tuple) else [axis]
    return stage(op, tensor(x, name), int64s([as_int(each, "an axis") for each in axes]))


def sum(x: Value, axis: Axes = -1) -> Value:
    """The sum. Narrow floats accumulate in float32."""
    return _reduce("ReduceSum", "sum", x, axis)


def mean(x: Value, axis: Axes = -1) -> Value:
    """The average, of floats. That of integers would need a dtype that they do not have."""
    if not tensor(x, "mean").dtype.is_float:
        raise BuildError(f"mean would turn {x.dtype} into a float; cast its operand")
    return _reduce("ReduceMean", "mean", x, axis)


def prod(x: Value, axis: Axes = -1) -> Value:
    """The product."""
    return _reduce("ReduceProd", "prod", x, axis)


def min(x: ValueLike, y: ValueLike = None, /, axis: Axes | None = None) -> Value:
    """The lesser of x and y at each place; or, of x alone, the least along an axis."""
    return _extreme("Min", x, y, axis)


def max(x: ValueLike, y: ValueLike = None, /, axis: Axes | None = None) -> Value:
    """The greater of x and y at each place; or, of x alone, the greatest along an axis."""
    return _extreme("Max", x, y, axis)


def _extreme(op: str, x: ValueLike, y: ValueLike, axis: Axes | None) -> Value:
    if y is None:
        return _reduce(f"Reduce{op}", op.lower(), x, -1 if axis is None else axis)
    if axis is not None:
        raise BuildError(f"{op.lower()} takes a second operand or an axis, but not both")
    return stage(op, *promote(op.lower(), x, y))


def argmin(x: Value, axis: int = -1) -> Value:
    """Where the least element first is, as int64."""
    return stage("ArgMin", tensor(x, "argmin"), axis=as_int(axis, "an axis"))


def argmax(x: Value, axis: int = -1) -> Value:
    """Where the greatest element first is, as int64."""
    return stage("ArgMax", tensor(x, "argmax"), axis=as_int(axis, "an axis"))


def cumsum(x: Value, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Value:
    """Running sums: without each element itself if `exclusive`, and from the end if `reverse`."""
    along = int64s(as_axis(axis, tensor(x, "cumsum").rank))
    return stage("CumSum", x, along, exclusive=bool(exclusive), reverse=bool(reverse))


def top_k(input: Value, k: DimLike, axis: int = -1) -> tuple[Value, Value]:
    """The k greatest elements, the greatest first, and their indices. Ties go to the earlier."""
    return _select(tensor(input, "top_k"), k, axis, largest=True)


def bottom_k(input: Value, k: DimLike, axis: int = -1) -> tuple[Value, Value]:
    """The k least elements, the least first, and their indices. Ties go to the earlier."""
    return _select(tensor(input, "bottom_k"), k, axis, largest=False)


def argsort(x: Value, ascending: bool = True, axis: int = -1) -> Value:
    """The indices that sort x. Equal elements keep their order."""
    size = tensor(x, "argsort").shape[as_axis(axis, x.rank)]
    return _select(x, size, axis, largest=not ascending)[1]


def _select(x: Value, k: DimLike, axis: int, largest: bool) -> tuple[Value, Value]:
    attrs = {"axis": as_int(axis, "an axis"), "largest": largest}
    values, indices = stage_node("TopK", [x, sizes_value([as_dim(k)], x)], attrs, 2)
    return values, indices
