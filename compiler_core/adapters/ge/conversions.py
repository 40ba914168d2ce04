"""Says of each Cast and TransData that GE inserted which two nodes made it necessary."""

from dataclasses import replace

from compiler_core.ir import INPUT, OUTPUT, Graph, Node, TensorDesc

from .kernels import own_op
from .ops import DOMAIN, INSERTED_NOTE, converts

MOST_NAMED = 3


def explain_conversions(graph: Graph) -> Graph:
    notes = {node.id: _why(node, graph) for node in graph if _is_inserted_conversion(node)}
    return replace(graph, nodes={x.id: replace(x, note=notes[x.id]) if x.id in notes else x for x in graph})


def _is_inserted_conversion(node: Node) -> bool:
    is_whole = bool(node.inputs and node.inputs[0] and node.outputs)
    return node.note == INSERTED_NOTE and converts(own_op(node).op.removeprefix(DOMAIN)) and is_whole


def _why(node: Node, graph: Graph) -> str:
    """Conversions come in runs, as in Conv → TransData → Cast → Softmax. The run's two ends are the cause."""
    producer = node
    while _is_inserted_conversion(producer):
        producer = graph[producer.predecessors[0]]
    readers = _readers(node, graph)
    have, want = graph.input_descs(node)[0], node.desc()
    if not readers or have is None:
        return node.note
    source = f"the input {producer.name} is" if producer.op == INPUT else f"{producer.name} gives"
    names = [f"the output {each.name}" if each.op == OUTPUT else each.name for each in readers]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    sink = f"{', '.join(names[:MOST_NAMED])}{more} {'reads' if len(names) == 1 else 'read'}"
    return f"GE inserted it, as {sink} {_difference(want, have)}, but {source} {_difference(have, want)}."


def _readers(node: Node, graph: Graph) -> list[Node]:
    readers, waiting = {}, [node]
    for each in waiting:  # the list grows
        for user in map(graph.__getitem__, graph.users[each.id]):
            if _is_inserted_conversion(user) and user.predecessors[0] == each.id:
                waiting.append(user)
            elif any(ref and ref.node == each.id for ref in user.inputs):
                readers[user.id] = user
    return list(readers.values())


def _difference(desc: TensorDesc, other: TensorDesc) -> str:
    dtype = [str(desc.dtype)] if desc.dtype is not other.dtype else []
    return " ".join([*dtype, *([desc.format] if desc.format != other.format or not dtype else [])])
