"""Tells that a Loop will never stop of itself, long before it has made all the trips that are allowed."""

from collections.abc import Sequence

import numpy as np

from ..ir import Graph
from ..metadef import Trait, Value
from ..metadef.op import Runtime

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


def _is_same(a: Value, b: Value) -> bool:
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return are_arrays and a.shape == b.shape and a.tobytes() == b.tobytes()
