"""One handle for each distinct weight, however many steps hold it.

Ten dumps of a model then take the memory of one, and two weights are equal if they are the same object.
"""

import zlib
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..ir import Array, Format, Graph, Node, Weight
from ..support.errors import PasslensError

SAMPLE_BYTES = 1 << 12
CHUNK_BYTES = 1 << 18  # small enough for the processor's cache


class WeightPool:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, list[Weight]] = defaultdict(list)
        self._own: set[Weight] = set()

    def share(self, graph: Graph) -> Graph:
        """The same graph, with the first handle that was seen for each of its weights."""
        return replace(graph, nodes={node.id: self._node(node) for node in graph})

    def _node(self, node: Node) -> Node:
        attrs = {name: self._value(value, node.name) for name, value in node.attrs.items()}
        is_same = all(attrs[name] is value for name, value in node.attrs.items())
        return node if is_same else replace(node, attrs=attrs)

    def _value(self, value: Any, name: str) -> Any:
        if isinstance(value, Graph):
            return self.share(value)
        return self._weight(value, name) if isinstance(value, Weight) and value not in self._own else value

    def _weight(self, weight: Weight, name: str) -> Weight:
        data = _bytes_of(weight)
        # Whether a weight is called NCHW only depends on who reads it.
        desc = replace(weight.desc, format=Format.ND) if weight.desc.format is Format.NCHW else weight.desc
        alike = self._by_key[desc, name if data is None else _sample_hash(data)]
        for other in alike:
            known = _bytes_of(other)
            if data is None or known is None or _are_equal(data, known):
                return other
        alike.append(weight)
        self._own.add(weight)
        return weight


def _sample_hash(data: Array) -> int:
    """Of bytes from all over. The stride is odd, so that it does not meet the same byte of each element."""
    return zlib.crc32(data[:: len(data) // SAMPLE_BYTES | 1].tobytes())


def _are_equal(a: Array, b: Array) -> bool:
    chunks = (slice(start, start + CHUNK_BYTES) for start in range(0, len(a), CHUNK_BYTES))
    return len(a) == len(b) and all(np.array_equal(a[chunk], b[chunk]) for chunk in chunks)


def _bytes_of(weight: Weight) -> Array | None:
    """None for a weight that a dump has left out, which is then known by its name."""
    try:
        array = weight.load(keep=False)
    except PasslensError:
        return None
    if array.dtype.kind == "O":
        return np.frombuffer(repr(array.tolist()).encode(), np.uint8)
    return np.ravel(array).view(np.uint8)
