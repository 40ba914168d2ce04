"""The part of `place` for buffers, subgraphs and their calls, none of which is a kernel."""

from dataclasses import replace

from ..backend.conversions import editors
from ..backend.residence import CALL, MEMORY
from ..backend.target import HOST
from ..ir import DType, Graph, Node, Placement
from ..ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH, is_handle
from ..rewrite import Editor, Rule


@Rule.of
def keep_on_device(editor: Editor) -> None:
    """Leaves buffers, and the arguments and results of calls, in the device's memory."""
    subgraphs = {node.name: node for node in editor.nodes.values() if node.op == SUBGRAPH}
    if not subgraphs and not any(node.op == BUFFER for node in editor.freeze().walk()):
        return
    calls = {name: _placement_of_calls(node) for name, node in subgraphs.items()}
    ends = {((node.id, "body"),): calls[name] for name, node in subgraphs.items() if calls[name].unit == CALL}
    for each in editors(editor):
        for node in list(each.nodes.values()):
            if node.op == BUFFER:
                placement = Placement(MEMORY, reason="it lies beside the weights, and outlives a run")
            elif node.op == SUBGRAPH:
                placement = Placement(HOST, reason="the host keeps its program, for all its calls")
            elif node.op == CALL_SUBGRAPH:
                placement = calls[node.attrs["subgraph"]]
            elif each.path in ends and node.op in ("Input", "Output"):
                placement = Placement(CALL, reason="the caller has it on the device")
            else:
                continue
            each.update(node.id, placement=replace(placement, device=node.device))
        each.commit(keep_on_device.name, keep_on_device.source)


def _placement_of_calls(subgraph: Node) -> Placement:
    body: Graph = subgraph.attrs["body"]
    time_us = sum(node.placement.time_us for node in body if node.placement)
    ends = [*(node.desc() for node in body.input_nodes), *map(body.desc, body.results)]
    if not all(is_handle(desc) or (desc.is_static and desc.dtype is not DType.STRING) for desc in ends):
        return Placement(HOST, reason="the size of one of its tensors depends on values", time_us=time_us)
    reason = "the host launches the subgraph's kernels, and its tensors stay on the device"
    return Placement(CALL, reason=reason, time_us=time_us)
