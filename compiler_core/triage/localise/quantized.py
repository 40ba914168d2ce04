"""What triage must know of int8.

`quantize` changes values on purpose, so its rewrites cannot be compared with the old nodes. Each is checked
against what it promises: a tensor comes back within half a step, and the steps suit what was calibrated.
What that rounding does to the outputs is then a matter of the error budget.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from compiler_core.execute.distances import describe, epsilon
from compiler_core.ir import CONSTANT, Array, Graph, Node, Ref
from compiler_core.metadef import Value
from compiler_core.passes.int8.bias import shift
from compiler_core.passes.int8.evidence import Evidence, evidence_in
from compiler_core.passes.int8.layers import BIAS, LIMIT, WEIGHT
from compiler_core.passes.int8.ranges import STEPS, CalibrationHistogram, Grid
from compiler_core.trace import Step

from ..findings import TriageFindings, changes_of
from ..regions.values import TriageContext
from ..report import Kind

MOST_CLIPPED = 0.05  # no range method gives up this share of the values, unless that lessens the error


def check_quantization(
    steps: Sequence[Step], position: int, context: TriageContext, findings: TriageFindings
) -> None:
    old, new, evidence = steps[position - 1].graph, steps[position].graph, evidence_in(steps)
    checked: set[tuple[int, int]] = set()
    for change in changes_of(steps[position], position):
        for node in change.rewrite.updated:
            for port, (was, now) in enumerate(zip_longest(old[node.id].inputs, node.inputs)):
                if not (now and evidence) or was == now or (node.id, port) in checked:
                    continue
                checked.add((node.id, port))
                if port == BIAS or was is None:
                    fault = _bias_fault(old[node.id], old, new, evidence.means[node.id], context)
                elif port == WEIGHT:
                    fault = _weight_fault(old[was.node].weight.load(), new, now, context)
                else:
                    fault = _tensor_fault(evidence.histograms[was], new, now, context)
                if fault:
                    tensor = old[was.node].tensor_names[was.output] if was else new[now.node].name
                    message = f"after {change.origin.rule}, {tensor} {fault}"
                    findings.blame(change.origin, Kind.WRONG_REWRITE, message, [node], tensor)
                    return
    if evidence:
        findings.notes.append(_summary(evidence))


def advice_for(step: Step) -> str:
    """For outputs that this step moves too far; empty unless it is the one that quantises."""
    if evidence_in([step]) is None:
        return ""
    return (
        "Every scale is right, but int8 costs more than the tolerance on these inputs. Calibrate on inputs"
        " like them with --calibration, lower --error-budget, or name these nodes in --keep-dtype."
    )


def _summary(evidence: Evidence) -> str:
    outcome = evidence.outcome
    kept = len(outcome.ranking) - outcome.returned
    return f"{kept} of {len(outcome.ranking)} layers are int8, under an error budget of {outcome.budget:g}"


def _through(node: Node, graph: Graph, context: TriageContext, first: Value = None) -> Array:
    """A conversion's result. `first` takes the place of the one input that is no constant."""
    inputs = [graph[id].weight.load() if graph[id].op == CONSTANT else first for id in node.predecessors]
    result: Array = context.interpreter().compute_node(node, graph.input_descs(node), inputs)[0]
    return result


def _is_off(restored: Array, values: Array, step: Array | float, node: Node) -> bool:
    slack = 4 * epsilon(node.desc().dtype) * np.abs(values)
    return not np.all(np.abs(restored.astype(np.float32) - values) <= 0.501 * step + slack)


def _weight_fault(weight: Array, graph: Graph, ref: Ref, context: TriageContext) -> str:
    node = graph[ref.node]
    restored, weight = _through(node, graph, context), weight.astype(np.float32, copy=False)
    others = tuple(axis for axis in range(weight.ndim) if axis != node.attrs["axis"])
    step = np.abs(weight).max(others, keepdims=True) / LIMIT + np.finfo(np.float32).tiny
    if not _is_off(restored, weight, step, node):
        return ""
    return f"has a wrong scale, as rounding to int8 does not explain that it {describe(restored, weight)}"


def _bias_fault(layer: Node, old: Graph, new: Graph, means: Array, context: TriageContext) -> str:
    restorer, now = (new[id] for id in new[layer.id].predecessors[WEIGHT : BIAS + 1])
    weight, *was = (old[ref.node].weight.load() for ref in layer.inputs[WEIGHT : BIAS + 1] if ref)
    lost = weight.astype(np.float32) - _through(restorer, new, context)
    wanted, bias = sum(was) + shift(lost, means, restorer.attrs["axis"]), now.weight.load()
    # In half precision the restored weight is rounded too, which moves the shift.
    slack = 8 * epsilon(now.desc().dtype) * shift(np.abs(weight), np.abs(means), restorer.attrs["axis"])
    if not _is_off(bias, wanted, slack + np.finfo(bias.dtype).tiny, now):
        return ""
    return f"does not make up for the rounding of the weights: it {describe(bias, wanted)}"


def _tensor_fault(seen: CalibrationHistogram, graph: Graph, ref: Ref, context: TriageContext) -> str:
    restorer = graph[ref.node]
    rounder = graph[restorer.predecessors[0]]
    scale, zero = (graph[id].weight.load().item() for id in rounder.predecessors[1:])
    grid = Grid(scale, zero)
    low, high = grid.ends
    ranges = (
        f"it is quantised to {low:.4g} … {high:.4g}, but calibration saw {seen.low:.4g} … {seen.high:.4g}"
    )
    if not scale > 0 or 0 < 1.01 * (seen.high - seen.low) < STEPS * (scale - np.finfo(np.float32).tiny):
        return f"has a wrong scale: {ranges}"
    is_worse = seen.error(grid) > 1.1 * seen.error(seen.grid("minmax"))
    if is_worse and (share := seen.clipped(grid)) > MOST_CLIPPED:
        return f"has a wrong scale: {ranges}, and {share:.0%} of that is clipped"
    values = np.linspace(low, high, 4 * STEPS).astype(np.float32)
    restored = _through(restorer, graph, context, _through(rounder, graph, context, values))
    if not _is_off(restored, values, scale, restorer):
        return ""
    return f"is not restored as it was quantised: a ramp through it {describe(restored, values)}"
