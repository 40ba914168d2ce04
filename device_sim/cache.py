"""L2: which bytes a kernel finds on the chip, and which cost DRAM's bandwidth."""

from collections import OrderedDict
from collections.abc import Collection, Hashable

from compiler_core.target import CUBE

from .device import Device
from .timing import Kernel, Traffic


def expected_traffic(kernel: Kernel, weights: Collection[int], device: Device) -> Traffic:
    """For a kernel on its own: weights come from DRAM, and activations are in L2 as far as they fit."""
    cold = sum(kernel.reads[index] for index in weights)
    warm = sum(kernel.reads) - cold
    spill = device.memory.l2_spill if kernel.unit == CUBE else 1
    read, written = (max(each - device.l2_bytes, 0) * spill for each in (warm, kernel.written))
    return Traffic(cold + read, written)


class Cache:
    """Keeps tensors, or parts of them. To make room it writes back those that were used longest ago."""

    def __init__(self, capacity: float) -> None:
        self._free = self._capacity = int(capacity)
        self._held: OrderedDict[Hashable, int] = OrderedDict()
        self._unsaved: set[Hashable] = set()  # results that DRAM has no copy of

    def missing(self, key: Hashable, nbytes: int) -> int:
        return max(nbytes - self._held.get(key, 0), 0)

    def put(self, key: Hashable, nbytes: int, is_result: bool = False) -> int:
        """Returns how many bytes had to be written to DRAM."""
        kept = min(max(nbytes, self._held.get(key, 0)), self._capacity)
        written = max(nbytes - kept, 0) if is_result else 0
        self._free += self._held.pop(key, 0)
        while self._free < kept:
            oldest, size = next(iter(self._held.items()))
            evicted = min(size, kept - self._free)
            written += evicted if oldest in self._unsaved else 0
            self._held[oldest] -= evicted
            self._free += evicted
            if evicted == size:
                self.drop(oldest)
        self._held[key] = kept
        self._free -= kept
        if is_result:
            self._unsaved.add(key)
        return written

    def drop(self, key: Hashable) -> None:
        """For a dead tensor. Its buffer will be overwritten, so it is never written back."""
        self._free += self._held.pop(key, 0)
        self._unsaved.discard(key)
