"""`plan_memory`: a place in one arena for every activation.

    offset ▲  ┌─ b ──┐┌─ d ──┐
           │┌─ a ─┐┌─ c ─┐             c reuses a's bytes, as a's last reader has ended
           └──────────────────► tasks

1. Each tensor that a task writes gets a buffer, which its views share. So does each kernel's workspace,
   and the nested graphs of an If or a Loop get one between them.
2. An elementwise kernel writes over an input that nothing else will read.
3. A buffer stays reserved for as long as any legal order of the streams could still be using it. Where
   that would raise the peak, the task that takes over its bytes gets an event to wait for instead.
4. `backend/packing.py` gives each buffer an offset, so that those reserved at the same time lie apart.
"""

import itertools
from dataclasses import replace

from ..backend.lifetimes import (
    Lifetime,
    block_size,
    lifetimes_of,
    overwritable_inputs,
    safe_blocks,
    shortened,
    with_reuse_events,
)
from ..backend.packing import Block, Budget, most_live, pack, peak
from ..backend.program import MemoryPlan, Program, Task, TaskKind
from ..backend.streams import Clocks
from ..backend.views import view_roots
from ..context import Context
from ..ir import Node, Ref
from ..rewrite import Editor, Reason, Refusal, Rule
from .base import Pass

WORTH_AN_EVENT = 1.02  # streams run freely as long as that keeps the peak within this much of the bound
PACKING_WORK = 30_000_000  # a few tenths of a second


def run_in_place(editor: Editor, node: Node, index: int) -> None:
    """Lets an elementwise kernel write its result over an input that it is the last to read."""
    editor.update(node.id, placement=node.placement and replace(node.placement, overwrites=index))


IN_PLACE = Rule.of(run_in_place)


class PlanMemory(Pass):
    """Gives each activation an offset in one arena, reusing the bytes of tensors that are dead."""

    name = "plan_memory"
    rules = (IN_PLACE,)
    optional_rules = rules
    required = True

    def run(self, editor: Editor, context: Context) -> Program:
        assert context.program is not None, "schedule cannot be switched off"
        return _plan(editor, context.program, context)[0].on(editor.freeze())


def _plan(editor: Editor, program: Program, context: Context) -> tuple[Program, MemoryPlan]:
    tasks, reuse = list(program.tasks), context.options.memory_reuse
    by_tensor = lifetimes_of(program)
    scratch: list[Lifetime] = []
    no_reuse = sum(each.size for each in by_tensor.values())
    for task in program.tasks:
        tasks[task.id], size, unshared = _with_workspace(editor, task, context)
        no_reuse += unshared
        if size:
            scratch.append(Lifetime(f"{task.name} workspace", size, [task.id]))
    clocks = Clocks(tasks)
    if reuse and context.is_enabled(IN_PLACE.name):
        _share_in_place(editor, program, by_tensor, clocks)
    lifetimes = [*dict.fromkeys(by_tensor.values()), *scratch]
    lifetimes.sort(key=lambda each: each.users[0])
    blocks, safe = [each.block for each in lifetimes], safe_blocks(lifetimes, clocks)
    offsets = _offsets(blocks, safe, context)
    buffers = tuple(map(Lifetime.buffer, lifetimes, itertools.count(), offsets))
    for buffer in buffers:
        if not buffer.tensors:
            tasks[buffer.first] = _moved(tasks[buffer.first], buffer.offset)
    memory = MemoryPlan(buffers, peak(blocks, offsets), most_live(blocks), no_reuse)
    return replace(program, tasks=with_reuse_events(tasks, buffers, safe), memory=memory), memory


def _offsets(blocks: list[Block], safe: list[Block], context: Context) -> list[int]:
    if not context.options.memory_reuse:
        return list(itertools.accumulate((block.size for block in blocks), initial=0))[:-1]
    limit = int(most_live(blocks) * WORTH_AN_EVENT)
    offsets = pack(shortened(blocks, safe, limit), _effort(context))
    if peak(blocks, offsets) > limit and safe != blocks:
        return min(offsets, pack(blocks, _effort(context)), key=lambda each: peak(blocks, each))
    return offsets


def _effort(context: Context) -> Budget:
    """A budget in work and not in time, so that a plan is the same on every machine."""
    left = PACKING_WORK

    def may_spend(work: int) -> bool:
        nonlocal left
        context.cancel.check()
        left -= work
        return left > 0

    return may_spend


def _with_workspace(editor: Editor, task: Task, context: Context) -> tuple[Task, int, int]:
    """The task with its nested graphs planned, and the bytes that it needs, with and without reuse."""
    placement = editor[task.node].placement
    if task.kind is TaskKind.KERNEL and placement and placement.workspace_bytes:
        return task, block_size(placement.workspace_bytes), block_size(placement.workspace_bytes)
    bodies, size, unshared = {}, 0, 0
    for name, body in task.bodies.items():
        with editor.inside(task.node, name) as inner:
            bodies[name], memory = _plan(inner, body, context)
        size, unshared = max(size, memory.peak_bytes), max(unshared, memory.no_reuse_bytes)
    return (replace(task, bodies=bodies) if bodies else task), size, unshared


def _moved(task: Task, by: int) -> Task:
    """The task with the buffers of its nested graphs further up in the arena."""
    bodies = {}
    for name, body in task.bodies.items():
        assert body.memory is not None
        buffers = tuple(replace(each, offset=each.offset + by) for each in body.memory.buffers)
        tasks = tuple(_moved(each, by) for each in body.tasks)
        bodies[name] = replace(body, tasks=tasks, memory=replace(body.memory, buffers=buffers))
    return replace(task, bodies=bodies) if bodies else task


def _share_in_place(editor: Editor, program: Program, by_tensor: dict[Ref, Lifetime], clocks: Clocks) -> None:
    graph = program.graph
    roots = view_roots(graph)
    for task in (task for task in program.tasks if task.kind is TaskKind.KERNEL):
        node, refusals = editor[task.node], []
        for index in overwritable_inputs(node, graph, roots, editor.registry):
            ref = node.inputs[index]
            old = by_tensor.get(roots.get(ref, ref)) if ref else None
            if old is None:
                continue  # a weight
            rivals = (program.tasks[id] for id in reversed(old.users) if not clocks.precedes(id, task.id))
            if rival := next((each for each in rivals if each is not task), None):
                message = f"{rival.name} may still have to read {old.name}"
                refusals = [Refusal(IN_PLACE.name, Reason.SHARED, message, node.id, rival.node, (node.id,))]
                continue
            new, by_tensor[Ref(node.id)] = by_tensor[Ref(node.id)], old
            old.users += new.users[1:]
            old.tensors += new.tensors
            run_in_place(editor, node, index)
            editor.commit(IN_PLACE.name, IN_PLACE.source, node.id)
            break
        else:
            editor.log.refusals += refusals
