"""Says of each Cast and TransData that GE inserted which two nodes made it necessary."""

from dataclasses import replace

from compiler_core.ir import INPUT, OUTPUT, Graph, Node, TensorDesc

from .kernels import own_op
from .ops import DOMAIN, INSERTED_NOTE, converts
from .tensors import desc_text

MOST_NAMED = 3


def explain_conversions(graph: Graph) -> Graph:
    notes = {node.id: _why(node, graph) for node in graph if _is_inserted_conversion(node)}
    return replace(graph, nodes={x.id: replace(x, note=notes[x.id]) if x.id in notes else x for x in graph})


def _is_inserted_conversion(node: Node) -> bool:
    is_whole = bool(node.inputs and node.inputs[0] and node.outputs)
    return node.note == INSERTED_NOTE and converts(own_op(node).op.removeprefix(DOMAIN)) and is_whole


def _why(node: Node, graph: Graph) -> str:
    """Conversions come in runs, as in Conv → TransData → Cast → Softmax. The run's two ends are the cause."""
    first = node
    while _is_inserted_conversion(producer := graph[first.predecessors[0]]):
        first = producer
    readers, have, before = _readers(node, graph), graph.input_descs(first)[0], graph.input_descs(node)[0]
    if not readers or have is None or before is None:
        return node.note
    source = f"the input {producer.name} is" if producer.op == INPUT else f"{producer.name} gives"
    names = [f"the output {each.name}" if each.op == OUTPUT else each.name for each, _ in readers]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    sink = f"{', '.join(names[:MOST_NAMED])}{more} {'reads' if len(names) == 1 else 'read'}"
    ends = have, readers[0][1]
    gives, reads = (str(x.format if before.dtype is node.desc().dtype else x.dtype) for x in ends)
    gives, reads = (gives, reads) if gives != reads else map(desc_text, ends)  # as around a Reshape
    return f"GE inserted it, as {sink} {reads}, but {source} {gives}."


def _readers(node: Node, graph: Graph) -> list[tuple[Node, TensorDesc]]:
    """With the form in which the tensor reaches each."""
    readers, waiting = {}, [node]
    for each in waiting:  # the list grows
        for user in map(graph.__getitem__, graph.users[each.id]):
            if _is_inserted_conversion(user) and user.predecessors[0] == each.id:
                waiting.append(user)
            elif any(ref and ref.node == each.id for ref in user.inputs):
                readers[user.id] = user, each.desc()
    return list(readers.values())
