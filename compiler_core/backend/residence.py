"""What is on the device without being a kernel: buffers, and the operands of calls.

    Gather ─► call ─► call ─► MatMul        no copy to the host, between the calls or inside them

The host launches a subgraph's kernels, as it does a branch's. But the body reads its arguments where the
caller left them, and its results stay on the device.
"""

from ..ir import Graph, Node, Ref
from ..ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH, SubgraphDesc
from .program import Program, Task, TaskKind

CALL, MEMORY = "call", "memory"  # units: of a call and the ends of its body; of a buffer
STRUCTURE = (BUFFER, SUBGRAPH, CALL_SUBGRAPH)


def is_resident(node: Node) -> bool:
    """Whether it is a call, or an input or output of a subgraph, whose tensors stay on the device."""
    return node.placement is not None and node.placement.unit == CALL


def workspace_users(task: Task, program: Program) -> list[int]:
    """The calls of a subgraph take turns in its workspace.

    One subgraph may call another, so each workspace stays for as long as any subgraph can still be called.
    """
    graph = program.graph
    if graph[task.node].op != SUBGRAPH:
        return [task.id]
    hosts = [each for each in program.tasks[task.id + 1 :] if each.kind is TaskKind.HOST]
    callers = [x for x in hosts if any(isinstance(d, SubgraphDesc) for d in graph.input_descs(graph[x.node]))]
    return [task.id, *(each.id for each in callers)]


def kept_results(graph: Graph, roots: dict[Ref, Ref]) -> set[Ref]:
    """The tensors that a subgraph's body must leave alone, as its caller will read them."""
    pairs = zip(graph.output_nodes, graph.results, strict=True)
    return {roots.get(ref, ref) for node, ref in pairs if is_resident(node)}
