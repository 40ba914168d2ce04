"""Ops that cut ranges out of a tensor."""

import numpy as np

from ..ir import UNKNOWN, Array, Dim, Shape, TensorDesc
from ..ir.dims import ceil_divide, is_static
from ..metadef import Family, InferenceError, Op, Site, Trait, at_least
from .operands import (
    IMAGE_FORMATS,
    axes_of,
    axis_of,
    divided,
    ints,
    known_ints,
    length_of,
    require_count,
    resized,
    same_size,
    with_size,
)
from .sizes import at_most, larger, smaller

FAR = 2**31 - 1  # exporters write "to the end" as this or more, and no symbolic size is taken to reach it


class Slice(Op):
    """Takes a range, with a step, along each of some axes. Bounds outside the axis are moved to its ends."""

    family = Family.INDEXING
    traits = Trait.MOVES_DATA
    moved = {"starts": "starts", "ends": "ends", "axes": "axes"}
    formats = {"data": IMAGE_FORMATS}

    def infer(
        self,
        site: Site,
        x: TensorDesc,
        starts: TensorDesc,
        ends: TensorDesc,
        axes: TensorDesc | None = None,
        steps: TensorDesc | None = None,
    ) -> TensorDesc:
        count = length_of(starts, "starts")
        chosen = known_ints(axes) if axes else None if count is None else range(count)
        if chosen is None:
            return resized(x, (UNKNOWN,) * x.rank)
        lists = {
            "starts": starts,
            "ends": ends,
            "steps": steps or TensorDesc.of(np.ones(len(chosen), np.int64)),
        }
        values = [desc.integers or (UNKNOWN,) * len(chosen) for desc in lists.values()]
        for name, entries in zip(lists, values, strict=True):
            require_count(len(entries), len(chosen), name, "one entry for each axis that is sliced")
        sizes = list(x.dims)
        for axis, start, end, step in zip(axes_of(chosen, x.rank), *values, strict=True):
            sizes[axis] = _length(sizes[axis], start, end, step)
        return resized(x, tuple(sizes))

    def evaluate(
        self,
        site: Site,
        x: Array,
        starts: Array,
        ends: Array,
        axes: Array | None = None,
        steps: Array | None = None,
    ) -> Array:
        chosen = axes_of(range(starts.size) if axes is None else ints(axes), x.ndim)
        strides = (1,) * starts.size if steps is None else ints(steps)
        index = [slice(None)] * x.ndim
        for axis, start, end, step in zip(chosen, ints(starts), ints(ends), strides, strict=True):
            index[axis] = _slice(x.shape[axis], start, end, step)
        return x[tuple(index)]


def _slice(size: int, start: int, end: int, step: int) -> slice:
    """Python's rule, except that a backward slice from before the first element still takes that one."""
    return slice(max(start, -size), end, step)


def _length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    if step == 0:
        raise InferenceError("a step is 0", where="steps", expected="not 0", actual=0)
    if is_static(numbers := (size, start, end, step)):
        return len(range(numbers[0])[_slice(*numbers)])
    if not isinstance(step, int):
        return UNKNOWN
    if step > 0:
        first, stop = _place(start, size, 0, size), _place(end, size, 0, size)
    else:  # counted from 1, so that "before the first element" is no negative size
        first, stop = (
            _place(end, size, 0, size, shift=1),
            _place(start, size, smaller(1, size), size, shift=1),
        )
    is_ordered = first == 0 or stop == size or at_most(first, stop)
    return ceil_divide(stop - first if is_ordered else larger(stop - first, 0), abs(step))


def _place(index: Dim, size: Dim, low: Dim, high: Dim, shift: int = 0) -> Dim:
    """Where an index points, plus `shift`, kept from `low` to `high`. UNKNOWN if its sign is in doubt."""
    if isinstance(index, int) and abs(index) >= FAR:
        return high if index > 0 else low
    if index + shift == high:
        return high
    if at_most(0, index):
        return low if index + shift == low else smaller(index + shift, high)
    if at_most(index, -1):
        return size - smaller(-index - shift, size - low)
    return UNKNOWN


class Split(Op):
    """Cuts a tensor into parts along an axis: of given sizes, or as equal as can be."""

    family = Family.INDEXING
    traits = Trait.MOVES_DATA
    ranges = {"num_outputs": at_least(1), "split": at_least(0)}
    moved = {"split": "split"}
    formats = {"input": IMAGE_FORMATS}

    def infer(self, site: Site, x: TensorDesc, split: TensorDesc | None = None) -> list[TensorDesc]:
        axis = axis_of(site["axis"], x.rank)
        given = None
        if split and split.shape != (0,):
            given = split.integers or (UNKNOWN,) * site.output_count
        return [resized(x, with_size(x.dims, axis, size)) for size in _parts(site, x.dims[axis], given)]

    def evaluate(self, site: Site, x: Array, split: Array | None = None) -> tuple[Array, ...]:
        sizes = _parts(site, x.shape[site["axis"]], None if split is None else ints(split))
        assert is_static(sizes)
        return tuple(np.split(x, np.cumsum(sizes[:-1], dtype=np.int64), site["axis"]))


def _parts(site: Site, size: Dim, given: Shape | None) -> Shape:
    count = site.output_count
    if given:
        require_count(len(given), count, "split", "one size for each output")
        same_size(size, sum(given), "split", "the sum of the sizes", "The parts must make up the whole axis.")
        return given
    if site["num_outputs"] is None:
        return (divided(size, count, "input", "the size of the axis"),) * count
    same_size(count, site["num_outputs"], "num_outputs", "the number of outputs")
    part = ceil_divide(size, count)
    return (part,) * (count - 1) + (size - part * (count - 1),)
