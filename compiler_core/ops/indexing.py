"""Ops that read or write elements by their positions. Negative positions count from the end."""

from typing import Any

import numpy as np

from ..ir import UNKNOWN, Array, Dim, DType, TensorDesc
from ..metadef import Family, InferenceError, Op, Site, Trait, at_least, one_of
from .operands import (
    axis_of,
    require_rank,
    require_rank_from,
    require_shape,
    with_size,
)

REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _along_axis(indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes `indices` on one axis, and each element's own position on the others."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _tuple_length(indices: TensorDesc, most: int) -> int | None:
    """How many axes each tuple on the last axis of `indices` addresses."""
    require_rank_from(indices, "indices", 1)
    length = indices.dims[-1]
    if isinstance(length, int) and length > most:
        message = f"each index has {length} entries, but data has only {most} axes to index"
        raise InferenceError(message, where="indices", expected=f"at most {most}", actual=length)
    return length if isinstance(length, int) else None


class _Gather(Op):
    family = Family.INDEXING
    traits = Trait.MOVES_DATA


class Gather(_Gather):
    """Takes whole slices along an axis, as an embedding table is read."""

    def infer(self, site: Site, x: TensorDesc, indices: TensorDesc) -> TensorDesc:
        axis = axis_of(site["axis"], x.rank)
        return x.with_shape((*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :]))

    def evaluate(self, site: Site, x: Array, indices: Array) -> Any:
        return x.take(indices, site["axis"])


class GatherElements(_Gather):
    """Takes one element for each index, along an axis."""

    def infer(self, site: Site, x: TensorDesc, indices: TensorDesc) -> TensorDesc:
        axis_of(site["axis"], x.rank)
        require_rank(indices, "indices", x.rank)
        return x.with_shape(indices.shape)

    def evaluate(self, site: Site, x: Array, indices: Array) -> Array:
        return x[_along_axis(indices, site["axis"])]


class GatherND(_Gather):
    """Takes one element or slice for each tuple of indices."""

    ranges = {"batch_dims": at_least(0)}

    def infer(self, site: Site, x: TensorDesc, indices: TensorDesc) -> TensorDesc:
        batch = site["batch_dims"]
        require_rank_from(x, "data", batch + 1)
        require_rank_from(indices, "indices", batch + 1)
        length = _tuple_length(indices, x.rank - batch)
        return x.with_shape(None if length is None else indices.dims[:-1] + x.dims[batch + length :])

    def evaluate(self, site: Site, x: Array, indices: Array) -> Any:
        batch = np.indices(indices.shape[:-1], sparse=True)[: site["batch_dims"]]
        return x[(*batch, *np.moveaxis(indices, -1, 0))]


class _Scatter(Op):
    family = Family.INDEXING
    ranges = {"reduction": one_of("none", "mean", *REDUCTIONS)}

    def write(self, site: Site, x: Array, index: tuple[Array, ...], updates: Array) -> Array:
        y = x.copy()
        if site["reduction"] in REDUCTIONS:
            REDUCTIONS[site["reduction"]].at(y, index, updates)
        elif site["reduction"] == "mean":
            return _scattered_mean(x, index, updates)
        else:
            y[index] = updates
        return y


def _scattered_mean(x: Array, index: tuple[Array, ...], updates: Array) -> Array:
    """The old element counts once. Sums are kept in a type in which they cannot overflow."""
    is_float = x.dtype.kind == "f"
    wide = np.longdouble if is_float else object
    sums, counts = x.astype(wide), np.ones(x.shape, np.int64)
    np.add.at(sums, index, updates.astype(wide))
    np.add.at(counts, index, 1)
    return np.asarray(sums / counts if is_float else sums // counts.astype(object))


class ScatterElements(_Scatter):
    """A copy of data with one element written, or combined, for each index along an axis."""

    def infer(self, site: Site, x: TensorDesc, indices: TensorDesc, updates: TensorDesc) -> TensorDesc:
        axis_of(site["axis"], x.rank)
        require_rank(indices, "indices", x.rank)
        require_shape(updates, "updates", indices.dims, "It takes one update for each index.")
        return x

    def evaluate(self, site: Site, x: Array, indices: Array, updates: Array) -> Array:
        return self.write(site, x, _along_axis(indices, site["axis"]), updates)


class Scatter(ScatterElements):
    """The old name of ScatterElements."""

    deprecated = "Use ScatterElements, which does the same."


class ScatterND(_Scatter):
    """A copy of data with one element or slice written, or combined, for each tuple of indices."""

    def infer(self, site: Site, x: TensorDesc, indices: TensorDesc, updates: TensorDesc) -> TensorDesc:
        if (length := _tuple_length(indices, x.rank)) is not None:
            shape = indices.dims[:-1] + x.dims[length:]
            require_shape(
                updates, "updates", shape, "It takes one element or slice for each tuple of indices."
            )
        return x

    def evaluate(self, site: Site, x: Array, indices: Array, updates: Array) -> Array:
        first = np.zeros(indices.shape[:-1], np.intp)  # into an added axis, so that empty tuples work too
        return self.write(site, x[None], (first, *np.moveaxis(indices, -1, 0)), updates).reshape(x.shape)


class NonZero(Op):
    """The positions of the elements that are not zero. Their number depends on the values."""

    family = Family.INDEXING

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return TensorDesc(DType.INT64, (x.rank, _true_count(x)))

    def evaluate(self, site: Site, x: Array) -> Array:
        return np.argwhere(x).T


class Compress(_Gather):
    """Keeps the slices along an axis, or the elements, for which a condition holds."""

    def infer(self, site: Site, x: TensorDesc, condition: TensorDesc) -> TensorDesc:
        require_rank(condition, "condition", 1)
        if site["axis"] is None:
            return x.with_shape((_true_count(condition),))
        return x.with_shape(with_size(x.dims, axis_of(site["axis"], x.rank), _true_count(condition)))

    def evaluate(self, site: Site, x: Array, condition: Array) -> Array:
        return np.compress(condition, x, site["axis"])


def _true_count(x: TensorDesc) -> Dim:
    return UNKNOWN if x.constant is None else int(np.count_nonzero(x.constant))
