"""Weights that a graph only names, and how they get their values when it is compiled."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from ..support.errors import MissingWeightsError
from .dtypes import Array
from .graph import Graph
from .tensor_desc import TensorDesc
from .weights import Weight, WeightPerCall


class ExternalWeight(Weight):
    """A name and a type. `bind` puts a real weight in its place before any pass sees it."""

    def __init__(self, name: str, desc: TensorDesc, align: int) -> None:  # no value, however small it is
        self.name, self.desc, self.align, self._depth = name, desc, align, 0

    def load(self, keep: bool = True) -> NoReturn:
        raise MissingWeightsError(f"the weight {self.name} has no value until the graph is compiled")

    def bound(self, read: Callable[[], Array]) -> Weight:
        return Weight(self.desc, lambda: _aligned(read(), self.align))

    def stand_in(self) -> Weight:
        """Values to compile with while the real ones are missing. No rule can take them for special ones."""
        if self.desc.dtype.is_float:
            return uniform_weight(self.desc, 0.25, 0.75, zlib.crc32(self.name.encode()))
        return Weight(self.desc, lambda: np.zeros(self.desc.sizes, self.desc.dtype.numpy))


def prefixed(weight: ExternalWeight, prefix: str) -> ExternalWeight:
    return ExternalWeight(prefix + weight.name, weight.desc, weight.align)


def uniform_weight(desc: TensorDesc, low: float, high: float, seed: int) -> Weight:
    def draw() -> Array:
        array = np.asarray(np.random.default_rng(seed).random(desc.sizes, np.float32))
        array *= high - low
        array += low
        return array

    return Weight(desc, draw)


def externals(graph: Graph) -> Iterator[ExternalWeight]:
    for node in graph.walk():
        for value in node.attrs.values():
            value = tuple(value.each) if isinstance(value, WeightPerCall) else value
            yield from (
                x for x in (value if isinstance(value, tuple) else [value]) if isinstance(x, ExternalWeight)
            )


def bind(graph: Graph, weights: dict[str, Weight]) -> Graph:
    """The graph with these weights in place of the external ones, at every depth."""

    def bound(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(bound, value))
        if isinstance(value, Graph):
            return bind(value, weights)
        if isinstance(value, WeightPerCall):
            return WeightPerCall(value.desc, value.prefixes, lambda prefix: bound(value.at(prefix)))
        return weights[value.name] if isinstance(value, ExternalWeight) else value

    nodes = {node.id: node.with_attrs(**{key: bound(x) for key, x in node.attrs.items()}) for node in graph}
    return replace(graph, nodes=nodes)


def _aligned(array: Array, align: int) -> Array:
    """The array itself, or else a copy that starts at a multiple of `align` bytes."""
    if array.flags.c_contiguous and array.flags.aligned and array.ctypes.data % align == 0:
        return array
    align = max(align, array.itemsize)
    space = np.empty(array.nbytes + align, np.uint8)
    start = -space.ctypes.data % align
    copy = space[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
