"""What is on the device without being a kernel: buffers, and the operands of calls.

    Gather ─► call ─► call ─► MatMul        no copy to the host, between the calls or inside them

The host launches a subgraph's kernels, as it does a branch's. But the body reads its arguments where the
caller left them, and its results stay on the device.
"""

from ..ir import DType, Graph, Node, Ref
from ..ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH, SubgraphDesc, is_handle
from ..program import Program, TaskKind

CALL, MEMORY = "call", "memory"  # units: of a call and the ends of its body; of a buffer
STRUCTURE = (BUFFER, SUBGRAPH, CALL_SUBGRAPH)


def resident_nodes(outermost: Graph) -> set[int]:
    """The calls whose tensors can stay on the device, and the inputs and outputs of their subgraphs."""
    subgraphs = {node.name: node.attrs["body"] for node in outermost if node.op == SUBGRAPH}
    bodies = {name: body for name, body in subgraphs.items() if _has_storable_ends(body)}
    if not bodies:
        return set()
    calls = (node for node in outermost.walk() if node.op == CALL_SUBGRAPH)
    ends = {id for body in bodies.values() for id in (*body.inputs, *body.outputs)}
    return ends | {node.id for node in calls if node.attrs["subgraph"] in bodies}


def _has_storable_ends(body: Graph) -> bool:
    ends = [*(node.desc() for node in body.input_nodes), *map(body.desc, body.results)]
    return all(is_handle(desc) or (desc.is_static and desc.dtype is not DType.STRING) for desc in ends)


def is_resident(node: Node) -> bool:
    """Whether `place` has found it among those."""
    return node.placement is not None and node.placement.unit == CALL


def last_callers(program: Program) -> list[int]:
    """On each stream, the last task that may call a subgraph.

    One subgraph may call another, so the workspace of each stays until all of these have ended.
    """
    graph = program.graph
    hosts = (task for task in program.tasks if task.kind is TaskKind.HOST and graph[task.node].op != SUBGRAPH)
    callers = (x for x in hosts if any(isinstance(d, SubgraphDesc) for d in graph.input_descs(graph[x.node])))
    return list({task.stream: task.id for task in callers}.values())


def kept_results(graph: Graph, roots: dict[Ref, Ref]) -> set[Ref]:
    """The tensors that a subgraph's body must leave alone, as its caller will read them."""
    pairs = zip(graph.output_nodes, graph.results, strict=True)
    return {roots.get(ref, ref) for node, ref in pairs if is_resident(node)}
