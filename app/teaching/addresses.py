"""Where each element of a tensor lies in a format.

No formula stands here. The elements are numbered, packed by the compiler's own `pack`, and looked for.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from compiler_core.ir import Array, DType, Format, TensorDesc
from compiler_core.ir.dims import format_shape
from compiler_core.ir.formats import pack, packed_shape
from compiler_core.support.errors import PasslensError

MOST_ELEMENTS = 1 << 22  # as stored
DTYPES = {str(each): each for each in (DType.FLOAT16, DType.FLOAT32, DType.INT8)}
AXES = {
    Format.NCHW: ("N", "C", "H", "W"),
    Format.NHWC: ("N", "H", "W", "C"),
    Format.NC1HWC0: ("N", "C1", "H", "W", "C0"),
    Format.FRACTAL_Z: ("C1·H·W", "N1", "N0", "C0"),
    Format.FRACTAL_NZ: ("N", "C", "W1", "H1", "H0", "W0"),
}
CHANNELS = 1  # the axis


@dataclass(frozen=True)
class Addresses:
    """All in elements, not bytes."""

    stored_shape: tuple[int, ...]
    of: Array  # in the tensor's own shape: the address of each element

    @property
    def stored(self) -> int:
        return prod(self.stored_shape)

    @property
    def padding(self) -> int:
        return self.stored - self.of.size

    @property
    def spans(self) -> Array:
        """For each position, how much memory lies from its first channel to its last, both included."""
        spans: Array = np.ptp(self.of, axis=CHANNELS).astype(np.int64) + 1
        return spans


@lru_cache(maxsize=len(AXES))
def addresses(shape: tuple[int, ...], format: Format, dtype: DType) -> Addresses:
    if max(prod(shape), TensorDesc(dtype, packed_shape(shape, format, dtype)).elements) > MOST_ELEMENTS:
        raise PasslensError(f"{format_shape(shape)} takes over {MOST_ELEMENTS:,} elements in {format}")
    numbers = np.arange(1, prod(shape) + 1, dtype=np.int32).reshape(shape)  # padding is 0
    if dtype.bits == 8:  # its blocks are wider, so the numbers go through a byte at a time
        planes = [pack((numbers >> shift).astype(np.uint8), format) for shift in (0, 8, 16)]
        packed = sum(plane.astype(np.int32) << 8 * index for index, plane in enumerate(planes))
    else:
        packed = pack(numbers, format)
    found = np.zeros(numbers.size + 1, np.int32)
    found[np.ravel(packed)] = np.arange(np.size(packed))
    return Addresses(np.shape(packed), found[1:].reshape(shape))


def four_numbers(text: str, what: str, example: str) -> tuple[int, ...]:
    words = re.split(r"[\s,x×*]+", text.strip().strip("[]()").strip().lower())
    if len(words) != 4 or not all(re.fullmatch("[0-9]{1,9}", each) for each in words):
        raise PasslensError(f"{what} is four whole numbers such as {example}, not {text[:40]!r}")
    return tuple(map(int, words))


def read_shape(text: str) -> tuple[int, ...]:
    shape = four_numbers(text, "a shape", "1×3×2×2")
    if 0 in shape:
        raise PasslensError(f"{format_shape(shape)} has no elements")
    return shape


def read_element(text: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    element = four_numbers(text, "an element", "0, 2, 1, 0")
    for axis, index, size in zip("nchw", element, shape, strict=True):
        if index >= size:
            raise PasslensError(f"{axis} runs from 0 to {size - 1} in {format_shape(shape)}, not to {index}")
    return element
