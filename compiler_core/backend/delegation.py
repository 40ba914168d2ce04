"""`--placement cost`: which nodes are worth the copies to the device and back."""

from collections.abc import Container, Mapping

from ..context import Context
from ..ir import CONSTANT, Graph, Node, Ref
from ..ir.devices import is_collective
from ..ir.handles import is_buffer, is_handle
from ..target import HOST, Inputs
from .solver.choices import Option, Problem, cheapest
from .variants import NodeVariant, can_be_view, fastest_kernel

DEVICE = "device"


def host_time_us(node: Node, inputs: Inputs, context: Context) -> float:
    """Zero where no size is known to work it out from."""
    known = all(desc is None or desc.is_static for desc in (*inputs, *(node.outputs or ())))
    return context.target.host_time_us(node, inputs) if known and not node.bodies else 0.0


def what_does_not_pay(
    graph: Graph, context: Context, lowered: Mapping[int, NodeVariant], resident: Container[int] = ()
) -> dict[int, str]:
    """The nodes that have a kernel but are better left on the host, and why.

    `lowered` holds the nodes that would run in half precision on the device, and `resident` those that are
    there without a kernel.
    """
    roots: dict[Ref, Ref] = {}  # of views, which are on the side of their input
    options: dict[int, list[Option[str]]] = {}
    for node in graph:
        inputs = graph.input_descs(node)
        reads = [roots.get(ref, ref) for ref in node.inputs if ref and not is_handle(graph.desc(ref))]
        writes = [Ref(node.id, index) for index in range(len(node.tensor_names))]
        if node.is_operator and can_be_view(node, inputs, context):
            roots[Ref(node.id)] = reads[0]
        elif node.op != CONSTANT:
            stays = node.id in resident and context.is_enabled("keep_on_device")
            times = {DEVICE: 0.0} if stays else _times_us(node, inputs, lowered, context)
            options[node.id] = [
                Option(time, [(ref, side) for ref in reads], dict.fromkeys(writes, side))
                for side, time in times.items()
            ]
    problem = Problem(options, lambda ref, *_: context.target.copy_time_us(graph.desc(ref).nbytes))
    picks = cheapest(problem, context.warn)
    return {
        id: f"it does not pay: {both[0].cost:.1f} µs on the host,"
        f" against {both[1].cost:.1f} µs on the device and the copies there and back"
        for id, both in options.items()
        if len(both) == 2 and not picks[id]
    }


def _times_us(
    node: Node, inputs: Inputs, lowered: Mapping[int, NodeVariant], context: Context
) -> dict[str, float]:
    """On each side that is open to it. Buffers, links and side streams exist only on the device."""
    variant = lowered.get(node.id, NodeVariant(node, inputs))
    kernel = fastest_kernel(variant.node, variant.inputs, context) if node.is_operator else None
    if kernel is None:
        return {HOST: 0.0}
    if node.side_stream or is_collective(node) or any(map(is_buffer, inputs)):
        return {DEVICE: kernel.time_us}
    return {HOST: host_time_us(node, inputs, context), DEVICE: kernel.time_us}
