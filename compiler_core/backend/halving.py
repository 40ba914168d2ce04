"""What `assign_precision` asks about a node: can it compute in half precision, and may it?"""

from ..context import Context
from ..ir import DType, Graph, Node
from ..metadef import Family, Trait
from ..ops.int8 import INT8_OPS
from .mixlist import data_ports, usual_list
from .overrides import WHITE
from .target import NoKernel
from .variants import Variant, any_kernel, can_be_view, why_never_on_device

FULL = DType.FLOAT32


def in_half(node: Node, half: DType, graph: Graph, context: Context) -> Variant | NoKernel | None:
    """The node in half precision; None if there is nothing about it to lower."""
    inputs, metadef = graph.input_descs(node), context.registry.of(node)
    ports = [i for i in data_ports(node, inputs, context.registry) if (d := inputs[i]) and d.dtype is FULL]
    if node.op in ("Cast", *INT8_OPS) and node.desc().dtype is FULL:
        node = node.with_attrs(to=half.code)
    elif not ports:
        return None
    if reason := why_never_on_device(node, inputs, context):
        return NoKernel(reason)
    if metadef.op.family is Family.CONVERSION and node.op not in ("Cast", "QuantizeLinear"):
        return NoKernel("its scales decide how other tensors are rounded")
    lowered = [desc and (desc.lower(half) if i in ports else desc) for i, desc in enumerate(inputs)]
    variant = Variant.of(node, lowered, context)
    shapes = [
        [desc and desc.shape for desc in each.outputs or ()]
        for each in (node, variant.node if variant else node)
    ]
    if variant is None or shapes[0] != shapes[1]:
        return NoKernel(f"{node.op} cannot take these inputs in {half}")
    if can_be_view(variant.node, lowered, context):
        return variant
    kernel = any_kernel(variant.node, lowered, context)
    return kernel if isinstance(kernel, NoKernel) else variant


def is_indifferent(node: Node, context: Context) -> bool:
    """Whether it computes nothing, so that even a strict mode leaves it to save Casts."""
    converts = node.op in ("Cast", "QuantizeLinear")
    return converts or bool(context.registry.traits(node) & (Trait.VIEW | Trait.READS_SHAPE))


def must_be_exact(graph: Graph, context: Context) -> dict[int, str]:
    """The nodes that compute a float which becomes an integer or a size, each with the node that needs it.

    Rounding 2049 to 2048 there is no small error. The search ends at the cube, whose results are data.
    """
    exact: dict[int, str] = {}
    for node in reversed(graph.operators):
        if node.op == "Range" or (node.op == "Cast" and node.desc().dtype.is_integer):
            exact[node.id] = node.name
        if node.id in exact and usual_list(node, context.registry) == WHITE:
            del exact[node.id]
        sizes = range(1, len(node.inputs)) if node.op in ("Resize", "Upsample", "OneHot") else ()
        for index, ref in enumerate(node.inputs):
            if ref and graph.desc(ref).dtype is FULL and (node.id in exact or index in sizes):
                exact.setdefault(ref.node, exact.get(node.id, node.name))
    return exact
