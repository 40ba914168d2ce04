"""Runs another compiler's graph as far as it can be run, and measures how much rounding moves it."""

import math
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from compiler_core.execute.distances import epsilon, worst
from compiler_core.execute.interpreter import Interpreter
from compiler_core.execute.metrics import distance
from compiler_core.ir import CONSTANT, Array, DType, Graph, Node, Ref
from compiler_core.metadef import Registry, Value
from compiler_core.support.errors import CancelToken, PasslensError

FLOAT32_STEP = float(np.finfo(np.float32).eps)
HELD_BYTES = 256 << 20  # of a `TensorStore`; the rest goes to disk
FEW = 8  # elements: such a tensor is likely a scale or a size, which no optimiser rounds
MASK_BITS, EMPTY_BITS = 10, 6  # a mask is above 2**10, and more than 2**6 times the elements beside it

After = Callable[[Node, list[Value]], list[Value]]  # sees a node's outputs, and may exchange them


@dataclass
class PartialRun:
    outputs: dict[str, Value] = field(default_factory=dict)  # those that could be computed
    stuck: list[tuple[Node, PasslensError]] = field(default_factory=list)


@dataclass(frozen=True)
class Runner:
    registry: Registry
    inputs: Mapping[str, Value]
    seed: int
    cancel: CancelToken

    def interpreter(self) -> Interpreter:
        return Interpreter(self.registry, self.seed, self.cancel)

    def given(self, graph: Graph) -> dict[Ref, Value]:
        names = {Ref(node.id): node.attrs["name"] for node in graph.input_nodes}
        return {ref: self.inputs[name] for ref, name in names.items() if name in self.inputs}

    def run(self, graph: Graph, after: After | None = None) -> PartialRun:
        values = self.given(graph)
        run = PartialRun(stuck=self.run_nodes(graph, graph.operators, values, after))
        for node, ref in zip(graph.output_nodes, graph.results, strict=True):
            if ref in values or graph[ref.node].op == CONSTANT:
                run.outputs[node.attrs["name"]] = read(graph, values, ref)
        return run

    def run_nodes(
        self, graph: Graph, nodes: Sequence[Node], values: dict[Ref, Value], after: After | None = None
    ) -> list[tuple[Node, PasslensError]]:
        """Adds to `values`, and drops those that nothing more will read. Gives the nodes that failed."""
        interpreter, stuck = self.interpreter(), []
        last_reader = {ref: node.id for node in (*nodes, *graph.output_nodes) for ref in node.inputs if ref}
        for node in nodes:
            if all(ref in values or graph[ref.node].op == CONSTANT for ref in node.inputs if ref):
                arguments = [read(graph, values, ref) if ref else None for ref in node.inputs]
                try:
                    outputs = interpreter.compute_node(node, graph.input_descs(node), arguments)
                    outputs = after(node, outputs) if after else outputs
                    values |= {Ref(node.id, index): value for index, value in enumerate(outputs)}
                except PasslensError as error:
                    stuck.append((node, error))
            for ref in node.inputs:
                if ref and last_reader[ref] == node.id:
                    values.pop(ref, None)
        return stuck


def read(graph: Graph, values: Mapping[Ref, Value], ref: Ref) -> Value:
    return graph[ref.node].weight.load() if graph[ref.node].op == CONSTANT else values[ref]


class TensorStore:
    """Every tensor of one run, in bounded memory."""

    def __init__(self) -> None:
        self._held: dict[Ref, Value] = {}
        self._written: dict[Ref, tuple[int, np.dtype[np.generic], tuple[int, ...]]] = {}
        self._bytes = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)

    def put(self, ref: Ref, value: Value) -> None:
        is_plain = isinstance(value, np.ndarray) and value.dtype.kind != "O" and value.size > FEW
        self._bytes += value.nbytes if is_plain else 0
        if is_plain and self._bytes > HELD_BYTES:
            self._written[ref] = self._file.seek(0, 2), value.dtype, value.shape
            self._file.write(np.ravel(value).view(np.uint8).data)
        else:
            self._held[ref] = value

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._held or ref in self._written

    def __getitem__(self, ref: Ref) -> Value:
        if ref in self._held:
            return self._held[ref]
        offset, dtype, shape = self._written[ref]
        self._file.seek(offset)
        return np.frombuffer(self._file.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)

    def close(self) -> None:
        self._file.close()


def plain_distance(actual: Array, expected: Array) -> float:
    """The relative Euclidean distance, but that large elements cannot drown an error in the others."""
    found = distance(actual, expected)
    if not 0 < found < math.inf:
        return found
    if not is_float(expected):  # only quantised integers are rounded
        is_exact = expected.dtype.kind in "iu" and expected.itemsize > 1
        return max(found, math.sqrt(np.mean(actual != expected))) if is_exact else found
    sizes = np.abs(expected if expected.itemsize >= 4 else expected.astype(np.float32))
    exponents = np.unique(np.frexp(sizes[np.isfinite(sizes)])[1]).tolist()
    for below, above in pairwise(exponents):
        if above > MASK_BITS and above - below > EMPTY_BITS:
            small = sizes < 2.0 ** (above - 1)
            found = max(found, distance(actual[small], expected[small]))
    return found


def apart(actual: Value, expected: Value, measure: Callable[[Array, Array], float] = plain_distance) -> float:
    return worst(measure, actual, expected)


def is_float(value: Value) -> bool:
    return isinstance(value, np.ndarray) and DType.from_numpy(value.dtype).is_float


def coarsest_step(nodes: Iterable[Node]) -> float:
    """The relative spacing of the narrowest float that these nodes compute, and at least float32's."""
    dtypes = {desc.dtype for node in nodes for desc in node.outputs or () if desc}
    return max([FLOAT32_STEP, *map(epsilon, dtypes)])


def jitter(size: float) -> After:
    """Moves each computed float by about this share of itself, as another order of operations would.

    Unlike a run in float64, this works for ops that exist in one precision only, and shows roundings to
    integers that flip. Whole numbers stay, as they are masks and sizes.
    """
    random = np.random.default_rng(0)

    def moved(value: Value) -> Value:
        if not is_float(value) or value.size <= FEW:
            return value
        with np.errstate(all="ignore"):
            factor = 1 + size * (2 * random.random(value.shape, np.float32) - 1)
            return np.where(value == np.rint(value), value, (value * factor).astype(value.dtype))

    return lambda node, outputs: [moved(value) for value in outputs]
