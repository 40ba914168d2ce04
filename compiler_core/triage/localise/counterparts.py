"""Which tensors of an earlier graph a tensor may stand for. Only their values can tell whether it does."""

import bisect
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

import numpy as np

from compiler_core.ir import Array, DType, Graph, Node, Ref
from compiler_core.metadef import Value

from ..regions.terms import Term, TermOutput

CONVERSIONS = ("Cast", "TransData", "QuantizeLinear", "DequantizeLinear")
ALIKE = 1e-4  # tensors whose samples add up to within this share are worth comparing
MOST_ALIKE = 8
SAMPLE = 512  # elements


def hints(before: Graph, after: Graph, names: Mapping[Ref, str] | None = None) -> dict[Ref, list[Ref]]:
    """By structure, the likeliest first: the output that it is, its name, its readers' and its maker's."""
    found: dict[Ref, dict[Ref, None]] = defaultdict(dict)
    named = {name: ref for node in before.operators for ref, name in _tensors(node)}
    for node in after.output_nodes:
        if node.id in before.nodes:
            found[_first(node)][_first(before[node.id])] = None
    for node in after.operators:
        for ref, name in _tensors(node):
            if was := named.get(names.get(ref, name) if names else name):
                found[ref][was] = None
    pairs = [(before[node.id], node) for node in after.operators if node.id in before.nodes]
    for was_node, node in pairs:
        if (was_node.op, len(was_node.inputs)) == (node.op, len(node.inputs)):
            for old, new in zip(was_node.inputs, node.inputs, strict=True):
                if old and new and before[old.node].is_operator:
                    found[new][old] = None
    for was_node, _ in pairs:
        for ref, _name in _tensors(was_node) if was_node.is_operator else ():
            found[ref][ref] = None
    return {ref: list(each) for ref, each in found.items()}


def _first(node: Node) -> Ref:
    return next(filter(None, node.inputs))


def _tensors(node: Node) -> list[tuple[Ref, str]]:
    return [(Ref(node.id, index), name) for index, name in enumerate(node.tensor_names) if name]


class Lookalikes:
    """Finds tensors by their values, for a node that has kept neither its name nor its readers."""

    def __init__(self) -> None:
        self._by_shape: dict[tuple[int, ...], list[tuple[float, TermOutput]]] = defaultdict(list)
        self._seen: set[Term] = set()

    def __call__(self, term: Term, outputs: list[Value]) -> None:
        for index, value in enumerate(() if term in self._seen else outputs):
            if is_telling(value):
                entry = _fingerprint(value), TermOutput(term, index)
                bisect.insort(self._by_shape[value.shape], entry, key=lambda each: each[0])
        self._seen.add(term)

    def of(self, value: Value) -> list[TermOutput]:
        if not is_telling(value):
            return []
        entries, size = self._by_shape.get(value.shape, []), _fingerprint(value)
        start = bisect.bisect_left(entries, size * (1 - ALIKE), key=lambda each: each[0])
        return [x for other, x in entries[start : start + MOST_ALIKE] if other <= size * (1 + ALIKE)]


def is_telling(value: Value) -> bool:
    """Sizes, masks, indices and uniform tensors are too often equal by chance."""
    if not isinstance(value, np.ndarray) or not value.size:
        return False
    if not DType.from_numpy(value.dtype).is_float and value.dtype not in (np.int8, np.uint8):
        return False
    sample = _sample(value)
    return bool(sample.size and (value.size == 1 or sample.min() < sample.max()))


def _sample(array: Array) -> Array:
    values = array.flat[:: array.size // SAMPLE | 1].astype(np.float64)
    return values[np.isfinite(values)]


def _fingerprint(array: Array) -> float:
    sample = np.abs(_sample(array))
    return float(sample @ np.linspace(1, 2, sample.size))  # weighted, so that a transposed copy differs


def walk_back(graph: Graph, starts: Iterable[Ref], stops: Container[Ref]) -> set[int]:
    """The ids of these tensors' nodes, and of all before them up to the `stops`."""
    waiting, seen = [ref.node for ref in starts], set[int]()
    while waiting:
        if (id := waiting.pop()) not in seen:
            seen.add(id)
            waiting += [ref.node for ref in graph[id].inputs if ref and ref not in stops]
    return seen
