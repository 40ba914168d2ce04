"""Which tensors share a buffer, and for how long each buffer must be left alone."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from compiler_core.backend.device_residency import is_resident, kept_results
from compiler_core.backend.kv_cache import cache_tensors
from compiler_core.backend.schedule.streams import Clocks, with_fewest_events
from compiler_core.backend.views import buffer_owners
from compiler_core.ir import Graph, Node, Ref, TensorDesc
from compiler_core.ir.devices import device_of
from compiler_core.metadef import Registry, Trait
from compiler_core.program import ArenaBuffer, Program, Task, TaskKind

from .packing import Block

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
    device: int = 0
    later_writers: list[int] = field(default_factory=list)  # of a join's other parts

    @property
    def block(self) -> Block:
        return Block(self.users[0], max(self.users) + 1, self.size)

    def buffer(self, id: int, offset: int) -> ArenaBuffer:
        users, later = tuple(sorted(set(self.users))), tuple(self.later_writers)
        return ArenaBuffer(
            id, self.name, tuple(self.tensors), self.size, offset, users[0], users, self.device, later
        )


def works_in_arena(task: Task, graph: Graph) -> bool:
    """A call does too, though the host launches it."""
    is_call = task.kind is TaskKind.HOST and is_resident(graph[task.node])
    return is_call or task.kind in (TaskKind.KERNEL, TaskKind.LINK)


def written_by(task: Task, graph: Graph) -> list[Ref]:
    """The tensors that a task puts into the arena."""
    if works_in_arena(task, graph):
        return [Ref(task.node, index) for index, desc in enumerate(graph[task.node].outputs or ()) if desc]
    return [task.tensor] if task.kind is TaskKind.TO_DEVICE and task.tensor else []


def read_by(task: Task, graph: Graph) -> list[Ref]:
    """The tensors that a task reads on the device, weights and views among them."""
    if works_in_arena(task, graph):
        return [ref for ref in graph[task.node].inputs if ref]
    return [task.tensor] if task.kind is TaskKind.TO_HOST and task.tensor else []


def lifetimes_of(program: Program) -> dict[Ref, Lifetime]:
    """One for each tensor that a task writes. Its views belong to it, and so do their readers.

    The parts of a join share the lifetime of the whole.
    """
    graph = program.graph
    roots = buffer_owners(graph)
    found: dict[Ref, Lifetime] = {}
    for task in program.tasks:
        for root in dict.fromkeys(roots.get(ref, ref) for ref in read_by(task, graph)):
            if root in found:
                found[root].users.append(task.id)
        for ref in (roots.get(each, each) for each in written_by(task, graph)):
            if ref in found:
                found[ref].users.append(task.id)
                found[ref].later_writers.append(task.id)
                continue
            name = graph[ref.node].tensor_names[ref.output]
            size = block_size(graph.desc(ref).nbytes)
            found[ref] = Lifetime(name, size, [task.id], [ref], device_of(ref, graph.nodes))
    for ref in cache_tensors(graph, roots):
        found.pop(ref, None)
    for ref in kept_results(graph, roots) & found.keys():
        found[ref].users.append(program.tasks[-1].id)
    for view, root in roots.items():
        if root in found:
            found[root].tensors.append(view)
    return found


def overwritable_inputs(node: Node, graph: Graph, roots: dict[Ref, Ref], registry: Registry) -> Iterator[int]:
    """The inputs of which the kernel reads each element just once, before it writes the same element.

    `roots` are the `buffer_owners`. A part of a buffer is never overwritten, and never overwrites.
    """
    inner = node.attrs["body"].operators if node.op == "FusedKernel" else [node]
    if len(node.tensor_names) != 1 or not all(Trait.ELEMENTWISE in registry.traits(each) for each in inner):
        return
    if Ref(node.id) in roots:
        return
    unlike = {
        root
        for ref, root in ((ref, roots.get(ref, ref)) for ref in node.inputs if ref)
        if not _alike(graph.desc(ref), node.desc()) or graph.desc(root).nbytes != node.desc().nbytes
    }
    yield from (index for index, ref in enumerate(node.inputs) if ref and roots.get(ref, ref) not in unlike)


def _alike(operand: TensorDesc, result: TensorDesc) -> bool:
    """Whether the two have each element at the same byte."""
    same_order = operand.format is result.format or (operand.format.is_plain and result.format.is_plain)
    same_size = operand.origin.elements == result.origin.elements and operand.nbytes == result.nbytes
    return same_order and same_size and operand.dtype.bits == result.dtype.bits


def safe_blocks(lifetimes: Sequence[Lifetime], clocks: Clocks) -> list[Block]:
    """Each buffer, reserved up to the last task that might write another while this one is still in use.

    On one stream that is its last user. A task on another stream may run earlier than its place in the
    list, so the buffer stays reserved until the events make sure that it cannot.
    """
    writers: dict[int, list[int]] = defaultdict(list)
    for id in sorted({id for each in lifetimes for id in (each.users[0], *each.later_writers)}):
        writers[clocks.streams[id]].append(id)

    @cache
    def end(user: int) -> int:
        last = user
        for ids in writers.values():
            if unordered := bisect_left(ids, True, key=lambda id: clocks.precedes(user, id)):
                last = max(last, ids[unordered - 1])
        return last + 1

    return [each.block._replace(end=max(map(end, each.users))) for each in lifetimes]


def shortened(tight: Sequence[Block], safe: Sequence[Block], limit: int) -> list[Block]:
    """The safe blocks, cut back towards the tight ones wherever more than `limit` would be reserved."""
    changes = np.zeros(max((block.end for block in safe), default=0) + 1, np.int64)
    for block in tight:
        changes[block.start] += block.size
        changes[block.end] -= block.size
    reserved = np.cumsum(changes)
    blocks = list(tight)
    for index in sorted(range(len(tight)), key=lambda index: tight[index].size):
        start, end, size = tight[index]
        full = np.flatnonzero(reserved[end : safe[index].end] + size > limit)
        blocks[index] = Block(start, end + int(full[0]) if len(full) else safe[index].end, size)
        reserved[end : blocks[index].end] += size
    return blocks


def with_reuse_events(
    tasks: Sequence[Task], buffers: Sequence[ArenaBuffer], safe: Sequence[Block]
) -> tuple[Task, ...]:
    """Makes a task wait for the users of the bytes that it takes over, where nothing else does."""
    waits = {task.id: set(task.waits) for task in tasks}
    table = sorted(
        (id, tasks[id].stream, each.offset, each.offset + each.size)
        for each in buffers
        for id in (each.first, *each.later_writers)
    )
    firsts, streams, lows, highs = np.array(table, np.int64).reshape(-1, 4).T.copy()
    for old, block in zip(buffers, safe, strict=True):
        unordered = slice(*firsts.searchsorted((old.users[-1] + 1, block.end)))
        heirs = (lows[unordered] < old.offset + old.size) & (old.offset < highs[unordered])
        if heirs.any():  # on each stream, the first holds back the rest
            earliest = np.unique(streams[unordered][heirs], return_index=True)[1]
            for id in firsts[unordered][heirs][earliest].tolist():
                waits[id].update(old.users)
    return with_fewest_events([replace(task, waits=tuple(waits[task.id])) for task in tasks])
