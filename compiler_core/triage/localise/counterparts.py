"""Which tensors of an earlier graph a tensor may stand for. Only their values can tell whether it does."""

import bisect
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

import numpy as np

from compiler_core.ir import Array, DType, Graph, Node, Ref
from compiler_core.metadef import Value

from ..regions.terms import Term, TermOutput

CONVERSIONS = ("Cast", "TransData", "QuantizeLinear", "DequantizeLinear")
COMMUTATIVE = ("Add", "Mul", "Sum", "Max", "Min")
ALIKE = 1e-4  # tensors whose samples add up to within this share are worth comparing
MOST_ALIKE = 8
SAMPLE = 512  # elements


class Hints:
    """What each tensor is likely to equal, going by the two graphs' structure."""

    def __init__(self, before: Graph, after: Graph, names: Mapping[Ref, str] | None = None) -> None:
        self._before, self._after = before, after
        self._found: dict[Ref, dict[Ref, None]] = defaultdict(dict)
        self.if_swapped: dict[Ref, list[Ref]] = defaultdict(list)  # its reader's other operands
        named = {name: ref for node in before.operators for ref, name in _tensors(node)}
        for node in (each for each in after.output_nodes if each.id in before.nodes):
            self._found[_first(node)][_first(before[node.id])] = None
        for ref, name in (each for node in after.operators for each in _tensors(node)):
            own = (names or {}).get(ref, name)
            if was := named.get(own) or named.get(own.removesuffix("_quantized")):
                self._found[ref][was] = None
        for node in reversed(after.operators):
            self._from_reader(node)
        self._strong = {(now, was) for now, each in self._found.items() for was in each}
        for node in (before[each.id] for each in after.operators if each.id in before.nodes):
            for ref, _ in _tensors(node) if node.is_operator else ():
                self._found[ref][ref] = None

        for now in (Ref(node.id) for node in after if node.op == "DequantizeLinear"):
            readers = (before[id] for was in self[now] for id in before.users[was.node])
            # A quantiser drops an activation that the range of its integers does as well.
            self._found[now] |= {Ref(each.id): None for each in readers if each.op in ("Relu", "Clip")}

    def __getitem__(self, now: Ref) -> list[Ref]:
        """The likeliest first: by the output that it is, its name, its readers, and last its maker."""
        return list(self._found.get(now, ()))

    def is_strong(self, now: Ref, was: Ref) -> bool:
        """Whether more speaks for it than that their makers were matched."""
        return (now, was) in self._strong

    def _from_reader(self, node: Node) -> None:
        """A node that stands for an earlier one with the same op should read what that one did."""
        before, own = self._before, self[Ref(node.id)]
        for was in (before[id] for id in (node.id, *(ref.node for ref in own)) if id in before.nodes):
            if (was.op, len(was.inputs)) == (node.op, len(node.inputs)):
                for port, (old, new) in enumerate(zip(was.inputs, node.inputs, strict=True)):
                    if old and new and before[old.node].is_operator:
                        self._found[new][old] = None
                    if new and node.op in COMMUTATIVE and (other := was.inputs[-1 - port]):
                        self.if_swapped[new].append(other)
                return
        is_opened = node.op == "QuantizeLinear" and _first(node).node < 0  # see views.py
        if node.op in ("Identity", "Cast") or is_opened:
            self._found[_first(node)] |= dict.fromkeys([*own, *[Ref(node.id)] * (node.id in before.nodes)])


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
