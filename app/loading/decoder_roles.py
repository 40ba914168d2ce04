"""Tells whether a graph is a decoder with a KV cache, and what each of its inputs is.

A name alone decides nothing: forecasters have a "past" too, and streaming speech models a "cache". A KV
cache is written and then read by attention, and a decoder appends one entry to it for each token.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from compiler_core.backend.kv_cache import (
    SCATTERS,
    cache_updates,
    is_attended,
    is_named_past,
    is_of_encoder,
    readers,
)
from compiler_core.ir import CONSTANT, Dim, Graph, Node, Shape, Sym
from compiler_core.metadef import Family, Registry, Trait
from compiler_core.metadef.validation import validate_graph
from compiler_core.passes.graph.inline import inline_taken_branch
from compiler_core.passes.graph.specialize import with_value
from compiler_core.rewrite import Editor

from .decoders import Decoder, Role
from .random_inputs import uses_of

_BY_PORT = {"seqlens_k": Role.LAST, "total_sequence_length": Role.TOTAL}
_BY_NAME = {r"position|(\b|_)pos(\b|_)": Role.POSITIONS, "past.*len": Role.CACHED}


class Cache(NamedTuple):
    node: Node  # the graph's input
    length: Dim
    writer: Node


def find_decoder(graph: Graph, registry: Registry) -> Decoder | None:
    """None unless it takes tokens, and a cache that can be more or less full."""
    graph = _with_cached_branch(graph, registry)
    caches = list(_caches(graph, registry))
    if not caches:
        return None
    taken = {each.node.id for each in caches}
    others = [x for x in graph.input_nodes if x.id not in taken and _is_own(x)]
    roles = {x.id: role for x in others if (role := _role(x, graph, registry))}
    tokens = _tokens([x for x in others if x.id not in roles], graph, registry)
    implied = _implied_sizes(graph, registry, caches)
    room = tuple(each.length for each in caches if _is_static(each))
    lengths = [each.length for each in caches]
    cached = tuple(x for x in lengths if isinstance(x, Sym) and x not in room and x not in implied)
    is_told_how_full = roles and (room or implied.keys() & lengths)
    if not tokens or not (cached or is_told_how_full):
        return None
    masks = [_shape(graph[id]) for id in roles if roles[id] is Role.MASK]
    positions = [_shape(graph[id]) for id in roles if roles[id] is Role.POSITIONS]
    total = tuple(shape[-1] for shape in masks if shape[-1] not in room)
    if not cached and any(each.writer.op in SCATTERS for each in caches):  # its scores span the whole cache
        room, total = (*room, *total), ()
    by_token = [x[-1] for x in positions if x] + [x[-2] for x in masks if len(x) > 2]
    batched = (*masks, *positions, *(_shape(each.node) for each in caches))
    limits = [*_position_limits(graph, registry, roles), *(x for x in room if isinstance(x, int))]
    return Decoder(
        batch=(tokens[0], *(x[0] for x in batched if len(x) in (2, 4))),
        tokens=(tokens[1], *(size for size in by_token if isinstance(size, Sym))),
        cached=cached,
        total=total,
        room=room,
        implied=implied,
        longest=min(limits, default=None),
        roles={graph[id].attrs["name"]: role for id, role in roles.items()},
        may_have_spare_room=all(each.writer.op.endswith("GroupQueryAttention") for each in caches),
    )


def _shape(node: Node) -> Shape:
    desc = node.attrs.get("desc")
    return () if desc is None or desc.container else desc.shape or ()


def _is_own(node: Node) -> bool:
    desc = node.attrs.get("desc")
    is_tensor = desc is not None and desc.shape is not None and not desc.container
    return is_tensor and "default" not in node.attrs and not is_of_encoder(node)


def _is_cache_flag(node: Node) -> bool:
    return "use_cache" in node.attrs["name"] and _is_own(node) and _shape(node) in ((), (1,))


def _with_cached_branch(graph: Graph, registry: Registry) -> Graph:
    """A merged decoder is one If, with a graph for the first run and another for those that have a cache."""
    flags = {node.id: with_value(node, True) for node in graph.input_nodes if _is_cache_flag(node)}
    if not flags:
        return graph
    editor = Editor(validate_graph(replace(graph, nodes={**graph.nodes, **flags}), registry)[0], registry)
    inline_taken_branch.function(editor)
    return editor.freeze()


def _caches(graph: Graph, registry: Registry) -> Iterator[Cache]:
    updates = {each.past.id: each for each in cache_updates(graph, registry)}
    for node in (x for x in graph.input_nodes if len(_shape(x)) >= 3 and not is_of_encoder(x)):
        if update := updates.get(node.id):
            yield from (Cache(node, size, update.node) for size in _shape(node)[update.axis :][:1])
        elif is_named_past(node) and is_attended(node, graph, registry):  # it is taken apart or turned first
            users = (user for user, _ in readers(node, graph, registry))
            if writer := next((x for x in users if x.op.endswith(("Concat", "Attention", *SCATTERS))), None):
                yield Cache(node, _shape(node)[-2], writer)


def _is_static(cache: Cache) -> bool:
    """Whether its length is that of the longest sequence."""
    writer = cache.writer
    if writer.op.endswith("GroupQueryAttention"):
        return isinstance(cache.length, int) and not writer.attrs.get("sliding_window_cache")
    return writer.op in SCATTERS


def _role(node: Node, graph: Graph, registry: Registry) -> Role | None:
    name = node.attrs["name"].lower()
    if _is_cache_flag(node):
        return Role.HAS_CACHE
    if "mask" in name:
        return Role.MASK if _shape(node) else None
    if not node.attrs["desc"].dtype.is_integer:
        return None
    uses = ((registry.find(x.op, x.opset), index) for x, index in uses_of(graph, registry, node))
    ports = (port.name for op, index in uses if op and (port := op.primitive.input_port(index)))
    by_name = (role for pattern, role in _BY_NAME.items() if re.search(pattern, name))
    return next((_BY_PORT[port] for port in ports if port in _BY_PORT), None) or next(by_name, None)


def _tokens(inputs: list[Node], graph: Graph, registry: Registry) -> Shape | None:
    """The shape of the ids, or else of the embeddings. Frames that a convolution merges are no tokens."""
    inputs = [x for x in inputs if len(_shape(x)) > 1 and not is_named_past(x)]
    if node := min(inputs, key=lambda each: each.attrs["desc"].dtype.is_float, default=None):
        families = (registry.family(user) for user, _ in readers(node, graph, registry))
        return None if Family.CONVOLUTION in families else _shape(node)
    return None


def _implied_sizes(graph: Graph, registry: Registry, caches: list[Cache]) -> dict[Dim, int]:
    """What the op that appends to a cache makes of the sizes that its input leaves open."""
    others = (size for each in caches for size in _shape(each.node)[1:] if size != each.length)
    slides = any(each.writer.attrs.get("sliding_window_cache") for each in caches)
    if not slides and not any(isinstance(size, Sym) for size in others):
        return {}
    graph, _ = validate_graph(graph, registry)
    found: dict[Dim, int] = {}
    for past, node, present, _ in cache_updates(graph, registry):
        result = next(iter((node.outputs or ())[present.output :]), None)
        sizes = dict(enumerate((result and result.shape) or ()))
        if node.outputs and (metadef := registry.find(node.op, node.opset)):
            sizes |= metadef.op.cache_sizes(metadef.site(node, graph.input_descs(node)))
        pairs = ((own, sizes.get(axis)) for axis, own in enumerate(_shape(past)))
        found |= {own: size for own, size in pairs if isinstance(own, Sym) and isinstance(size, int)}
    return found


def _position_limits(graph: Graph, registry: Registry, roles: dict[int, Role]) -> Iterator[int]:
    """The rows of each table that has one for each position."""
    for node in graph.operators:
        metadef = registry.find(node.op, node.opset) if node.op.endswith(("Attention", "Embedding")) else None
        for port, ref in zip(metadef.primitive.inputs if metadef else (), node.inputs, strict=False):
            if ref and port.name == "cos_cache" and graph[ref.node].op == CONSTANT:
                yield from graph[ref.node].weight.desc.sizes[-2:-1]
        if node.op == "Gather" and len(node.predecessors) == 2 and not node.attrs.get("axis"):
            table, indices = (graph[id] for id in node.predecessors)
            is_table = table.op == CONSTANT and table.weight.desc.rank == 2
            if is_table and (first := _first_position(indices, graph, registry, roles)) is not None:
                yield table.weight.desc.sizes[0] - first


def _first_position(node: Node, graph: Graph, registry: Registry, roles: dict[int, Role]) -> int | None:
    """If these indices are positions, the index of the first. Some tables begin with rows for padding."""
    offset = 0
    while node.op != "Range" and roles.get(node.id) is not Role.POSITIONS:
        operands = [graph[id] for id in node.predecessors]
        keeps_values = node.op in ("Cast", "Expand", "Tile") or registry.traits(node) & Trait.VIEW
        if node.op == "Add" and operands and _is_one_integer(operands[-1]):
            offset += int(operands[-1].weight.load().item())
        elif not (operands and keeps_values):
            return None
        node = operands[0]
    return offset


def _is_one_integer(node: Node) -> bool:
    return node.op == CONSTANT and node.weight.desc.elements == 1 and node.weight.desc.dtype.is_integer
