"""Tensors as the arena holds them: their bytes, and where those that are still needed lie."""

import bisect

import numpy as np

from compiler_core.ir import Array, Ref, TensorDesc


def to_bytes(array: Array, desc: TensorDesc) -> Array:
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if desc.dtype.bits >= 8:
        return data
    # NumPy spends a byte on each narrow element, and the device does not.
    bits = np.unpackbits(data[:, None], axis=1, count=desc.dtype.bits, bitorder="little")
    return np.packbits(bits, bitorder="little")


def from_bytes(data: Array, desc: TensorDesc) -> Array:
    if desc.dtype.bits < 8:
        bits = np.unpackbits(data, count=desc.elements * desc.dtype.bits, bitorder="little")
        data = np.packbits(bits.reshape(-1, desc.dtype.bits), axis=1, bitorder="little")
    return data.flatten().view(desc.dtype.numpy).reshape(desc.sizes)


class LiveSpans:
    """The bytes of each tensor that has yet to be read. They overlap only after a fault."""

    def __init__(self) -> None:
        self.spans: dict[Ref, tuple[int, int]] = {}
        self._by_end: list[tuple[int, Ref]] = []  # empty tensors are left out

    def add(self, ref: Ref, start: int, end: int) -> None:
        self.spans[ref] = start, end
        if start < end:
            bisect.insort(self._by_end, (end, ref))

    def drop(self, ref: Ref) -> None:
        start, end = self.spans.pop(ref, (0, 0))
        if start < end:
            del self._by_end[bisect.bisect_left(self._by_end, (end, ref))]

    def within(self, start: int, end: int) -> Ref | None:
        at = bisect.bisect_right(self._by_end, start, key=lambda each: each[0])
        return next(
            (ref for _, ref in self._by_end[at : at + 1] if max(start, self.spans[ref][0]) < end), None
        )
