"""Replaces the ops that another compiler has fused by one FusedKernel, with them in its body."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from compiler_core.ir import INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.ir.graph import in_order
from compiler_core.ir.names import Names


class KernelGroup(NamedTuple):
    name: str  # of the kernel's node
    title: str  # of its body
    members: Sequence[Node]  # in the graph's order


def fuse_groups(graph: Graph, groups: Sequence[KernelGroup], ids: Iterator[int], names: Names) -> Graph:
    if not groups or not (groups := _untangled(graph, groups)):
        return graph
    owners = {node.id: kernel for group in groups for kernel in [next(ids)] for node in group.members}
    read_outside = {
        ref for node in graph for ref in node.inputs if ref and owners.get(ref.node) != owners.get(node.id)
    }
    kernels: dict[int, Node] = {}
    moved: dict[Ref, Ref] = {}
    for group in groups:
        id, members = owners[group.members[0].id], group.members
        made = [Ref(node.id, index) for node in members for index in range(len(node.tensor_names))]
        results = [ref for ref in made if ref in read_outside] or made[-1:]
        kernels[id] = _kernel(id, group, results, graph, ids, names)
        moved |= {ref: Ref(id, index) for index, ref in enumerate(results)}
    nodes = {}
    for id in dict.fromkeys(owners.get(id, id) for id in graph.nodes):
        node = kernels.get(id) or graph[id]
        inputs = tuple(ref and moved.get(ref, ref) for ref in node.inputs)
        after = tuple(dict.fromkeys(owners.get(each, each) for each in node.after))
        is_same = (inputs, after) == (node.inputs, node.after)
        nodes[id] = node if is_same else replace(node, inputs=inputs, after=after)
    return replace(graph, nodes=in_order(nodes))


def _untangled(graph: Graph, groups: Sequence[KernelGroup]) -> list[KernelGroup]:
    """A group that a path leaves and enters again cannot be one node. Its ops stay apart."""
    import networkx as nx  # slow to import, and only other compilers' kernels need it

    leader = {node.id: group.members[0].id for group in groups for node in group.members}
    edges = {(leader.get(id, id), leader.get(node.id, node.id)) for node in graph for id in node.predecessors}
    cycles = nx.strongly_connected_components(nx.DiGraph(list(edges)))
    tangled = {id for cycle in cycles if len(cycle) > 1 for id in cycle}
    return [group for group in groups if group.members[0].id not in tangled]


def _kernel(
    id: int, group: KernelGroup, results: list[Ref], graph: Graph, ids: Iterator[int], names: Names
) -> Node:
    name, title, members = group
    inside = {node.id for node in members}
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
        title,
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
        line=members[0].line,
        placement=members[0].placement and replace(members[0].placement, reason=title),
    )


def _port(id: int, name: str, ref: Ref, graph: Graph) -> Node:
    producer = graph[ref.node]
    tensor, desc = producer.tensor_names[ref.output], graph.desc(ref)
    return Node(id, name, INPUT, (), {"name": tensor, "desc": desc}, (tensor,), (desc,))
