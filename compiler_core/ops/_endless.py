"""Tells that a Loop will never stop of itself, long before it has made all the trips that are allowed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..ir import Graph, Node
from ..metadef import Trait, Value
from ..metadef.op import Runtime

COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
Gaps = dict[int, float]  # by the id of a comparison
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
    """Notes how far apart the two sides of each comparison are, in all that runs meanwhile."""

    def watch(node: Node, inputs: Sequence[Value]) -> None:
        if node.op in COMPARISONS and inputs[0].dtype.kind in "iufV" and inputs[0].size * inputs[1].size:
            with np.errstate(all="ignore"):
                gaps[node.id] = float(np.abs(inputs[0].astype(float) - inputs[1].astype(float)).mean())

    gaps: Gaps = {}
    runtime.watchers.append(watch)
    try:
        yield gaps
    finally:
        runtime.watchers.remove(watch)


def nears_an_end(before: Gaps, now: Gaps, trips_between: int, trips_left: int) -> bool:
    """Whether, at this pace, some comparison will tip over in time."""
    closed = ((before[id] - gap, gap) for id, gap in now.items() if id in before)
    return any(by > 0 and gap * trips_between <= by * trips_left for by, gap in closed)


def _is_same(a: Value, b: Value) -> bool:
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return are_arrays and a.shape == b.shape and a.tobytes() == b.tobytes()
