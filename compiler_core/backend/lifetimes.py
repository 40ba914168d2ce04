"""Which tensors share a buffer, and for how long each buffer must be left alone."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..ir import Graph, Node, Ref, TensorDesc
from ..metadef import Registry, Trait
from .program import Program, Task, TaskKind
from .streams import Clocks
from .views import view_roots

ALIGNMENT = 512


def block_size(nbytes: int) -> int:
    """As GE does it: whole 32-byte words and one to spare, in a block that starts at a multiple of 512."""
    padded = -(-nbytes // 32) * 32 + 32
    return -(-padded // ALIGNMENT) * ALIGNMENT


@dataclass(eq=False)
class Lifetime:
    """A buffer before it has its offset."""

    name: str
    size: int
    users: list[int]  # tasks; the first writes it
    tensors: list[Ref] = field(default_factory=list)


def written_by(task: Task, graph: Graph) -> list[Ref]:
    """The tensors that a task puts into the arena."""
    if task.kind is TaskKind.KERNEL:
        return [Ref(task.node, index) for index, desc in enumerate(graph[task.node].outputs or ()) if desc]
    return [task.tensor] if task.kind is TaskKind.TO_DEVICE and task.tensor else []


def read_by(task: Task, graph: Graph) -> list[Ref]:
    """The tensors that a task reads on the device, weights and views among them."""
    if task.kind is TaskKind.KERNEL:
        return [ref for ref in graph[task.node].inputs if ref]
    return [task.tensor] if task.kind is TaskKind.TO_HOST and task.tensor else []


def lifetimes_of(program: Program) -> dict[Ref, Lifetime]:
    """One for each tensor that a task writes. Its views belong to it, and so do their readers."""
    graph = program.graph
    roots = view_roots(graph)
    found: dict[Ref, Lifetime] = {}
    for task in program.tasks:
        for root in dict.fromkeys(roots.get(ref, ref) for ref in read_by(task, graph)):
            if root in found:
                found[root].users.append(task.id)
        for ref in written_by(task, graph):
            name = graph[ref.node].tensor_names[ref.output]
            found[ref] = Lifetime(name, block_size(graph.desc(ref).nbytes), [task.id], [ref])
    for view, root in roots.items():
        if root in found:
            found[root].tensors.append(view)
    return found


def overwritable_inputs(node: Node, graph: Graph, roots: dict[Ref, Ref], registry: Registry) -> Iterator[int]:
    """The inputs of which the kernel reads each element just once, before it writes the same element."""
    inner = node.attrs["body"].operators if node.op == "FusedKernel" else [node]
    if len(node.tensor_names) != 1 or not all(Trait.ELEMENTWISE in registry.traits(each) for each in inner):
        return
    unlike = {roots.get(ref, ref) for ref in node.inputs if ref and not _alike(graph.desc(ref), node.desc())}
    yield from (index for index, ref in enumerate(node.inputs) if ref and roots.get(ref, ref) not in unlike)


def _alike(operand: TensorDesc, result: TensorDesc) -> bool:
    """Whether the two have each element at the same byte."""
    same_order = operand.format is result.format or (operand.format.is_plain and result.format.is_plain)
    same_size = operand.origin.elements == result.origin.elements and operand.nbytes == result.nbytes
    return same_order and same_size and operand.dtype.bits == result.dtype.bits


def safe_ends(lifetimes: Sequence[Lifetime], clocks: Clocks) -> list[int]:
    """For each buffer, the last task that might write another one while this is still in use.

    On one stream that is its last user. A task on another stream may run earlier than its place in the
    list, unless events hold it back, so the buffer must stay reserved until they do.
    """
    writers: dict[int, list[int]] = defaultdict(list)
    for id in sorted({each.users[0] for each in lifetimes}):
        writers[clocks.streams[id]].append(id)

    def end(user: int) -> int:
        last = user
        for ids in writers.values():
            if unordered := bisect_left(ids, True, key=lambda id: clocks.precedes(user, id)):
                last = max(last, ids[unordered - 1])
        return last

    return [
        max(map(end, {clocks.streams[id]: id for id in sorted(each.users)}.values())) for each in lifetimes
    ]
