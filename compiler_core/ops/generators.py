"""Ops that read a tensor's shape, or make a tensor from sizes."""

from typing import Any

import numpy as np

from ..ir import UNKNOWN, Array, Dim, DType, TensorDesc
from ..ir.dims import ceil_divide, product
from ..metadef import Family, InferenceError, Op, Site, Trait
from .operands import axis_of, dtype_of, ints, length_of, require_rank, require_scalar, require_shape
from .sizes import larger


class Shape(Op):
    """The sizes of a tensor's axes."""

    family = Family.SHAPE
    traits = Trait.READS_SHAPE

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return TensorDesc(DType.INT64, (len(x.dims[site["start"] : site["end"]]),))

    def evaluate(self, site: Site, x: Array) -> Array:
        return np.array(x.shape[site["start"] : site["end"]], np.int64)

    def propagate(self, site: Site, x: TensorDesc) -> Array:
        return np.array(x.dims[site["start"] : site["end"]], object)


class Size(Op):
    """The number of a tensor's elements."""

    family = Family.SHAPE
    traits = Trait.READS_SHAPE

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return TensorDesc(DType.INT64, ())

    def evaluate(self, site: Site, x: Array) -> Array:
        return np.array(x.size, np.int64)

    def propagate(self, site: Site, x: TensorDesc) -> Array:
        return np.array(product(x.dims), object)


class ConstantOfShape(Op):
    """A tensor of a given shape, filled with one value."""

    family = Family.SHAPE

    def infer(self, site: Site, shape: TensorDesc) -> TensorDesc:
        value = site["value"] and site["value"].desc
        require_scalar(value, "value")
        rank = length_of(shape, "input")
        sizes = None if rank is None else shape.integers or (UNKNOWN,) * rank
        return TensorDesc(value.dtype if value else DType.FLOAT32, sizes)

    def evaluate(self, site: Site, shape: Array) -> Array:
        return np.full(ints(shape), site["value"].load().reshape(()) if site["value"] else np.float32(0))


class Range(Op):
    """The numbers from start up to limit, in steps of delta."""

    family = Family.SHAPE

    def infer(self, site: Site, start: TensorDesc, limit: TensorDesc, delta: TensorDesc) -> TensorDesc:
        for name, desc in (("start", start), ("limit", limit), ("delta", delta)):
            require_scalar(desc, name)
        if start.value is None or limit.value is None or delta.constant is None:
            return start.with_shape((UNKNOWN,))
        return start.with_shape((_steps(start.value.item(), limit.value.item(), delta.constant.item()),))

    def evaluate(self, site: Site, start: Array, limit: Array, delta: Array) -> Any:
        return start.item() + np.arange(_steps(start.item(), limit.item(), delta.item())) * delta.item()


def _steps(start: Any, limit: Any, delta: float) -> Any:
    if delta == 0:
        raise InferenceError("delta is 0, so the range never ends", where="delta", expected="not 0", actual=0)
    if isinstance(delta, float):
        return max(int(np.ceil((limit - start) / delta)), 0)
    return ceil_divide(larger(limit - start if delta > 0 else start - limit, 0), abs(delta))


class EyeLike(Op):
    """A matrix of the input's shape, with ones on a diagonal."""

    family = Family.SHAPE

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        require_rank(x, "input", 2)
        return TensorDesc(dtype_of(site, "dtype", x.dtype), x.shape)

    def evaluate(self, site: Site, x: Array) -> Array:
        return np.eye(x.shape[0], x.shape[1], site["k"], bool)


class OneHot(Op):
    """Adds an axis that is "on" at each index, and "off" elsewhere."""

    family = Family.INDEXING

    def infer(self, site: Site, indices: TensorDesc, depth: TensorDesc, values: TensorDesc) -> TensorDesc:
        require_scalar(depth, "depth")
        require_shape(values, "values", (2,), 'It holds the "off" value and the "on" value.')
        axis = axis_of(site["axis"], indices.rank + 1)
        size: Dim = UNKNOWN if depth.integers is None else depth.integers[0]
        size = int(size) if isinstance(size, float) else size
        return values.with_shape((*indices.dims[:axis], size, *indices.dims[axis:]))

    def evaluate(self, site: Site, indices: Array, depth: Array, values: Array) -> Any:
        size, positions = int(depth.item()), indices.astype(np.int64)
        is_on = np.where(positions < 0, positions + size, positions)[..., None] == np.arange(size)
        return values[np.moveaxis(is_on, -1, site["axis"]).astype(np.intp)]
