"""GE's descriptors and weights, as ours."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

import numpy as np

from compiler_core.ir import UNKNOWN, Array, DType, Format, Shape, TensorDesc, Weight
from compiler_core.ir.tensor_desc import SMALL
from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import MOST_AXES

from ..recorded_kernels import UnreadableTensorError
from .enums import STORED_DTYPES, dtype_name
from .file_spans import FileSpan
from .layouts import is_blocked, unpacked

UNKNOWN_RANK = -2
RESERVED = "FORMAT_RESERVED"  # the layout of an optional input that is not used

_ALIASES = {
    "FLOAT": "FLOAT32",
    "DOUBLE": "FLOAT64",
    "BF16": "BFLOAT16",
}


@cache
def dtype_named(name: str) -> DType:
    """A type that ONNX lacks, such as DT_QINT8 or DT_RESOURCE, becomes an extra member under GE's name."""
    name = name.upper().removeprefix("DT_")
    if name.isascii() and name.isdigit() and len(name) < 10:  # as bytes have it, or text for a new type
        name = dtype_name(int(name), STORED_DTYPES).removeprefix("DT_")
    name = _ALIASES.get(name, f"DT_{name}" if name.isdigit() else name)
    if name in DType.__members__:
        return DType[name]
    width = re.search(r"(?:INT|FLOAT|COMPLEX)([0-9]{1,3})", name)
    extra = object.__new__(DType)
    extra._name_, extra._value_ = name, (0, "void", name.lower(), int(width[1]) if width else 8)
    DType.__init__(extra, *extra._value_)
    return extra


@cache
def format_named(name: str) -> Format:
    """A layout that we cannot pack, such as HWCN or NDC1HWC0, becomes an extra member under GE's name."""
    name = name if re.fullmatch("FORMAT_[0-9]+", name) else name.removeprefix("FORMAT_") or "ND"
    if name in Format.__members__:
        return Format[name]
    extra = str.__new__(Format, name)
    extra._name_ = extra._value_ = name
    return extra


def _shape(dims: Sequence[int]) -> Shape | None:
    return None if UNKNOWN_RANK in dims else tuple(size if size >= 0 else UNKNOWN for size in dims)


def describe(
    dtype: str,
    dims: Sequence[int],
    layout: str,
    origin_dtype: str = "",
    origin_dims: Sequence[int] | None = None,
    origin_layout: str = "",
) -> TensorDesc:
    """What the dump does not say of the origin is taken from the stored tensor, if that can tell."""
    stored = TensorDesc(dtype_named(dtype), _shape(dims), format_named(layout))
    if origin_dims is None or (dims and not origin_dims):  # an empty origin shape is one not yet set
        origin_dims = [UNKNOWN_RANK] if is_blocked(stored.format) else dims
    if origin_layout.removeprefix("FORMAT_") in ("", "RESERVED"):
        origin_layout = "ND" if is_blocked(stored.format) and layout != RESERVED else layout
    origin = TensorDesc(
        stored.dtype if origin_dtype in ("", "DT_UNDEFINED", "RESERVED") else dtype_named(origin_dtype),
        _shape(origin_dims),
        format_named(origin_layout),
    )
    if origin == stored or stored.format == "RESERVED":
        return stored
    return TensorDesc(stored.dtype, stored.shape, stored.format, origin)


def desc_text(desc: TensorDesc) -> str:
    """With its layout even where that is a plain one, as NCHW against NHWC can be all that differs."""
    return f"{desc} {desc.format}" if desc.format.is_plain else str(desc)


class DumpedWeight(Weight):
    """A weight of which the dump may hold only the descriptor."""

    def __init__(self, desc: TensorDesc, data: bytes | FileSpan) -> None:
        dtype = desc.dtype
        is_whole = (
            desc.is_static
            and desc.rank <= MOST_AXES
            and dtype.numpy.kind != "O"
            and dtype.numpy.itemsize * 8 == dtype.bits
        )
        self.desc, self._data = desc, data if is_whole and len(data) == desc.nbytes else None
        self._why = "its bytes in the dump do not fit its descriptor" if data else "left out of the dump"
        shown = self._data is not None and 0 < desc.elements <= SMALL and not is_blocked(desc.format)
        value = self.load() if shown else None
        self.desc = TensorDesc(dtype, desc.shape, desc.format, desc.lowered_from, value=value)

    def load(self, keep: bool = True) -> Array:
        if self._data is None:
            raise PasslensError(self._why)
        data = self._data.read() if isinstance(self._data, FileSpan) else self._data
        return np.frombuffer(data, self.desc.dtype.numpy).reshape(self.desc.sizes)

    def unpacked(self) -> Array:
        """As it is stored, if its format is not one that we can undo."""
        array, origin = self.load(), self.desc.origin
        with suppress(UnreadableTensorError):
            return unpacked(
                array, self.desc.format, origin.sizes if origin.is_static else None, origin.format
            )
        return array

    def sample(self) -> Array | None:
        return (flat := self.load().ravel())[:: flat.size // 4096 | 1]

    @cached_property
    def range(self) -> tuple[float, float]:
        """Of the stored elements, padding included: we cannot unpack each of GE's layouts."""
        array = self.load()
        return (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
