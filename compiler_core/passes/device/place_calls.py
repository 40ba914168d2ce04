"""The part of `place` for buffers, subgraphs and their calls, none of which is a kernel.

    MatMul ─ to host ─ call ─ to device ─ MatMul    →    MatMul ─ call ─ MatMul

The host launches a call's kernels, but never needs to see its tensors.
"""

from dataclasses import replace

from compiler_core.backend.conversions import editors
from compiler_core.backend.device_residency import CALL, MEMORY, STRUCTURE, resident_nodes
from compiler_core.ir import Node, Placement
from compiler_core.ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH
from compiler_core.rewrite import Editor, Rule
from compiler_core.target import HOST


@Rule.of
def keep_on_device(editor: Editor) -> None:
    """Leaves buffers, and the arguments and results of calls, in the device's memory."""
    graph = editor.freeze()
    if not any(node.op in STRUCTURE for node in graph.walk()):
        return
    resident = resident_nodes(graph)
    times_us = {node.name: _time_us(node) for node in graph if node.op == SUBGRAPH}
    for each in editors(editor):
        for node in list(each.nodes.values()):
            if node.op == BUFFER:
                placement = Placement(MEMORY, reason="it lies beside the weights, and outlives a run")
            elif node.op == SUBGRAPH:
                placement = Placement(HOST, reason="the host keeps its program, for all its calls")
            elif node.op == CALL_SUBGRAPH:
                placement = _of_call(node.id in resident, times_us[node.attrs["subgraph"]])
            elif node.id in resident:
                placement = Placement(CALL, reason="the caller has it on the device")
            else:
                continue
            each.place(node.id, replace(placement, device=node.device))
        each.commit(keep_on_device.name, keep_on_device.source)


def _time_us(subgraph: Node) -> float:
    return sum(node.placement.time_us for node in subgraph.bodies["body"] if node.placement)


def _of_call(is_resident: bool, time_us: float) -> Placement:
    if not is_resident:
        return Placement(HOST, reason="the size of one of its tensors depends on values", time_us=time_us)
    reason = "the host launches the subgraph's kernels, and its tensors stay on the device"
    return Placement(CALL, reason=reason, time_us=time_us)
