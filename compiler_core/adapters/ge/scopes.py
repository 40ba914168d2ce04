"""Ops that share a `fusion_scope` are one kernel, and so become one FusedKernel with them in its body."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from compiler_core.ir import INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.ir.graph import in_order
from compiler_core.ir.names import Names

SCOPE = "fusion_scope"


def fuse_scopes(graph: Graph, ids: Iterator[int], names: Names) -> Graph:
    scopes = _scopes(graph)
    if not scopes:
        return graph
    owners = {node.id: kernel for members in scopes for kernel in [next(ids)] for node in members}
    read_outside = {
        ref for node in graph for ref in node.inputs if ref and owners.get(ref.node) != owners.get(node.id)
    }
    kernels: dict[int, Node] = {}
    moved: dict[Ref, Ref] = {}
    for members in scopes:
        id = owners[members[0].id]
        made = [Ref(node.id, index) for node in members for index in range(len(node.tensor_names))]
        results = [ref for ref in made if ref in read_outside] or made[-1:]
        kernels[id] = _kernel(id, members, results, graph, ids, names)
        moved |= {ref: Ref(id, index) for index, ref in enumerate(results)}
    nodes = {}
    for id in dict.fromkeys(owners.get(id, id) for id in graph.nodes):
        node = kernels.get(id) or graph[id]
        inputs = tuple(ref and moved.get(ref, ref) for ref in node.inputs)
        after = tuple(dict.fromkeys(owners.get(each, each) for each in node.after))
        nodes[id] = replace(node, inputs=inputs, after=after)
    return replace(graph, nodes=in_order(nodes))


def _scopes(graph: Graph) -> list[list[Node]]:
    """A scope that a path leaves and enters again cannot be one node. Its ops stay apart."""
    scopes: dict[int, list[Node]] = defaultdict(list)
    for node in graph.operators:
        if isinstance(scope := node.attrs.get(SCOPE), int) and scope >= 0:
            scopes[scope].append(node)
    shared = [members for members in scopes.values() if len(members) > 1]
    if not shared:
        return []
    leader = {node.id: members[0].id for members in shared for node in members}
    edges = {(leader.get(id, id), leader.get(node.id, node.id)) for node in graph for id in node.predecessors}
    import networkx as nx  # slow to import, and only dumps need it

    cycles = nx.strongly_connected_components(nx.DiGraph(list(edges)))
    tangled = {id for cycle in cycles if len(cycle) > 1 for id in cycle}
    return [members for members in shared if members[0].id not in tangled]


def _kernel(
    id: int, members: list[Node], results: list[Ref], graph: Graph, ids: Iterator[int], names: Names
) -> Node:
    inside = {node.id for node in members}
    scope = members[0].attrs[SCOPE]
    name = names.take(f"{members[0].name}/kernel")
    reads = list(
        dict.fromkeys(ref for node in members for ref in node.inputs if ref and ref.node not in inside)
    )
    ports = {ref: _port(next(ids), names.take(f"{name}/in{n}"), ref, graph) for n, ref in enumerate(reads)}
    nodes = list(ports.values())
    for node in members:
        inputs = tuple(Ref(ports[ref].id) if ref in ports else ref for ref in node.inputs)
        nodes.append(replace(node, inputs=inputs, after=tuple(each for each in node.after if each in inside)))
    tensors = tuple(graph[ref.node].tensor_names[ref.output] for ref in results)
    outputs = [
        Node(next(ids), names.take(f"{name}/out{n}"), OUTPUT, (ref,), {"name": tensors[n]}, outputs=())
        for n, ref in enumerate(results)
    ]
    body = Graph(
        f"{SCOPE} {scope}",
        {node.id: node for node in (*nodes, *outputs)},
        tuple(node.id for node in ports.values()),
        tuple(node.id for node in outputs),
    )
    return Node(
        id,
        name,
        "FusedKernel",
        tuple(reads),
        {"body": body},
        tensors,
        tuple(body.input_descs(node)[0] for node in outputs),
        after=tuple(dict.fromkeys(each for node in members for each in node.after if each not in inside)),
        origins=tuple(dict.fromkeys(origin for node in members for origin in node.origins)),
        scope=members[0].scope,
        placement=members[0].placement and replace(members[0].placement, reason=f"{SCOPE} {scope}"),
    )


def _port(id: int, name: str, ref: Ref, graph: Graph) -> Node:
    producer = graph[ref.node]
    tensor, desc = producer.tensor_names[ref.output], graph.desc(ref)
    return Node(id, name, INPUT, (), {"name": tensor, "desc": desc}, (tensor,), (desc,))
