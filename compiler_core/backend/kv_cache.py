"""A decoder's KV cache: the keys and values of all earlier tokens, which each run takes and gives back.

    past ─► Concat(past, new) ─► present      it grows
    past ─► ScatterND(past, new) ─► present   it is static: it has room for all the tokens to come
    past ─► GroupQueryAttention ─► present    either

ONNX has no memory that outlives a run, so a cache is an input and an output. An attention op says which of
its ports they are. What a Concat or a scatter writes is a cache if attention reads it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..ir import OUTPUT, Graph, Node, Ref
from ..metadef import Family, Registry, Trait

CACHE = "cache"  # the unit of a cache's ends, and of the Casts beside them
APPENDS = "_appends"  # the attribute of a node that writes only the new tokens
ONLY_READ = "the keys and values of an encoder stay on the device, as every token reads them"
SCATTERS = ("ScatterND", "ScatterElements", "TensorScatter")
_PAST, _PRESENT = re.compile("past|cache", re.IGNORECASE), re.compile("present|past|cache", re.IGNORECASE)


class CacheUpdate(NamedTuple):
    past: Node  # the graph's input
    node: Node
    present: Ref
    axis: int  # of the tokens


def cache_updates(graph: Graph, registry: Registry) -> Iterator[CacheUpdate]:
    results = {way_out(node, graph)[0].inputs[0] for node in graph.output_nodes}
    for past in graph.input_nodes:
        source = (casts_after(past, graph) or [past])[-1]
        for node in map(graph.__getitem__, graph.users[source.id]):
            metadef = registry.find(node.op, node.opset)
            ports = [index for index, ref in enumerate(node.inputs) if ref == Ref(source.id)]
            writes = node.op in SCATTERS or (node.op == "Concat" and len(node.inputs) == 2)
            is_kept = Ref(node.id) in results or is_named_past(past)
            if writes and ports == [0] and is_kept and is_attended(node, graph, registry):
                yield CacheUpdate(past, node, Ref(node.id), node.attrs.get("axis", -2))
            for port in (each for each in ports if metadef and each in metadef.op.caches):
                assert metadef is not None
                yield CacheUpdate(past, node, Ref(node.id, metadef.op.caches[port]), -2)


def cache_ends(graph: Graph, registry: Registry) -> set[int]:
    """The ids of the inputs and outputs that are caches."""
    outputs = dict(zip(graph.results, graph.outputs, strict=True))
    updates = (each for each in cache_updates(graph, registry) if each.present in outputs)
    return {id for each in updates for id in (each.past.id, outputs[each.present])}


def readers(start: Node, graph: Graph, registry: Registry) -> Iterator[tuple[Node, int]]:
    """The nodes that read a tensor, and at which port, even after it has been moved, converted or scaled."""
    waiting, seen = [start.id], {start.id}
    for id in waiting:
        for user in map(graph.__getitem__, graph.users[id]):
            traits = registry.traits(user)
            takes_any = user.op == "Concat" or traits & Trait.ELEMENTWISE
            takes_first = traits & (Trait.VIEW | Trait.MOVES_DATA) or user.op.endswith((*SCATTERS, "Linear"))
            for port in (port for port, ref in enumerate(user.inputs) if ref and ref.node == id):
                yield user, port
                if (takes_any or (takes_first and not port)) and user.id not in seen:
                    seen.add(user.id)
                    waiting.append(user.id)


def is_attended(node: Node, graph: Graph, registry: Registry) -> bool:
    """Keys and values are the right operand of a product, where any other layer has its weights."""
    return any(
        (port > 0 and user.op.endswith("Attention")) or (port == 1 and registry.family(user) is Family.MATRIX)
        for user, port in readers(node, graph, registry)
    )


def is_named_past(node: Node) -> bool:
    name, desc = node.attrs["name"], node.attrs.get("desc")
    is_by_token = desc is not None and not desc.container and len(desc.shape or ()) >= 3
    return is_by_token and bool(_PAST.search(name))


def is_named_present(node: Node) -> bool:
    return bool(_PRESENT.search(node.attrs["name"]))


def is_of_encoder(node: Node) -> bool:
    """Cross-attention reads such an input, whose length is not the decoder's."""
    return bool(re.search("encoder|cross", node.attrs["name"], re.IGNORECASE))


def casts_after(node: Node, graph: Graph) -> list[Node]:
    users = [graph[id] for id in graph.users[node.id]]
    return users if len(users) == 1 and users[0].op == "Cast" else []


def way_out(output: Node, graph: Graph) -> list[Node]:
    """A graph's output, behind the Cast that only it reads."""
    assert output.op == OUTPUT
    before = graph[output.predecessors[0]]
    return [before, output] if before.op == "Cast" and len(graph.users[before.id]) == 1 else [output]


def is_cache(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == CACHE


def cache_tensors(graph: Graph, roots: dict[Ref, Ref]) -> set[Ref]:
    """Those that `place` has put into the cache's own memory, outside the arena."""
    ends = list(filter(is_cache, graph))
    read = (ref for node in ends for ref in node.inputs if ref)
    return {*(Ref(node.id) for node in ends if node.op != OUTPUT), *(roots.get(ref, ref) for ref in read)}


def cache_bytes(graph: Graph) -> int:
    """After a run, and in the dtype that the kernels keep it in."""
    firsts = (way_out(node, graph)[0] for node in graph.output_nodes if is_cache(node))
    written = [ref for node in firsts for ref in node.inputs if ref]
    unchanged = (x for x in graph.input_nodes if x.placement and x.placement.reason == ONLY_READ)
    read = [Ref((casts_after(node, graph) or [node])[-1].id) for node in unchanged]
    return sum(graph.desc(ref).nbytes for ref in {*written, *read})
