"""A decoder's KV cache: the keys and values of all earlier tokens, which each run takes and gives back.

    past ─► Concat(past, new) ─► present            past ─► GroupQueryAttention ─► present

ONNX has no memory that outlives a run, so a cache is an input and an output. An attention op says which of
its ports they are. Of a Concat, only the names that exporters agree on tell.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..ir import OUTPUT, Graph, Node, Ref
from ..metadef import Registry

CACHE = "cache"  # the unit of a cache's ends, and of the Casts beside them
APPENDS = "_appends"  # the attribute of a node that writes only the new tokens
_PAST, _PRESENT = re.compile("past|cache", re.IGNORECASE), re.compile("present|past|cache", re.IGNORECASE)
_OF_ENCODER = re.compile("encoder|cross", re.IGNORECASE)  # such a cache does not grow


class CacheUpdate(NamedTuple):
    past: Node  # the graph's input
    node: Node
    present: Ref
    axis: int  # of the tokens


def cache_updates(graph: Graph, registry: Registry) -> Iterator[CacheUpdate]:
    for past in graph.input_nodes:
        source = (casts_after(past, graph) or [past])[-1]
        for node in map(graph.__getitem__, graph.users[source.id]):
            metadef = registry.find(node.op, node.opset)
            ports = [index for index, ref in enumerate(node.inputs) if ref == Ref(source.id)]
            if node.op == "Concat" and ports == [0] and len(node.inputs) == 2 and is_named_past(past):
                yield CacheUpdate(past, node, Ref(node.id), node.attrs.get("axis", -2))
            for port in (each for each in ports if metadef and each in metadef.op.caches):
                assert metadef is not None
                yield CacheUpdate(past, node, Ref(node.id, metadef.op.caches[port]), -2)


def is_named_past(node: Node) -> bool:
    name, desc = node.attrs["name"], node.attrs.get("desc")
    is_by_token = desc is not None and not desc.container and len(desc.shape or ()) >= 3
    return is_by_token and bool(_PAST.search(name)) and not _OF_ENCODER.search(name)


def is_named_present(node: Node) -> bool:
    return bool(_PRESENT.search(node.attrs["name"])) and not _OF_ENCODER.search(node.attrs["name"])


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
    return sum(graph.desc(ref).nbytes for node in firsts for ref in node.inputs if ref)
