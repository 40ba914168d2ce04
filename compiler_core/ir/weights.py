"""Constants, behind handles that compute nothing until a value is asked for.

Folding BatchNorm into a weight, casting it and packing it make three handles and touch no data, so
compile time does not grow with the weights.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from ..support.copying import replace
from ..support.errors import PasslensError
from ..support.limits import require_room
from .calls import current_prefix
from .dtypes import Array, DType
from .tensor_desc import SMALL, TensorDesc

CACHE_BYTES = 1 << 30
MAX_DEPTH = 64  # a longer chain of handles is computed at once, so that loading cannot exhaust the stack

_cache: LRUCache[object, Array] = LRUCache(CACHE_BYTES, getsizeof=lambda array: max(array.nbytes, 1))
_lock = threading.Lock()
_forgotten: list[object] = []  # keys of dead handles; the garbage collector must not touch the cache itself


class Weight:
    """A constant tensor. Two handles are equal only if they are the same handle."""

    files: tuple[Path, ...] = ()  # of ONNX's external data, from which its values come

    def __init__(
        self, desc: TensorDesc, compute: Callable[[], Array], depth: int = 0, files: tuple[Path, ...] = ()
    ) -> None:
        self.desc = desc
        self.files = files
        self._compute = compute
        self._depth = depth
        self._held: Array | None = None
        self._key = object()
        small = desc.elements <= SMALL
        if small or depth > MAX_DEPTH:
            self._hold(self._computed())
        else:
            weakref.finalize(self, _forgotten.append, self._key)
        known = small and desc.format.is_plain and desc.dtype is not DType.STRING
        self.desc = replace(desc, value=self._held if known else None)

    @staticmethod
    def of(array: Array) -> Weight:
        return Weight(TensorDesc.of(array), lambda: array)

    @staticmethod
    def derive(desc: TensorDesc, function: Callable[..., Array], sources: Sequence[Weight]) -> Weight:
        """The weight that `function` makes of the sources' values."""
        if shared := next((each for each in sources if isinstance(each, WeightPerCall)), None):

            def derived(prefix: str) -> Weight:
                return Weight.derive(desc, function, [each.at(prefix) for each in sources])

            return WeightPerCall(desc, shared.prefixes, derived)
        depth = 1 + max((source._depth for source in sources), default=0)
        files = tuple(dict.fromkeys(file for source in sources for file in source.files))
        return Weight(desc, lambda: function(*(source.load(keep=False) for source in sources)), depth, files)

    def at(self, prefix: str) -> Weight:
        """The weight that the call with this prefix sees."""
        return self

    @property
    def each(self) -> list[Weight]:
        """Itself or, if it differs from call to call, that of each call."""
        return [self]

    def lowered(self, desc: TensorDesc) -> Weight:
        """This weight rounded to the dtype of `desc` and packed into its format."""
        own = self.desc
        return Weight.derive(desc, lambda x: desc.pack(own.unpack(x).astype(desc.dtype.numpy)), [self])

    def load(self, keep: bool = True) -> Array:
        """The values, read-only. `keep=False` leaves the cache to those that will be wanted again."""
        if self._held is not None:
            return self._held
        with _lock:
            while _forgotten:
                _cache.pop(_forgotten.pop(), None)
            array = _cache.get(self._key)
        if array is None:
            array = self._computed()
            if keep and array.nbytes <= CACHE_BYTES:
                with _lock:
                    _cache[self._key] = array
        return array

    def unpacked(self) -> Array:
        """The values in the source's order, without the padding of their format."""
        return self.desc.unpack(self.load(keep=False))

    def sample(self) -> Array | None:
        """Some thousands of elements from all over; None if the whole would have to be computed for that."""
        if self._depth:
            return None
        flat = self.load(keep=False).reshape(-1)
        starts = range(0, flat.size + 1, flat.size // 16 + 256)
        return np.concatenate([flat[start : start + 256] for start in starts])

    @cached_property
    def range(self) -> tuple[float, float]:
        """The least and the greatest element; NaN if any element is."""
        array = self.desc.unpack(self.load(keep=False))
        return (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)

    def _computed(self) -> Array:
        require_room(self.desc.nbytes, "a constant")
        with np.errstate(all="ignore"):
            array = np.asarray(self._compute()).astype(self.desc.dtype.numpy, copy=False).view()
        if array.shape != self.desc.shape:
            raise ValueError(f"a constant described as {self.desc} has the shape {array.shape}")
        array.flags.writeable = False
        return array

    def _hold(self, array: Array) -> None:
        self._held, self._depth = array, 0
        self._compute = lambda: array  # lets go of the sources

    def __repr__(self) -> str:
        return f"Weight({self.desc})"


class WeightPerCall(Weight):
    """A weight in a subgraph's body, which is another one for each prefix that the subgraph is called with.

    Passes fold, cast and pack it like any weight, once for all calls. They never see its elements.
    """

    def __init__(self, desc: TensorDesc, prefixes: Sequence[str], make: Callable[[str], Weight]) -> None:
        self.desc, self.prefixes = replace(desc, value=None), prefixes
        self._make = cache(make)

    def at(self, prefix: str) -> Weight:
        return self._make(prefix)

    @property
    def each(self) -> list[Weight]:
        return [self.at(prefix) for prefix in self.prefixes]

    def load(self, keep: bool = True) -> Array:
        prefix = current_prefix()
        if prefix is None:
            raise PasslensError("a subgraph's weight differs from call to call, and has no one value")
        return self.at(prefix).load(keep)

    def sample(self) -> Array | None:
        samples = [sample for weight in self.each if (sample := weight.sample()) is not None]
        return np.concatenate(samples) if samples else None

    @cached_property
    def range(self) -> tuple[float, float]:
        ends = np.array([weight.range for weight in self.each])
        return float(ends.min()), float(ends.max())
