"""`plan_memory`: a place in its device's arena for every activation.

    offset ▲  ┌─ b ──┐┌─ d ──┐
           │┌─ a ─┐┌─ c ─┐             c reuses a's bytes, as a's last reader has ended
           └──────────────────► tasks

1. Each tensor that a task writes gets a buffer, which its views share; the parts of a Concat that has no
   kernel lie in that of the whole. Each kernel's workspace gets one too, and the nested graphs of an If or a
   Loop get one between them. A subgraph has one for all its calls.
2. An elementwise kernel writes over an input that nothing else will read.
3. A buffer stays reserved for as long as any legal order of the streams could still be using it. Where
   that would raise the peak, the task that takes over its bytes gets an event to wait for instead.
   Not so in a program with collectives or side streams: such an event would undo their overlap.
4. `backend/memory/packing.py` gives each buffer an offset, so that those reserved together lie apart.
"""

import itertools
from collections import Counter
from dataclasses import replace

from compiler_core.backend.device_residency import kept_results, last_callers
from compiler_core.backend.kv_cache import cache_bytes
from compiler_core.backend.memory.arenas import joined, with_bodies_moved
from compiler_core.backend.memory.lifetimes import (
    Lifetime,
    block_size,
    lifetimes_of,
    overwritable_inputs,
    safe_blocks,
    shortened,
    with_reuse_events,
)
from compiler_core.backend.memory.packing import Block, Budget, most_live, pack, peak
from compiler_core.backend.schedule.streams import Clocks
from compiler_core.backend.views import buffer_owners
from compiler_core.context import Context
from compiler_core.ir import CONSTANT, Node, Ref
from compiler_core.ir.handles import SUBGRAPH
from compiler_core.passes.base import Pass
from compiler_core.program import MemoryPlan, Program, Task, TaskKind
from compiler_core.rewrite import Editor, Reason, Refusal, Rule

WORTH_AN_EVENT = 1.02  # streams run freely as long as that keeps the peak within this much of the bound
PACKING_WORK = 30_000_000  # a few tenths of a second


def run_in_place(editor: Editor, node: Node, index: int) -> None:
    """Lets an elementwise kernel write its result over an input that it is the last to read."""
    editor.place(node.id, node.placement and replace(node.placement, overwrites=index))


IN_PLACE = Rule.of(run_in_place)


class PlanMemory(Pass):
    """Gives each activation an offset in its device's arena, reusing the bytes of tensors that are dead."""

    name = "plan_memory"
    rules = (IN_PLACE,)
    optional_rules = rules
    required = True

    def run(self, editor: Editor, context: Context) -> Program:
        assert context.program is not None, "schedule cannot be switched off"
        program, memory = _plan(editor, context.program, context)
        graph = editor.freeze()
        weights = {node.weight for node in graph.walk() if node.op == CONSTANT}
        weight_bytes = sum(each.desc.nbytes for weight in weights for each in weight.each)
        memory = replace(memory, weight_bytes=weight_bytes, cache_bytes=cache_bytes(graph))
        return replace(program, memory=memory).on(graph)


def _plan(editor: Editor, program: Program, context: Context) -> tuple[Program, MemoryPlan]:
    tasks, reuse = list(program.tasks), context.options.memory_reuse
    by_tensor, callers = lifetimes_of(program), last_callers(program)
    scratch: list[Lifetime] = []
    no_reuse: Counter[int] = Counter()  # by device
    for each in by_tensor.values():
        no_reuse[each.device] += each.size
    for task in program.tasks:
        tasks[task.id], sizes, unshared = _with_workspace(editor, task, context)
        no_reuse += unshared
        users = [task.id, *(callers if program.graph[task.node].op == SUBGRAPH else ())]
        scratch += [Lifetime(f"{task.name} workspace", size, users, device=d) for d, size in sizes.items()]
    clocks = Clocks(tasks)
    if reuse and context.is_enabled(IN_PLACE.name):
        _share_in_place(editor, program, by_tensor, clocks)
    lifetimes = sorted([*dict.fromkeys(by_tensor.values()), *scratch], key=lambda each: each.users[0])
    plans: dict[int, MemoryPlan] = {}
    ids, may_wait = itertools.count(), not _asks_for_overlap(program)
    for device in sorted(no_reuse):
        own = [each for each in lifetimes if each.device == device]
        blocks, safe = [each.block for each in own], safe_blocks(own, clocks)
        offsets = _offsets(blocks if may_wait else safe, safe, context)
        buffers = tuple(map(Lifetime.buffer, own, ids, offsets))
        for buffer in buffers:
            if not buffer.tensors:
                tasks[buffer.first] = with_bodies_moved(tasks[buffer.first], {device: buffer.offset})
        plans[device] = MemoryPlan(buffers, peak(blocks, offsets), most_live(blocks), no_reuse[device])
        tasks = list(with_reuse_events(tasks, buffers, safe))
    memory = joined(plans)
    return replace(program, tasks=tuple(tasks), memory=memory), memory


def _asks_for_overlap(program: Program) -> bool:
    return any(task.kind is TaskKind.LINK or program.graph[task.node].side_stream for task in program.tasks)


def _offsets(blocks: list[Block], safe: list[Block], context: Context) -> list[int]:
    """Each buffer is reserved at least for its block, and as far as there is room for its safe one."""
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


def _with_workspace(editor: Editor, task: Task, context: Context) -> tuple[Task, Counter[int], Counter[int]]:
    """The task with its nested graphs planned, and the bytes that it needs on each device, with and
    without reuse."""
    placement = editor[task.node].placement
    if task.kind is TaskKind.KERNEL and placement and placement.workspace_bytes:
        own = Counter({task.device: block_size(placement.workspace_bytes)})
        return task, own, own
    bodies: dict[str, Program] = {}
    sizes, unshared = Counter[int](), Counter[int]()
    for name, body in task.bodies.items():
        with editor.inside(task.node, name) as inner:
            bodies[name], memory = _plan(inner, body, context)
        sizes |= Counter({device: plan.peak_bytes for device, plan in memory.by_device.items()})
        unshared |= Counter({device: plan.no_reuse_bytes for device, plan in memory.by_device.items()})
    return (replace(task, bodies=bodies) if bodies else task), sizes, unshared


def _share_in_place(editor: Editor, program: Program, by_tensor: dict[Ref, Lifetime], clocks: Clocks) -> None:
    graph = program.graph
    roots = buffer_owners(graph)
    kept = kept_results(graph, roots)
    for task in (task for task in program.tasks if task.kind is TaskKind.KERNEL):
        node, refusals = editor[task.node], []
        for index in overwritable_inputs(node, graph, roots, editor.registry):
            ref = node.inputs[index]
            root = ref and roots.get(ref, ref)
            old = by_tensor.get(root) if root and root not in kept else None
            if old is None or Ref(node.id) not in by_tensor:
                continue  # a weight, a cache, or a result that the caller will read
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
