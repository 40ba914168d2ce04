"""L2: which bytes a kernel finds on the chip, and which cost DRAM's bandwidth."""

from collections import OrderedDict
from collections.abc import Collection, Hashable

from .device import Device
from .timing import Kernel, Traffic


def expected_traffic(kernel: Kernel, weights: Collection[int], device: Device) -> Traffic:
    """For a kernel on its own: weights come from DRAM, and activations are in L2 as far as they fit."""
    cold = sum(kernel.reads[index] for index in weights)
    warm = sum(kernel.reads) - cold
    return Traffic(cold + max(warm - device.l2_bytes, 0), max(kernel.written - device.l2_bytes, 0))


class Cache:
    """Keeps whole tensors, or parts of them, and drops the least recently used first."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._held: OrderedDict[Hashable, float] = OrderedDict()
        self._used = 0.0

    def missing(self, key: Hashable, nbytes: float) -> float:
        return max(nbytes - self._held.get(key, 0), 0)

    def put(self, key: Hashable, nbytes: float) -> None:
        self.drop(key)
        self._held[key] = min(nbytes, self._capacity)
        self._used += self._held[key]
        while self._used > self._capacity + 1:
            oldest = next(iter(self._held))
            excess = self._used - self._capacity
            if self._held[oldest] <= excess:
                self.drop(oldest)
            else:
                self._held[oldest] -= excess
                self._used -= excess

    def drop(self, key: Hashable) -> None:
        self._used -= self._held.pop(key, 0)
