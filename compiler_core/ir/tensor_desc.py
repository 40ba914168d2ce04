"""TensorDesc: what is known about a tensor without running the graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod

from ..support.copying import replace
from .dims import Dim, Shape, format_shape, is_static
from .dtypes import Array, DType
from .formats import Format, pack, packed_shape, unpack

SMALL = 1024  # up to this many elements, a value known at compile time is kept in its descriptor


@dataclass(frozen=True, slots=True)
class TensorDesc:
    """A tensor as it is stored and, once precision or layout has lowered it, as it was before."""

    dtype: DType
    shape: Shape | None  # None: even the rank is unknown
    format: Format = Format.ND
    lowered_from: TensorDesc | None = None
    groups: int = 1  # FRACTAL_Z packs a grouped convolution's weights differently
    # What holds the tensors, outermost first: ("sequence",), ("optional", "sequence"). The other
    # fields then describe the elements.
    container: tuple[str, ...] = ()
    # The elements, if few and known. An array of Python objects holds sizes, some of them symbolic.
    value: Array | None = field(default=None, compare=False, repr=False)
    # Only a framework with strided tensors gives these.
    strides: Shape = field(default=(), repr=False)
    device: str = field(default="", repr=False)
    layout: str = field(default="", repr=False)  # XLA's: the axes from minor to major, as in "{0,1}"

    @staticmethod
    def of(array: Array) -> TensorDesc:
        dtype = DType.from_numpy(array.dtype)
        keep = array.size <= SMALL and dtype is not DType.STRING
        return TensorDesc(dtype, array.shape, value=array if keep else None)

    @property
    def origin(self) -> TensorDesc:
        """The dtype, shape and format from before lowering."""
        return self.lowered_from or self

    @property
    def logical(self) -> TensorDesc:
        """The tensor as an op sees it: unpacked, but in its present dtype."""
        if self.lowered_from is None:
            return self
        return TensorDesc(self.dtype, self.origin.shape, self.origin.format, value=self.value)

    def lower(self, dtype: DType | None = None, format: Format | None = None, groups: int = 1) -> TensorDesc:
        """The same tensor stored in another dtype or format."""
        origin = self.origin if self.origin.value is None else replace(self.origin, value=None)
        dtype = dtype or self.dtype
        if format is None:
            format, groups = self.format, self.groups
        if format.is_plain:
            same = dtype is origin.dtype
            return origin if same else replace(origin, dtype=dtype, lowered_from=origin)
        groups = groups if format is Format.FRACTAL_Z else 1
        return TensorDesc(dtype, packed_shape(origin.dims, format, dtype, groups), format, origin, groups)

    @property
    def dims(self) -> Shape:
        """The shape, for code that cannot go on without a rank."""
        if self.shape is None:
            raise ValueError("the tensor's rank is unknown")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_static(self) -> bool:
        return not self.container and is_static(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for code that cannot go on without numbers."""
        if not is_static(self.shape):
            raise ValueError(f"the shape {format_shape(self.shape)} is not known in full")
        return self.shape

    @property
    def elements(self) -> int:
        return prod(self.sizes)

    @property
    def nbytes(self) -> int:
        return -(-self.elements * self.dtype.bits // 8)

    @property
    def padding_bytes(self) -> int:
        return self.nbytes - self.logical.nbytes

    @property
    def constant(self) -> Array | None:
        """The elements, if all are known numbers."""
        return None if self.value is None or self.value.dtype == object else self.value

    @property
    def integers(self) -> tuple[Dim, ...] | None:
        """The elements of a small integer tensor, flattened; some may be symbolic."""
        return None if self.value is None else tuple(self.value.ravel().tolist())

    def with_shape(self, shape: Shape | None) -> TensorDesc:
        """A plain tensor of the same dtype."""
        return TensorDesc(self.dtype, shape)

    def pack(self, array: Array) -> Array:
        return pack(array, self.format, self.groups)

    def unpack(self, array: Array) -> Array:
        return array if self.format.is_plain else unpack(array, self.format, self.origin.sizes, self.groups)

    def __str__(self) -> str:
        text = f"{self.dtype.short} {format_shape(self.shape)}"
        if not self.format.is_plain:
            text += f" {self.format}"
        if self.layout:
            text += f" {self.layout}"
        for container in reversed(self.container):
            text = f"{container}({text})"
        return text
