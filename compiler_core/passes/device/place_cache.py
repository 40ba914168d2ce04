"""The part of `place` for a decoder's KV cache, which stays on the device and grows in place.

    to device ─ Cast ─ Concat(past, new) ─ Cast ─ to host    →    AppendToCache(past, new)

As the graph is written, each token would send the whole cache to the device, convert it, copy it and send
it back. A runtime keeps it beside the weights instead, with room to grow and in the kernels' own dtype.
"""

from dataclasses import replace

from compiler_core.backend.conversions import with_cost
from compiler_core.backend.kv_cache import (
    APPENDS,
    CACHE,
    ONLY_READ,
    CacheUpdate,
    cache_updates,
    casts_after,
    is_attended,
    is_named_past,
    is_named_present,
    is_of_encoder,
    way_out,
)
from compiler_core.backend.variants import any_kernel, placed, runs_kernel
from compiler_core.backend.views import view_roots
from compiler_core.context import Context
from compiler_core.ir import Graph, Node, Placement
from compiler_core.metadef import Registry
from compiler_core.rewrite import Editor, Rule
from compiler_core.target import KernelChoice

IN_CACHE = Placement(CACHE, reason="the cache stays on the device, in the dtype that its kernels take")


@Rule.of
def update_cache_in_place(editor: Editor, context: Context) -> None:
    """Leaves a KV cache on the device between runs, where each run writes only its new tokens."""
    graph = editor.freeze()
    ways = [way_out(node, graph) for node in graph.output_nodes]
    by_tensor = {way[0].inputs[0]: way for way in ways}
    ends: list[Node] = []
    for update in cache_updates(graph, editor.registry):
        if update.present in by_tensor and runs_kernel(update.node) and _append(editor, update, context):
            ends += [update.past, *casts_after(update.past, graph), *by_tensor[update.present]]
    if ends:
        _keep(editor, _only_read(graph, editor.registry), Placement(CACHE, reason=ONLY_READ))
    _keep(editor, ends or _ends_of_first_run(graph, ways), IN_CACHE)
    editor.commit(update_cache_in_place.name, update_cache_in_place.source)


def _keep(editor: Editor, nodes: list[Node], placement: Placement) -> None:
    for node in nodes:
        editor.place(node.id, replace(placement, device=node.device), with_cost(node.note, placement))


def _only_read(graph: Graph, registry: Registry) -> list[Node]:
    """Cross-attention's cache, which the first run has made from the encoder's output."""
    found = (
        node
        for node in graph.input_nodes
        if is_named_past(node) and is_attended(node, graph, registry)
        if is_of_encoder(node)
    )
    return [each for node in found for each in (node, *casts_after(node, graph))]


def _append(editor: Editor, update: CacheUpdate, context: Context) -> bool:
    old = editor[update.node.id]
    node = replace(old, op="AppendToCache", opset=None) if old.op == "Concat" else old
    node = node.with_attrs(**{APPENDS: 1})
    kernel = any_kernel(node, editor.input_descs(node), context)
    if not isinstance(kernel, KernelChoice):
        return False
    editor.put(replace(node, placement=placed(kernel, node.placement)))
    return True


def _ends_of_first_run(graph: Graph, ways: list[list[Node]]) -> list[Node]:
    """A Concat with an empty cache is gone by now. The kernels before it write straight into the cache."""
    empty = [
        x for x in graph.input_nodes if is_named_past(x) and x.desc().is_static and not x.desc().elements
    ]
    roots = view_roots(graph) if empty else {}
    written = (
        way
        for way in ways
        if empty and is_named_present(way[-1]) and (ref := way[0].inputs[0])
        if runs_kernel(graph[roots.get(ref, ref).node])
    )
    return [node for way in written for node in way]
