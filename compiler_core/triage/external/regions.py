"""Finds the smallest region in which two graphs part ways.

From an output that differs we work back to the tensors that agree, and take the first tensor on the way
whose repair also repairs the outputs.
"""

from contextlib import closing
from dataclasses import dataclass

from compiler_core.ir import Graph, Node, Ref
from compiler_core.metadef import Value

from .runner import Runner, apart, read
from .tensor_alignment import Alignment, EarlierTensors, layout, typical_error, walk_back

MOST_REPAIRS = 8

Pair = tuple[Ref, Ref]  # a tensor of the later graph, and one of the earlier


@dataclass(frozen=True)
class FaultRegion:
    """Two sets of nodes that start from equal tensors, and should end in equal ones."""

    was: Ref
    now: Ref
    old_nodes: list[Node]
    new_nodes: list[Node]
    expected: Value
    actual: Value
    is_rounding: bool  # no fault was found, and this is where the most was rounded away


def find_region(before: Graph, after: Graph, runner: Runner, tolerance: float) -> FaultRegion | None:
    """The graphs' ids must be those of one trace. None if the two give the very same values."""
    earlier = EarlierTensors(before, runner)
    with closing(earlier.store):
        found = Alignment(earlier, after, {})
        outputs = [
            pair for pair in _output_pairs(before, after) if earlier.has(pair[1]) and found.has(pair[0])
        ]
        wrong = [pair for pair in outputs if _differs(found, pair, tolerance)]
        if wrong:
            return _region(found, _first_fault(found, outputs, wrong, tolerance), is_rounding=False)
        return found.most_rounded and _region(found, found.most_rounded[1:], is_rounding=True)


def _output_pairs(before: Graph, after: Graph) -> list[Pair]:
    earlier = dict(zip(before.outputs, before.results, strict=True))
    return [(now, earlier[id]) for id, now in zip(after.outputs, after.results, strict=True) if id in earlier]


def _differs(found: Alignment, pair: Pair, tolerance: float) -> bool:
    if not found.has(pair[0]):
        return True
    actual, expected = found.value(pair[0]), found.earlier.value(pair[1])
    return layout(actual) != layout(expected) or apart(actual, expected) > tolerance


def _first_fault(found: Alignment, outputs: list[Pair], wrong: list[Pair], tolerance: float) -> Pair:
    """A suspect may be harmless, as when a scale has moved past it. Repairing that repairs nothing."""

    def fits(pair: Pair) -> bool:
        now, was = pair
        return (found.layouts.get(now) or layout(found.value(now))) == layout(found.earlier.value(was))

    sound = found.aligned.keys() - {now for now, _ in found.suspects}
    behind = walk_back(found.after, [now for now, _ in wrong], sound)
    suspects = [pair for pair in found.suspects if pair[0].node in behind]
    if not fits(wrong[0]):  # no value of another shape can be put in its place
        return next((pair for pair in suspects if not fits(pair)), wrong[0])
    helpful = []
    for pair in list(filter(fits, suspects))[:MOST_REPAIRS]:
        repaired = Alignment(found.earlier, found.after, dict([pair]))
        if not any(_differs(repaired, output, tolerance) for output in outputs):
            return pair
        if any(now != pair[0] and repaired.aligned.get(now) == was for now, was in suspects):
            helpful.append(pair)  # it repairs what follows it, up to another fault
    return next(iter(helpful), wrong[0])


def _region(found: Alignment, pair: Pair, is_rounding: bool) -> FaultRegion:
    (now, was), runner = pair, found.earlier.runner
    new = found.between(now, was)[1]
    values = runner.given(found.after)
    values |= {ref: found.value(ref) for node in new for ref in node.inputs if ref and ref in found.aligned}
    for value in values.values():  # the earlier graph may have a value twice, as before and after an Identity
        found.agreed.update(found.earlier.equals(value))
    old = found.between(now, was)[0]
    runner.run_nodes(found.after, [node for node in new if node.is_operator], values)
    expected, actual = found.earlier.value(was), read(found.after, values, now)
    is_rounding = is_rounding or found.is_rounding(now, was, apart(actual, expected, typical_error))
    return FaultRegion(was, now, old, new, expected, actual, is_rounding)
