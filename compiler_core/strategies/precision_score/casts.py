"""What a Cast costs. Most of a small one's time is its launch, which it saves if it can share a kernel.

Which Casts will share one is only estimated, so on very small graphs the score can lose to `mixed`.
"""

from compiler_core.backend.conversions import place_conversion
from compiler_core.backend.variants import NodeVariant, any_kernel
from compiler_core.context import Context
from compiler_core.ir import INPUT, DType, Graph, Node, Ref, TensorDesc
from compiler_core.metadef import Trait
from compiler_core.target import CUBE, KernelChoice

from .table import fastest


def cast_us(graph: Graph, ref: Ref, have: DType, want: DType, context: Context) -> float:
    desc = graph.desc(ref)
    alone = place_conversion(desc.lower(have), desc.lower(want), context)
    if alone is None:
        return 2 * context.target.copy_time_us(desc.nbytes)
    one = TensorDesc(desc.dtype, (1,))
    launch = place_conversion(one.lower(have), one.lower(want), context)
    if launch and context.is_enabled("fuse_kernels") and _has_company(graph, ref, launch.time_us, context):
        return max(alone.time_us - launch.time_us, 0)
    return alone.time_us


def _has_company(graph: Graph, ref: Ref, launch_us: float, context: Context) -> bool:
    """Whether it could join an input's TransData, an elementwise neighbour, or a cube op's epilogue."""
    producer, users = graph[ref.node], [graph[id] for id in graph.users[ref.node]]
    if producer.op == INPUT and any((_packing_gain_us(x, graph, context) or 0) > launch_us for x in users):
        return True
    if len(users) > 1:
        return False
    if any(x.is_operator and Trait.ELEMENTWISE in context.registry.traits(x) for x in (producer, *users)):
        return True
    return _packing_gain_us(producer, graph, context) is not None


def _packing_gain_us(node: Node, graph: Graph, context: Context) -> float | None:
    """How much faster a cube op is on packed tensors; None for any other node."""
    inputs = graph.input_descs(node)
    plain = any_kernel(node, inputs, context) if node.is_operator else None
    if not isinstance(plain, KernelChoice) or plain.unit != CUBE:
        return None
    return plain.time_us - fastest(NodeVariant(node, inputs), context).time_us
