"""Ops that combine or rank the elements along axes."""

from functools import reduce
from math import prod
from typing import Any, ClassVar

import numpy as np

from ..ir import UNKNOWN, Array, Dim, DType, Shape, TensorDesc
from ..metadef import Family, InferenceError, Op, Site
from .arithmetic import divide
from .operands import FLAG, IMAGE_FORMATS, axis_of, ints, known_ints, length_of, require_scalar, with_size
from .sizes import at_most, larger, smaller

Axes = tuple[int, ...]


def lowest(dtype: np.dtype[Any]) -> Any:
    """What no element of this dtype is below."""
    return False if dtype.kind == "b" else np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: np.dtype[Any]) -> Any:
    return True if dtype.kind == "b" else np.iinfo(dtype).max if dtype.kind in "iu" else np.inf


def _reduced(shape: Shape, axes: Axes, keep: bool) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)


def _chosen(site: Site, axes: Axes, rank: int) -> Axes:
    if not axes and not site["noop_with_empty_axes"]:
        return tuple(range(rank))
    return tuple({axis_of(axis, rank, "axes") for axis in axes})


class _Reduce(Op):
    family = Family.REDUCTION
    ranges = {"keepdims": FLAG, "noop_with_empty_axes": FLAG}
    moved = {"axes": "axes"}
    formats = {"data": IMAGE_FORMATS}

    def infer(self, site: Site, x: TensorDesc, axes: TensorDesc | None = None) -> TensorDesc:
        count = length_of(axes, "axes") if axes else 0
        known = known_ints(axes) if axes and count != 0 else ()
        if known is not None:
            return x.with_shape(_reduced(x.dims, _chosen(site, known, x.rank), site["keepdims"]))
        if site["keepdims"]:
            return x.with_shape(tuple(1 if size == 1 else UNKNOWN for size in x.dims))
        return x.with_shape(None if count is None else (UNKNOWN,) * (x.rank - count))

    def evaluate(self, site: Site, x: Array, axes: Array | None = None) -> Any:
        chosen = _chosen(site, () if axes is None else ints(axes), x.ndim)
        y = np.asarray(self.over(x, chosen))
        return y if site["keepdims"] else y.squeeze(chosen)

    def over(self, x: Array, axes: Axes) -> Any:
        """The reduction, with its axes kept."""
        raise NotImplementedError


class _ReduceSizes(_Reduce):
    """A reduction that exporters also apply to shapes."""

    def propagate(self, site: Site, x: TensorDesc, axes: TensorDesc | None = None) -> Array | None:
        known = known_ints(axes) if axes else ()
        if not x.integers or known is None or x.rank != 1 or not _chosen(site, known, 1):
            return None
        return np.full((1,) * site["keepdims"], reduce(self.of_sizes, x.integers), object)

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        raise NotImplementedError


class ReduceSum(_ReduceSizes):
    """The sum along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return x.sum(axes, keepdims=True)

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return a + b


class ReduceProd(_ReduceSizes):
    """The product along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return x.prod(axes, keepdims=True)

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return a * b


class ReduceMax(_ReduceSizes):
    """The greatest element along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return x.max(axes, keepdims=True, initial=lowest(x.dtype))

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return larger(a, b, may_be_empty=True)


class ReduceMin(_ReduceSizes):
    """The least element along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return x.min(axes, keepdims=True, initial=highest(x.dtype))

    def of_sizes(self, a: Dim, b: Dim) -> Dim:
        return smaller(a, b, may_be_empty=True)


class ReduceMean(_Reduce):
    """The mean along axes. That of integers is rounded towards zero."""

    def over(self, x: Array, axes: Axes) -> Any:
        total = np.asarray(x.sum(axes, keepdims=True))
        return divide(total, np.array(prod(x.shape[axis] for axis in axes), total.dtype))


class ReduceSumSquare(_Reduce):
    """The sum of squares along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return np.square(x).sum(axes, keepdims=True)


class ReduceL1(_Reduce):
    """The sum of absolute values along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return np.abs(x).sum(axes, keepdims=True)


