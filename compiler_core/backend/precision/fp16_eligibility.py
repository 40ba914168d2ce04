"""What `assign_precision` asks about a node: can it compute in half precision, and may it?"""

from collections import defaultdict

from compiler_core.backend.variants import NodeVariant, any_kernel, can_be_view, why_never_on_device
from compiler_core.context import Context
from compiler_core.ir import DType, Graph, Node, Ref
from compiler_core.ir.handles import CALL_SUBGRAPH, SUBGRAPH
from compiler_core.metadef import Family, Trait
from compiler_core.ops.int8 import INT8_OPS
from compiler_core.target import NoKernel

from .mixlist import data_ports, usual_list
from .overrides import WHITE

FULL = DType.FLOAT32


def in_half(node: Node, half: DType, graph: Graph, context: Context) -> NodeVariant | NoKernel | None:
    """The node in half precision; None if there is nothing about it to lower."""
    inputs, metadef = graph.input_descs(node), context.registry.of(node)
    ports = {i for i in data_ports(node, inputs, context.registry) if (d := inputs[i]) and d.dtype is FULL}
    if node.op in ("Cast", *INT8_OPS) and node.desc().dtype is FULL:
        node = node.with_attrs(to=half.code)
    elif not ports:
        return None
    if reason := why_never_on_device(node, inputs, context):
        return NoKernel(reason)
    if metadef.op.family is Family.CONVERSION and node.op not in ("Cast", "QuantizeLinear"):
        return NoKernel("its scales decide how other tensors are rounded")
    lowered = [desc and (desc.lower(half) if i in ports else desc) for i, desc in enumerate(inputs)]
    variant = NodeVariant.of(node, lowered, context)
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

    Rounding 2049 to 2048 there is no small error. The search goes back to the inputs. It ends at the first
    cube op for 8-bit integers, which are pixels, and in the modes that are to lower all that they can.
    """
    nodes, links = {node.id: node for node in graph.walk()}, _through_nested_graphs(graph)
    is_strict = context.options.precision in ("fp16", "bf16")
    exact: dict[int, str] = {}
    seen: set[tuple[Ref, bool]] = set()
    for reader in reversed(nodes.values()):
        waiting = list(_exact_tensors(reader))
        is_deep = (
            bool(waiting) and not is_strict and not (reader.op == "Cast" and reader.desc().dtype.bits <= 8)
        )
        while waiting:
            node = nodes[(ref := waiting.pop()).node]
            if (ref, is_deep) in seen or not (node is reader or node.desc(ref.output).dtype.is_float):
                continue
            seen.add((ref, is_deep))
            exact.setdefault(node.id, reader.name)
            if ref in links:
                waiting += links[ref]
            elif node.is_operator and (is_deep or usual_list(node, context.registry) != WHITE):
                waiting += filter(None, node.inputs)
    return exact


def _exact_tensors(node: Node) -> list[Ref]:
    if node.op == "Range" or (node.op in ("Cast", "CastLike") and node.desc().dtype.is_integer):
        return [Ref(node.id)]
    return [ref for ref in node.inputs[1:] if ref] if node.op in ("Resize", "Upsample", "OneHot") else []


def _through_nested_graphs(graph: Graph) -> dict[Ref, list[Ref]]:
    """For each input of a nested graph, and each result of its node, the tensors that it may be."""
    subgraphs = {node.name: node.bodies for node in graph.walk() if node.op == SUBGRAPH}
    links: dict[Ref, list[Ref]] = defaultdict(list)
    for node in (node for node in graph.walk() if node.op != SUBGRAPH):
        is_call = node.op == CALL_SUBGRAPH
        for body in (subgraphs.get(node.attrs["subgraph"], {}) if is_call else node.bodies).values():
            inner = list(map(Ref, body.inputs))
            results = [Ref(node.id, index) for index in range(len(node.tensor_names))]
            # A Loop's condition comes first among its body's results, and an If's among its own inputs.
            pairs = [
                *zip(reversed(results), reversed(body.results), strict=False),
                *zip(
                    inner if is_call else inner[::-1],
                    node.inputs[1:] if is_call else node.inputs[::-1],
                    strict=False,
                ),
                *zip(inner[node.op == "Loop" :], body.results[: _carried(node, body)], strict=False),
            ]
            for ref, source in pairs:
                links[ref] += [source] if source else []
    return links


def _carried(node: Node, body: Graph) -> int:
    """How many of the body's first results go round to its inputs."""
    own: int = len(body.inputs) - node.captures
    return {"Loop": own - 1, "Scan": own - int(node.attrs.get("num_scan_inputs", 0))}.get(node.op, 0)
