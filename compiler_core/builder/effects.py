"""Gives effect edges to the nodes that use buffers, so that no pass and no schedule can reorder them.

    store(a) ─► load(a) ─┐
        └─────► load(a) ─┴─► store(a)         store(b)

A write waits for all that came before it, and a read only for the last write. Different buffers do not wait
for each other. A branch, a loop or a call counts as a write to each buffer that it is given.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

from ..ir import INPUT, Node
from ..ir.graph import input_descs
from ..ir.handles import CALL_SUBGRAPH, SUBGRAPH, is_buffer

# Each of these counts as one buffer on each device.
GIVEN = "the buffers that the graph is given"  # a caller may give one buffer twice
HIDDEN = "the buffers that subgraphs create"


def with_effect_edges(nodes: Mapping[int, Node]) -> dict[int, Node]:
    """`nodes` are in the order in which they were written."""
    last_write: dict[Hashable, int] = {}
    reads: dict[Hashable, list[int]] = defaultdict(list)
    ordered = dict(nodes)
    for node in nodes.values():
        after = set(node.after)
        for key in _touched(node, nodes):
            earlier = [last_write[key]] if key in last_write else []
            if node.op == "BufferLoad":
                reads[key].append(node.id)
            else:
                earlier = reads.pop(key, earlier)  # which themselves wait for the last write
                last_write[key] = node.id
            after.update(earlier)
        if after:
            ordered[node.id] = replace(node, after=tuple(sorted(after)))
    return ordered


def _touched(node: Node, nodes: Mapping[int, Node]) -> set[Hashable]:
    operands = zip(node.inputs, input_descs(node, nodes), strict=True)
    sources = [nodes[ref.node] for ref, desc in operands if ref and is_buffer(desc)]
    keys: set[Hashable] = {(GIVEN, each.device) if each.op == INPUT else each.id for each in sources}
    inside = [] if node.op == SUBGRAPH else [each for body in node.bodies.values() for each in body.walk()]
    for call in (node, *inside):
        if call.op == CALL_SUBGRAPH and call.attrs.get("effects"):
            keys |= {(HIDDEN, device) for device in call.attrs.get("devices", [call.device])}
    return keys