class ReduceL2(_Reduce):
    """The Euclidean norm along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return np.sqrt(np.square(x, dtype=np.float64).sum(axes, keepdims=True))  # squares may not fit


class ReduceLogSum(_Reduce):
    """The logarithm of the sum along axes."""

    def over(self, x: Array, axes: Axes) -> Any:
        return np.log(x.sum(axes, keepdims=True))


class ReduceLogSumExp(_Reduce):
    """log(sum(exp(x))) along axes, without overflow."""

    def over(self, x: Array, axes: Axes) -> Any:
        peak = _as_floats(x).max(axes, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(peak), peak, 0)
        return np.log(np.exp(x - shift).sum(axes, keepdims=True)) + shift


def _as_floats(x: Array) -> Array:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


class _ArgExtreme(Op):
    family = Family.REDUCTION
    ranges = {"keepdims": FLAG, "select_last_index": FLAG}
    method: ClassVar[str]

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return TensorDesc(DType.INT64, _reduced(x.dims, (axis_of(site["axis"], x.rank),), site["keepdims"]))

    def evaluate(self, site: Site, x: Array) -> Any:
        axis, last = site["axis"], site["select_last_index"]
        found = getattr(np.flip(x, axis) if last else x, self.method)(axis, keepdims=bool(site["keepdims"]))
        return x.shape[axis] - 1 - found if last else found


class ArgMax(_ArgExtreme):
    """The position of the greatest element along an axis."""

    method = "argmax"


class ArgMin(_ArgExtreme):
    """The position of the least element along an axis."""

    method = "argmin"


class _Cumulative(Op):
    family = Family.REDUCTION
    ranges = {"exclusive": FLAG, "reverse": FLAG}
    function: ClassVar[np.ufunc]

    def infer(self, site: Site, x: TensorDesc, axis: TensorDesc) -> TensorDesc:
        require_scalar(axis, "axis")
        for known in known_ints(axis) or ():
            axis_of(known, x.rank)
        return x

    def evaluate(self, site: Site, x: Array, axis: Array) -> Array:
        step = -1 if site["reverse"] else 1
        y = self.function.accumulate(np.moveaxis(x, axis.item(), 0)[::step], dtype=x.dtype)
        if site["exclusive"]:
            y = np.concatenate([np.full_like(y[:1], self.function.identity), y[:-1]])
        return np.moveaxis(y[::step], 0, axis.item())


class CumSum(_Cumulative):
    """The running sum along an axis."""

    function = np.add


class CumProd(_Cumulative):
    """The running product along an axis."""

    function = np.multiply


class TopK(Op):
    """The K greatest or least elements along an axis, and their positions. Ties go to the earlier."""

    family = Family.REDUCTION
    ranges = {"largest": FLAG, "sorted": FLAG}
    moved = {"k": "K"}

    def infer(self, site: Site, x: TensorDesc, k: TensorDesc) -> list[TensorDesc]:
        require_scalar(k, "K")
        axis = axis_of(site["axis"], x.rank)
        [count] = k.integers or [UNKNOWN]
        _require_enough(x.dims[axis], count)
        shape = with_size(x.dims, axis, count)
        return [x.with_shape(shape), TensorDesc(DType.INT64, shape)]

    def evaluate(self, site: Site, x: Array, k: Array) -> tuple[Array, Array]:
        axis = site["axis"]
        _require_enough(x.shape[axis], k.item())
        if site["largest"]:  # sorted from the back, so that ties keep their order and NaN comes first
            order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
        else:
            order = np.argsort(x, axis, kind="stable")
        indices = order.take(np.arange(k.item()), axis)
        return np.take_along_axis(x, indices, axis), indices


def _require_enough(size: Dim, count: Dim) -> None:
    if at_most(size + 1, count) or at_most(count, -1):
        message = f"K is {count} but the axis has {size} elements"
        raise InferenceError(message, where="K", expected=f"0 to {size}", actual=count)
