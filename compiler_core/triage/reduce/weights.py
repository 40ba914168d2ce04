"""Replaces a case's weights with random ones, so that it can be handed on."""

import hashlib
from dataclasses import replace

import numpy as np

from compiler_core.ir import Array, Graph, Node, Weight

from .cuts import ReductionCase

FEW = 8  # up to this many integers are sizes, axes or zero points
SCALED = ("Resize", "Upsample")  # their float inputs decide a shape


class Randomizer:
    """Equal weights get equal replacements, also across the two graphs of a pair."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._replacements: dict[bytes, Weight] = {}
        self._found: list[set[bytes]] = []  # for each graph

    @property
    def count(self) -> int:
        return len(self._replacements)

    @property
    def is_shared(self) -> bool:
        """Whether all graphs have the same weights. If not, random ones would make them differ anyway."""
        return all(each == self._found[0] for each in self._found)

    def case(self, case: ReductionCase) -> ReductionCase:
        graphs = []
        for graph in case.graphs:
            self._found.append(set())
            graphs.append(self._graph(graph))
        return replace(case, graphs=tuple(graphs))

    def _graph(self, graph: Graph) -> Graph:
        spared = {ref.node for node in graph if node.op in SCALED for ref in node.inputs[1:] if ref}
        return replace(
            graph, nodes={node.id: node if node.id in spared else self._node(node) for node in graph}
        )

    def _node(self, node: Node) -> Node:
        bodies = {name: self._graph(body) for name, body in node.bodies.items()}
        weights = {name: self._weight(x) for name, x in node.attrs.items() if isinstance(x, Weight)}
        return node.with_attrs(**bodies, **weights)

    def _weight(self, weight: Weight) -> Weight:
        """A scalar, such as an epsilon or an exponent, is part of the structure, as are wide integers."""
        dtype, elements = weight.desc.dtype, weight.desc.elements
        if not (elements > 1 if dtype.is_float else dtype.is_integer and dtype.bits <= 8 and elements > FEW):
            return weight
        array = weight.load()
        if (array == array.flat[0]).all():  # a scalar, repeated
            return weight
        key = hashlib.sha256(f"{weight.desc}".encode() + array.tobytes()).digest()
        self._found[-1].add(key)
        if key not in self._replacements:
            self._replacements[key] = Weight.of(self._like(array, dtype.is_float))
        return self._replacements[key]

    def _like(self, array: Array, is_float: bool) -> Array:
        """With the same mean, spread and range, so that a variance stays positive and a scale small."""
        wide = array.astype(np.float64)
        finite = np.isfinite(wide)  # the infinities of a mask stay where they are
        if not finite.any():
            return array
        known = wide[finite]
        samples = self._random.normal(known.mean(), known.std(), array.shape)
        low, span = known.min(), known.max() - known.min()
        if span:  # reflected at the ends, as clipping would repeat the two real extremes
            samples = low + span - np.abs((samples - low) % (2 * span) - span)
        return np.where(finite, samples if is_float else samples.round(), wide).astype(array.dtype)
