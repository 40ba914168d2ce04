"""What a graph's buffers hold while it runs, and between runs."""

from collections.abc import Callable, Sequence

import numpy as np

from ..ir import Array, DType, Graph, Node, TensorDesc
from ..ir.dtypes import HALVES
from ..ir.handles import BUFFER, CALL_SUBGRAPH, contents_of, is_buffer
from ..metadef import Value

# By name. A store puts a new array in the place of the old, so a copy of the dict is a snapshot.
Buffers = dict[str, Array]
Descs = Sequence[TensorDesc | None]


def with_contents(
    buffers: Buffers, descs: Descs, inputs: Sequence[Value], op: Callable[[Descs, list[Value]], list[Value]]
) -> list[Value]:
    """Runs an op with an array in the place of each handle, and keeps what the op leaves in it.

    As with any operand, the op sees half floats as float32, and they are rounded afterwards.
    """
    seen, values = list(descs), list(inputs)
    arrays: dict[str, tuple[Array, TensorDesc]] = {}
    for index, (desc, name) in enumerate(zip(descs, inputs, strict=True)):
        if desc and is_buffer(desc):
            wide = TensorDesc(DType.FLOAT32, desc.shape) if desc.dtype in HALVES else contents_of(desc)
            if name not in arrays:
                held = buffers[name] if name in buffers else np.zeros(desc.sizes, desc.dtype.numpy)
                arrays[name] = held.astype(wide.dtype.numpy), desc
            seen[index], values[index] = wide, arrays[name][0]
    results = op(seen, values)
    with np.errstate(all="ignore"):
        buffers |= {name: x.astype(desc.dtype.numpy, copy=False) for name, (x, desc) in arrays.items()}
    return results


def tied_to_buffers(graph: Graph) -> set[int]:
    """The nodes whose results come from a buffer or go into one. They also act across runs."""

    def sources(node: Node) -> list[int]:
        return [ref.node for ref in node.inputs if ref]

    stateful = {
        node.id for node in graph if _holds_state(node) or any(map(is_buffer, graph.input_descs(node)))
    }
    later, earlier = set(stateful), set(stateful)
    for node in graph if stateful else ():
        if later.intersection(sources(node)):
            later.add(node.id)
    for node in reversed(list(graph)):
        if node.id in earlier:
            earlier.update(sources(node))
    return later | earlier


def _holds_state(node: Node) -> bool:
    if node.op == BUFFER or (node.op == CALL_SUBGRAPH and node.attrs.get("effects")):
        return True
    return any(_holds_state(each) for body in node.bodies.values() for each in body)
