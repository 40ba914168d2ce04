"""Tells that a Loop will never stop of itself, long before it has made all the trips that are allowed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isclose

import ml_dtypes
import numpy as np

from ..ir import DType, Graph, Node
from ..metadef import Trait, Value
from ..metadef.op import Runtime

COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
Gaps = dict[tuple[int, bool], float]  # by the id of a comparison, and whether it is that of the logarithms
COUNTERS = 2  # a body takes the trip's number and the condition, and then what is carried


def is_stuck(body: Graph, before: Sequence[Value], after: Sequence[Value], runtime: Runtime) -> bool:
    """Whether a trip has changed nothing that the condition depends on, now or through later trips."""
    carried = dict(zip(body.inputs[COUNTERS:], range(len(before)), strict=False))
    waiting, seen = [body.outputs[0]], set()
    while waiting:
        if (id := waiting.pop()) in seen:
            continue
        seen.add(id)
        if id == body.inputs[0] or runtime.registry.traits(body[id]) & (Trait.RANDOM | Trait.EFFECTS):
            return False
        if (index := carried.get(id)) is not None:
            if not _is_same(before[index], after[index]):
                return False
            waiting.append(body.outputs[1 + index])
        waiting += body[id].predecessors
    return True


@contextmanager
def measuring_gaps(runtime: Runtime) -> Iterator[Gaps]:
    """Notes how far apart the two sides of each comparison are, in all that runs meanwhile.

    What grows by a factor with each trip closes the gap between their logarithms at a steady pace.
    """

    def watch(node: Node, inputs: Sequence[Value]) -> None:
        if (sides := _compared(node, inputs)) is not None:
            with np.errstate(all="ignore"):
                a, b = (np.asarray(each).astype(float) for each in sides)
                gaps[node.id, False] = float(np.abs(a - b).mean())
                gaps[node.id, True] = float(np.abs(np.log(a / b)).mean())

    gaps: Gaps = {}
    runtime.watchers.append(watch)
    try:
        yield gaps
    finally:
        runtime.watchers.remove(watch)


def _compared(node: Node, inputs: Sequence[Value]) -> Sequence[Value] | None:
    is_truth = node.op == "Cast" and node.attrs.get("to") == DType.BOOL.code
    if node.op not in (*COMPARISONS, "IsInf") and not is_truth:
        return None
    if inputs[0].dtype.kind not in "iufV" or not all(each.size for each in inputs):
        return None
    if node.op == "IsInf":
        return np.abs(inputs[0]), ml_dtypes.finfo(inputs[0].dtype).max
    return (inputs[0], 0) if is_truth else inputs


def nears_an_end(first: Gaps, second: Gaps, third: Gaps, doublings_left: float) -> bool:
    """Whether some comparison will tip over in time. The trips double from each of these to the next."""
    series = ((first[x], second[x], third[x]) for x in first.keys() & second.keys() & third.keys())
    return any(b > c and c <= _still_to_close(a - b, b - c, doublings_left) for a, b, c in series)


def _still_to_close(earlier: float, latest: float, doublings: float) -> float:
    """At a steady pace each doubling closes twice as much as the last; towards an asymptote, less."""
    ratio = min(latest / earlier, 2) if earlier > 0 else 2
    return latest * (doublings if isclose(ratio, 1) else ratio * (float(ratio**doublings) - 1) / (ratio - 1))


def _is_same(a: Value, b: Value) -> bool:
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return are_arrays and a.shape == b.shape and a.tobytes() == b.tobytes()
