"""Cuts a graph short, which is the way past an op that is not known."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..ir import OUTPUT, Graph, Node, Ref, TensorDesc
from ..ir.graph import topological_order
from ..ir.names import Names
from ..support.errors import PasslensError
from ..support.text_files import did_you_mean


def cut_graph(graph: Graph, names: Sequence[str]) -> Graph:
    """The part that computes these tensors, with them as its outputs. A node stands for its first output."""
    if not names:
        return graph
    tensors = {name: Ref(node.id, i) for node in graph for i, name in enumerate(node.tensor_names) if name}
    results = dict(_find(graph, tensors, name) for name in names)
    needed = set(topological_order([ref.node for ref in results.values()], lambda id: graph[id].predecessors))
    nodes = {node.id: node for node in graph if node.id in needed}
    node_names = Names(node.name for node in graph.walk() if node.id not in graph.outputs)
    first_id = 1 + max(node.id for node in graph.walk())
    outputs = {
        id: Node(id, node_names.take(name), OUTPUT, (ref,), {"name": name}, declared=(_declared(graph, ref),))
        for id, (name, ref) in enumerate(results.items(), first_id)
    }
    inputs = tuple(id for id in graph.inputs if id in needed)
    return replace(graph, nodes=nodes | outputs, inputs=inputs, outputs=tuple(outputs))


def _find(graph: Graph, tensors: dict[str, Ref], name: str) -> tuple[str, Ref]:
    if name in tensors:
        return name, tensors[name]
    for node in graph.walk():
        if name in (node.name, *node.tensor_names) and any(node.tensor_names):
            if node.id not in graph.nodes:
                raise PasslensError(f"{name} is inside a nested graph; cut at the node that holds it")
            first = next(filter(None, node.tensor_names))
            return first, tensors[first]
    if ref := _numbered_output(graph, name):
        return graph[ref.node].tensor_names[ref.output], ref
    known = [*tensors, *(node.name for node in graph.operators)]
    raise PasslensError(f"the graph has no tensor {name!r} to cut at{did_you_mean(name, known)}")


def _numbered_output(graph: Graph, name: str) -> Ref | None:
    """The tensor that GE calls "node:0"."""
    if not (parts := re.fullmatch(r"(.+):([0-9]{1,9})", name)):
        return None
    named = [node for node in graph if node.name == parts[1] and node.tensor_names]
    for node in named or [node for node in graph if node.tensor_names[:1] == (parts[1],)]:
        if not any(node.tensor_names[int(parts[2]) :][:1]):
            raise PasslensError(f"{node.name} has no output {parts[2]} to cut at; they count from 0")
        return Ref(node.id, int(parts[2]))
    return None


def _declared(graph: Graph, ref: Ref) -> TensorDesc | None:
    """Only what the file says of its own outputs: its notes on inner tensors are often stale."""
    return next(
        (node.declared[0] for node in graph.output_nodes if node.inputs == (ref,) and node.declared), None
    )
