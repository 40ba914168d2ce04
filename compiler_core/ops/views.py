"""Ops that give a tensor another shape and leave its elements where they are."""

from math import prod

import numpy as np

from ..ir import UNKNOWN, Array, Shape, TensorDesc
from ..ir.dims import format_shape, is_static, product, surely_differ
from ..metadef import Family, InferenceError, Op, Site, Trait, Value
from .operands import FLAG, axes_of, axis_of, ints, known_ints, length_of, same_size
from .sizes import at_most


class _View(Op):
    family = Family.SHAPE
    traits = Trait.VIEW | Trait.MOVES_DATA


class Identity(_View):
    """Its input, unchanged."""

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return x

    def evaluate(self, site: Site, x: Value) -> Value:
        return x


class Reshape(_View):
    """The same elements in another shape. In it, 0 keeps the input's size and -1 takes what is left."""

    ranges = {"allowzero": FLAG}

    def infer(self, site: Site, x: TensorDesc, shape: TensorDesc) -> TensorDesc:
        rank = length_of(shape, "shape")
        if shape.integers is not None:
            return x.with_shape(_reshaped(x.dims, shape.integers, site["allowzero"]))
        if rank == 1:
            return x.with_shape((product(x.dims),))
        return x.with_shape(None if rank is None else (UNKNOWN,) * rank)

    def evaluate(self, site: Site, x: Array, shape: Array) -> Array:
        sizes = _reshaped(x.shape, ints(shape), site["allowzero"])
        assert is_static(sizes)
        return x.reshape(sizes)


def _reshaped(shape: Shape, target: Shape, allow_zero: bool) -> Shape:
    """A symbolic entry is taken not to be the 0 that copies a size: that needs an empty tensor."""

    def wrong(problem: str, expected: object = "") -> InferenceError:
        message = f"{format_shape(shape)} cannot be reshaped to {list(target)}: {problem}"
        hint = (
            "The target may be fixed to the input size that the model was exported with." if expected else ""
        )
        return InferenceError(message, where="shape", expected=expected, actual=list(target), hint=hint)

    if target.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in target):
        raise wrong("only one entry may be negative, and it must be -1")
    if not allow_zero and 0 in target[len(shape) :]:
        raise wrong("a 0 copies a size, but the input has no such axis")
    sizes = [shape[axis] if size == 0 and not allow_zero else size for axis, size in enumerate(target)]
    total = product(shape)
    if -1 not in sizes:
        if surely_differ(total, product(sizes)):
            raise wrong(f"it has {total} elements, not {product(sizes)}", f"{total} elements")
        doubtful = [size not in shape and not at_most(0, size) for size in sizes]  # these could be -1
        if total == product(sizes) or not any(doubtful):
            return tuple(sizes)
        if sum(doubtful) > 1:
            return tuple(UNKNOWN if doubt else size for size, doubt in zip(sizes, doubtful, strict=True))
        sizes[doubtful.index(True)] = -1
    rest = product(size for size in sizes if size != -1)
    if rest == 0 and total == 0 and not allow_zero:  # the empty axes cancel, as in ONNX Runtime
        total, rest = product(filter(None, shape)), -product(filter(None, sizes))
    if rest == 0 or (isinstance(total, int) and isinstance(rest, int) and total % rest):
        raise wrong(f"its {total} elements are not a multiple of {rest}", f"{total} elements")
    return tuple(total // rest if size == -1 else size for size in sizes)


class Flatten(_View):
    """A matrix whose rows are the axes before `axis`, and whose columns are the rest."""

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        axis = x.rank if site["axis"] == x.rank else axis_of(site["axis"], x.rank)
        return x.with_shape((product(x.dims[:axis]), product(x.dims[axis:])))

    def evaluate(self, site: Site, x: Array) -> Array:
        return x.reshape(prod(x.shape[: site["axis"]]), prod(x.shape[site["axis"] :]))


class Squeeze(_View):
    """Removes axes of size 1: those named, or else all."""

    moved = {"axes": "axes"}

    def infer(self, site: Site, x: TensorDesc, axes: TensorDesc | None = None) -> TensorDesc:
        count = length_of(axes, "axes") if axes else 0
        if axes is None or count == 0:
            is_sure = all(isinstance(size, int) or at_most(2, size) for size in x.dims)
            return x.with_shape(tuple(size for size in x.dims if size != 1) if is_sure else None)
        if (known := known_ints(axes)) is None:
            return x.with_shape(None if count is None else (UNKNOWN,) * (x.rank - count))
        removed = {axis_of(axis, x.rank, "axes") for axis in known}
        for axis in removed:
            same_size(
                1, x.dims[axis], "data", f"the size of axis {axis}", "Only an axis of size 1 can be removed."
            )
        return x.with_shape(tuple(size for axis, size in enumerate(x.dims) if axis not in removed))

    def evaluate(self, site: Site, x: Array, axes: Array | None = None) -> Array:
        if axes is None or not axes.size:
            return x.squeeze()
        return x.squeeze(tuple({axis_of(axis, x.ndim, "axes") for axis in ints(axes)}))


class Unsqueeze(_View):
    """Inserts axes of size 1."""

    moved = {"axes": "axes"}

    def infer(self, site: Site, x: TensorDesc, axes: TensorDesc) -> TensorDesc:
        count, known = length_of(axes, "axes"), known_ints(axes)
        if known is None:
            return x.with_shape(None if count is None else (UNKNOWN,) * (x.rank + count))
        sizes = list(x.dims)
        for axis in sorted(axes_of(known, x.rank + len(known))):
            sizes.insert(axis, 1)
        return x.with_shape(tuple(sizes))

    def evaluate(self, site: Site, x: Array, axes: Array) -> Array:
        return np.expand_dims(x, ints(axes))
