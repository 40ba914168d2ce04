"""The kernel for a FusedKernel: an elementwise chain, or one cube op with an epilogue."""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.ir import Format, Graph, Node, Ref
from compiler_core.metadef import Trait
from compiler_core.target import CUBE, VECTOR

from .elementwise import ElementwiseKernel
from .factory import FusedStep, KernelCall, UnsuitableError
from .movement import TransData
from .selection import Selected, Selector
from .streaming import require_room, single_buffered, stream


def select_fused(selector: Selector, outer: KernelCall) -> Selected:
    body: Graph = outer["body"]
    calls = [selector.call(node, body.input_descs(node)) for node in body.operators]
    calls = [call for call in calls if Trait.VIEW not in call.metadef.op.traits]
    anchors = [call for call in calls if any(each.unit == CUBE for each in selector.suitable(call))]
    if len(anchors) > 1:
        raise UnsuitableError("a kernel has room in L0C for the sums of only one cube op")
    require_room(_most_live(body), outer.device)
    if not anchors:
        return _chain(selector, outer, calls)
    return _with_epilogue(selector, outer, anchors[0], [call for call in calls if call is not anchors[0]])


def _step(selector: Selector, call: KernelCall) -> FusedStep:
    for factory in selector.factories_for(call):
        if isinstance(factory, ElementwiseKernel | TransData) and factory.unit == VECTOR:
            return factory.step(call)
    raise UnsuitableError(f"{call.node.op} does not run element by element on the vector unit here")


def _chain(selector: Selector, outer: KernelCall, calls: Sequence[KernelCall]) -> Selected:
    steps = [_step(selector, call) for call in calls]
    if not steps:
        raise UnsuitableError("it has nothing to compute")
    note = "Vector cycles: " + " + ".join(f"{step.op} {step.cycles:,.0f}" for step in steps) + "."
    cycles, flops = sum(step.cycles for step in steps), sum(step.flops for step in steps)
    kernel = stream(outer, cycles, flops=flops, note=note)
    if any(step.op == "TransData" for step in steps):
        kernel = single_buffered(kernel)
    factories = [selector.factories_for(call)[0] for call in calls]
    calibrated = all(factory.is_calibrated(call) for factory, call in zip(factories, calls, strict=True))
    return selector.timed(replace(kernel, name="elementwise_chain", calibrated=calibrated))


def _with_epilogue(
    selector: Selector, outer: KernelCall, anchor: KernelCall, others: Sequence[KernelCall]
) -> Selected:
    body: Graph = outer["body"]
    before = _feeding(body, anchor.node)
    steps = []
    for call in others:
        if call.node.id in before:
            _require_free_on_load(call)
        elif call.node.op == "TransData":
            _require_free_on_store(call)
        elif call.output.origin.elements > anchor.output.origin.elements:
            raise UnsuitableError(
                f"{call.node.op} broadcasts the cube's tiles to a larger result, so it is no epilogue"
            )
        else:
            steps.append(_step(selector, call))
    call = replace(anchor, reads=outer.reads, written=outer.written, epilogue=tuple(steps))
    positions = [_position(body, ref) for ref in anchor.node.inputs]
    selected = selector.fastest(call, selector.factories_for(anchor), positions)
    if not steps:
        return selected
    note = "Epilogue: " + ", ".join(step.op for step in steps) + "."
    return replace(selected, kernel=replace(selected.kernel, notes=(*selected.kernel.notes, note)))


def _require_free_on_load(call: KernelCall) -> None:
    """Operands go from memory to the cube without passing the vector unit."""
    name = call.device.name
    if call.node.op != "TransData":
        raise UnsuitableError(
            f"operands reach the cube without passing the vector unit, so no {call.node.op} fits in"
        )
    source, result = call.input().format, call.output.format
    if not (call.device.cube.packs_on_load and source.is_plain and result is Format.FRACTAL_NZ):
        raise UnsuitableError(f"{name} cannot turn {source} into {result} as it loads")


def _require_free_on_store(call: KernelCall) -> None:
    source, result = call.input().format, call.output.format
    if not call.device.cube.fixpipe:
        raise UnsuitableError(
            f"{call.device.name} has no FixPipe to turn {source} into {result} as it stores"
        )
    if source is not Format.FRACTAL_NZ or not result.is_plain:
        raise UnsuitableError(f"the FixPipe turns only FRACTAL_NZ into ND, and not {source} into {result}")


def _feeding(body: Graph, node: Node) -> set[int]:
    """The nodes whose results reach `node`."""
    found = set(node.predecessors)
    for each in reversed(list(body)):
        if each.id in found:
            found.update(each.predecessors)
    return found


def _position(body: Graph, ref: Ref | None) -> int | None:
    return body.inputs.index(ref.node) if ref and ref.node in body.inputs else None


def _most_live(body: Graph) -> int:
    """How many tensors have a tile in the UB at once. Inputs are loaded ahead, so they all count."""
    last_use = {id: node.id for node in body for id in node.predecessors}
    live = most = 0
    for node in body.operators:
        live += 1
        most = max(most, live)
        live -= sum(body[id].is_operator and last_use[id] == node.id for id in set(node.predecessors))
    return most + sum(node.desc().elements > 1 for node in body.input_nodes)
