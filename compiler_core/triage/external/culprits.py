"""Puts into words what is wrong with a step of another compiler."""

import math
from collections.abc import Iterable, Sequence

from compiler_core.ir import Node, TensorDesc
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Code
from compiler_core.trace import Step
from compiler_core.triage.report import Culprit, Kind

from .regions import FaultRegion
from .runner import apart

FEW_NODES = 12  # above this, those that only compute sizes are left out of a culprit


def origins_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.origins))


def failure_of(step: Step) -> Culprit:
    error = next(each for each in step.diagnostics if each.is_error)
    node = step.graph.find(error.node) if error.node else None
    kind = Kind.CRASH if error.code is Code.PASS_FAILED else Kind.INVALID_GRAPH
    return Culprit(
        step.name,
        None,
        kind,
        origins_of([node] if node else []),
        None,
        step.reason,
        error.hint,
        node=error.node,
    )


def changed_interface(first: Step, step: Step) -> Culprit | None:
    def culprit(node: Node, message: str) -> Culprit:
        name, makers = node.attrs["name"], (first.graph[id] for id in node.predecessors)
        advice = "Callers of the source would have to change."
        return Culprit(step.name, None, Kind.DESCRIPTOR_MISMATCH, origins_of(makers), name, message, advice)

    for node in first.graph.output_nodes:
        if node.id not in step.graph.nodes:
            return culprit(node, f"the output {node.attrs['name']} is gone")
    for node in first.graph.input_nodes:
        was, now = node.attrs.get("desc"), step.graph[node.id].attrs.get("desc")
        if was and now and (was.dtype is not now.dtype or shapes_conflict(was.shape, now.shape)):
            return culprit(node, f"the input {node.attrs['name']} was {was}, and is now {now}")
    return None


def culprit_of(before: Step, step: Step, region: FaultRegion, kind: Kind, effect: str) -> Culprit:
    tensor = before.graph[region.was.node].tensor_names[region.was.output]
    old = [node for node in region.old_nodes if node.op != "Identity"] or region.old_nodes
    if len(origins_of(old)) > FEW_NODES:
        old = [node for node in old if not _computes_sizes(node)] or old
    made = [node for node in region.new_nodes if node.is_operator]
    change = (
        f"{_listed(old)} became {_listed(made) or 'a constant'}"
        if old
        else f"{_listed(made) or 'a constant'} came in"
    )
    if len(old) == len(made) == 1 and old[0].op == made[0].op and old[0].opset != made[0].opset:
        change = f"{_listed(old)} went from opset {old[0].opset} to {made[0].opset}"
    distance = apart(region.actual, region.expected)
    if kind is Kind.DESCRIPTOR_MISMATCH:
        fault = f"{tensor} was {TensorDesc.of(region.expected)}, and is now {TensorDesc.of(region.actual)}"
    elif math.isfinite(distance):
        fault = f"from equal inputs, {tensor} is off by {distance:.2g}"
    else:
        fault = f"from equal inputs, {tensor} has other NaNs, infinities or elements"
    advice = "Reduce it (--reduce FOLDER) to a small graph that you can send to the compiler's makers."
    if kind in (Kind.ROUNDING, Kind.OVERFLOW, Kind.UNDERFLOW):
        advice = "Keep these nodes in a wider type, or allow more with --tolerance."
    ids = {node.id for node in (*region.new_nodes, *region.old_nodes) if node.is_operator} | {region.now.node}
    touching = (
        index
        for index, each in enumerate(step.rewrites)
        if each.root in ids or any(node.id in ids for node in (*each.removed, *each.added))
    )
    message = "; ".join(filter(None, (f"{change}: {fault}", effect)))
    shown = made[-1].name if made else None
    nodes = origins_of(old) or origins_of(made)
    return Culprit(step.name, None, kind, nodes, tensor, message, advice, next(touching, None), shown)


def _computes_sizes(node: Node) -> bool:
    descs = [desc for desc in node.outputs or () if desc]
    return all(x.dtype.is_integer and (x.value is not None or len(x.shape or ()) <= 1) for x in descs)


def _listed(nodes: Sequence[Node]) -> str:
    ops = [node.op.rpartition(".")[2] for node in nodes]
    return ", ".join(ops) if len(ops) <= 4 else f"{len(ops)} nodes from {ops[0]} to {ops[-1]}"
