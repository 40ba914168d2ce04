"""One node up close: its own error apart from what it inherits, and pictures of its result."""

import math
from dataclasses import dataclass

import numpy as np

from compiler_core.execute.metrics import Metrics, compare, distance, limits
from compiler_core.ir import Array, Graph, Node
from compiler_core.ir.calls import under_prefix
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress, no_progress

from .nested_graphs import lift
from .paired_runs import Baseline, ObservedTensor, needed_for, run_beside_source, with_kernels_opened

MOST_BINS = 48
MAP_ROWS, MAP_COLUMNS = 48, 96


@dataclass(frozen=True)
class SeriesHistogram:
    """Counts of finite values, by series."""

    edges: list[float]
    counts: dict[str, list[int]]


@dataclass(frozen=True)
class DifferenceMap:
    """The tensor as a matrix. A cell has the largest absolute error of the elements that it covers."""

    cells: Array  # infinite where a NaN or an infinity is in only one of the two
    split: int  # the axes before this one make the rows
    rows: list[int]  # where each cell starts
    columns: list[int]


@dataclass(frozen=True)
class Closeup:
    tensor: str
    shape: tuple[int, ...]
    total: Metrics  # on its real inputs, against the source
    own: Metrics  # on the source's inputs, against the source
    inherited: float  # the distance between those two results
    values: SeriesHistogram
    magnitudes: SeriesHistogram  # of log10 of the values and errors that are not 0
    smallest: float  # of the dtype's values above 0
    differences: DifferenceMap


def run_alone(
    baseline: Baseline, graph: Graph, node: Node, cancel: CancelToken, progress: Progress = no_progress
) -> list[Closeup]:
    """One for each result. It computes again all that leads to the node, and nothing else."""
    if node.id in graph.outputs:
        node = graph[node.predecessors[0]]
    if not node.is_operator:
        raise PasslensError(f"{node.name} computes nothing; select an op that reads it")
    opened, kernels = with_kernels_opened(graph)
    members = [id for id, kernel in kernels.items() if kernel == node.id] or [node.id]
    if members[-1] not in opened.nodes:
        baseline, body, prefix = lift(baseline, graph, node, cancel)
        with under_prefix(prefix):
            return run_alone(baseline, body, node, cancel, progress)
    nodes = needed_for(opened, members[-1:])
    count = sum(each.is_operator for each in nodes)
    runs = run_beside_source(baseline, opened, nodes, cancel, as_one=members[:-1])
    for done, run in enumerate(runs):
        progress(done / count, run.node.name)
    found = [
        _closeup(run.node.tensor_names[seen.output], seen, seen.expected)
        for seen in run.tensors
        if seen.expected is not None and seen.actual.size and seen.actual.dtype.kind not in "OUSc"
    ]
    if not found:
        raise PasslensError(
            f"the source has no tensor of real numbers to compare the result of {node.name} with"
        )
    return found


def _closeup(name: str, seen: ObservedTensor, expected: Array) -> Closeup:
    ours, theirs = seen.actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        errors = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs))
        values = {"source": theirs, "step": ours}
        sizes = {series: np.log10(np.abs(each)) for series, each in (values | {"error": errors}).items()}
    return Closeup(
        name,
        expected.shape,
        compare(seen.actual, expected),
        compare(seen.alone, expected),
        distance(seen.actual, seen.alone),
        _histogram(values),
        _histogram(sizes),
        limits(seen.actual.dtype)[1],
        _difference_map(np.where(np.isnan(errors), np.inf, errors)),
    )


def _histogram(series: dict[str, Array]) -> SeriesHistogram:
    finite = {name: values[np.isfinite(values)] for name, values in series.items()}
    ends = [float(end) for values in finite.values() if values.size for end in (values.min(), values.max())]
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    margin = 0 if high - low > 1e-9 * abs(high) else max(abs(high) / 2, 0.5)
    bins = min(max(12, *(values.size // 8 for values in finite.values())), MOST_BINS)
    edges = np.linspace(low / 2 - margin / 2, high / 2 + margin / 2, bins + 1) * 2  # halves cannot overflow
    return SeriesHistogram(
        edges.tolist(), {name: np.histogram(each, edges)[0].tolist() for name, each in finite.items()}
    )


def _difference_map(errors: Array) -> DifferenceMap:
    """The rows of an image are its channels; of anything else, all axes but the last."""
    split = 2 if errors.ndim > 3 else max(errors.ndim - 1, 0)
    matrix = errors.reshape(math.prod(errors.shape[:split]), -1)
    rows, columns = (
        list(range(0, size, -(-size // most)))
        for size, most in zip(matrix.shape, (MAP_ROWS, MAP_COLUMNS), strict=True)
    )
    cells = np.maximum.reduceat(np.maximum.reduceat(matrix, rows, axis=0), columns, axis=1)
    return DifferenceMap(cells, split, rows, columns)
