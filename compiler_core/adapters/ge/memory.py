"""The memory plan of a finished graph: where the chip keeps each tensor, and whether two collide.

GE gives each output an offset (`output_i`) and a size, and each op its workspaces. The ops stand in the order
of their starts, so a tensor lives from its op to its last reader. Weights and variables live elsewhere.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.metadef import Code, Diagnostic, Family, Severity
from compiler_core.program import ArenaBuffer, MemoryPlan, Program, Task, TaskKind

from .kernels import own_op
from .ops import DOMAIN, family_named, is_view
from .records import OFFSETS, REUSES, SIZES, WORKSPACE_SIZES, WORKSPACES

MOST_REPORTED = 100
_OUTSIDE = ("Const", "Constant", "FileConstant", "Variable", "VariableV2", "VarHandleOp", "ConstPlaceHolder")
_CLEANERS = ("AtomicAddrClean", "DynamicAtomicAddrClean", "MemSet")  # their "workspaces" are others' buffers
_OTHER_MEMORY = ("OUTPUT_IS_VAR", "_output_memory_type")  # for each output: not in the model's own block
_OTHER_WORKSPACE = ("_workspace_type", "tvm_workspace_type", "_workspace_memory_no_reuse_scope")
_SHARES = (
    REUSES,
    "reference",
    "_no_task",
    "_output_reuse_input",
    "ref_var_src_var_name",
    "_no_padding_continuous_input",
    "_no_padding_continuous_output",
)
_ELEMENTWISE = (Family.ARITHMETIC, Family.ACTIVATION)


@dataclass(eq=False)
class _Block:
    """Tensors that share bytes on purpose, as a Reshape's two ends or a Concat and its parts do, are one."""

    name: str
    start: int
    end: int
    used: int  # where its elements end; the padding after them may be shared
    users: list[int]
    tensors: list[Ref] = field(default_factory=list)

    def overlaps(self, other: _Block) -> bool:
        return self.start < other.used and other.start < self.used


def planned_program(graph: Graph) -> Program | None:
    """None before GE has assigned memory, and where it leaves that to run time."""
    graphs = _with_subgraphs(graph)
    plans = [(each, blocks) for each in graphs if (blocks := _Planner(each).blocks())]
    if not plans:
        return None
    shown, blocks = max(plans, key=lambda each: (each[0] is graph, len(each[1])))
    nodes = _tasks(shown)
    left_out = [
        f"the subgraph {each.name} is checked, but not shown" for each, _ in plans if each is not shown
    ]
    if shown is not graph:
        left_out.insert(0, f"this is the subgraph {shown.name}; the main graph gets its memory at run time")
    tasks = tuple(Task(n, _kind(node), node.name, node.id, _stream(node)) for n, node in enumerate(nodes))
    return Program(shown, tasks, _plan(blocks, len(tasks)), tuple(left_out))


def memory_overlaps(graph: Graph) -> list[Diagnostic]:
    """Two buffers that hold the same bytes while both are needed."""
    found = []
    for each in _with_subgraphs(graph):
        blocks = _Planner(each).blocks()
        order = _Order(each) if blocks else None
        for earlier, later in _sharing(blocks):
            assert order
            if (user := order.not_before(earlier.users, later.users[0])) is not None:
                found.append(_diagnostic(earlier, later, order.nodes, user))
            if len(found) >= MOST_REPORTED:
                return found
    return found


def _with_subgraphs(graph: Graph) -> list[Graph]:
    inner = (body for node in graph.walk() if node.op != "FusedKernel" for body in node.bodies.values())
    return [graph, *inner]


def _tasks(graph: Graph) -> list[Node]:
    """The inputs are there from the start, and the outputs are needed until the end."""
    return [*graph.input_nodes, *graph.operators, *graph.output_nodes]


def _kind(node: Node) -> TaskKind:
    return {INPUT: TaskKind.TO_DEVICE, OUTPUT: TaskKind.TO_HOST}.get(node.op, TaskKind.KERNEL)


def _stream(node: Node) -> int:
    return (node.placement.stream or 0) if node.placement else 0


def _numbers(op: Node, name: str) -> tuple[int, ...]:
    value = op.attrs.get(name, ())
    return tuple(x if isinstance(x, int) else 0 for x in (value if isinstance(value, tuple) else (value,)))


def _any_at(op: Node, names: Sequence[str], index: int) -> bool:
    return any(any(_numbers(op, name)[index : index + 1]) for name in names)


class _Planner:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes = graph, _tasks(graph)
        self.task_of = {node.id: task for task, node in enumerate(self.nodes)}
        self.of_tensor: dict[Ref, _Block] = {}
        self.found: dict[_Block, None] = {}

    def blocks(self) -> list[_Block]:
        for task, node in enumerate(self.nodes):
            for block in self._read_by(node):
                block.users.append(task)
            self._add_outputs(task, node)
            self._add_workspaces(task, node)
        return sorted(self.found, key=lambda block: block.users[0])

    def _read_by(self, node: Node) -> list[_Block]:
        return list(dict.fromkeys(self.of_tensor[ref] for ref in node.inputs if ref in self.of_tensor))

    def _add_outputs(self, task: int, node: Node) -> None:
        op = own_op(node)
        if op.op.removeprefix(DOMAIN) in _OUTSIDE:
            return
        places = zip(_numbers(op, OFFSETS), _numbers(op, SIZES), node.outputs or (), strict=False)
        for index, (offset, size, desc) in enumerate(places):
            if offset < 0 or size <= 0 or not desc or _any_at(op, _OTHER_MEMORY, index):
                continue
            used = min(size, desc.nbytes) if desc.is_static else size
            block = _Block(f"{node.name}:{index}", offset, offset + size, offset + used, [task])
            block.tensors.append(Ref(node.id, index))
            shared = [x for x in self._read_by(node) if x.overlaps(block) and self._may_share(node, x, block)]
            if shared or not self._renames_a_weight(node):
                self._merge(block, shared)

    def _renames_a_weight(self, node: Node) -> bool:
        """The offset of such an op's result is then one among the weights."""
        is_outside = bool(node.inputs) and not self._read_by(node)
        return is_outside and (_shares_by_design(own_op(node)) and not node.bodies)

    def _may_share(self, node: Node, read: _Block, written: _Block) -> bool:
        if _shares_by_design(op := own_op(node)):
            return True
        is_elementwise = family_named(op.op.removeprefix(DOMAIN)) in _ELEMENTWISE
        is_same_place = (read.start, read.used) == (written.start, written.used)
        return is_elementwise and is_same_place and self._last_reader(read) == self.task_of[node.id]

    def _last_reader(self, block: _Block) -> int:
        readers = ((self.graph[id], ref) for ref in block.tensors for id in self.graph.users[ref.node])
        return max(self.task_of[node.id] for node, ref in readers if ref in node.inputs)

    def _merge(self, block: _Block, shared: Sequence[_Block]) -> None:
        first, *others = sorted([*shared, block], key=lambda each: each.users[0])
        for other in others:
            first.start, first.end = min(first.start, other.start), max(first.end, other.end)
            first.used, first.users = max(first.used, other.used), sorted({*first.users, *other.users})
            first.tensors += other.tensors
            self.found.pop(other, None)
        self.of_tensor |= {ref: first for each in others or [first] for ref in each.tensors}
        self.found[first] = None

    def _add_workspaces(self, task: int, node: Node) -> None:
        op = own_op(node)
        places = zip(_numbers(op, WORKSPACES), _numbers(op, WORKSPACE_SIZES), strict=False)
        for index, (offset, size) in enumerate(() if op.op.removeprefix(DOMAIN) in _CLEANERS else places):
            if offset >= 0 and size > 0 and not _any_at(op, _OTHER_WORKSPACE, index):
                name = f"{node.name} workspace{f' {index}' if index else ''}"
                self.found[_Block(name, offset, offset + size, offset + size, [task])] = None


def _shares_by_design(op: Node) -> bool:
    type = op.op.removeprefix(DOMAIN)
    passes_on = is_view(type) or type.startswith(("Phony", "Identity", "Bitcast", "Hcom"))
    is_flagged = any(any(_numbers(op, name)) or isinstance(op.attrs.get(name), str) for name in _SHARES)
    return op.op != CONSTANT and (passes_on or is_flagged or family_named(type) is Family.CONTROL)


def _plan(blocks: Sequence[_Block], tasks: int) -> MemoryPlan:
    buffers = tuple(
        ArenaBuffer(id, x.name, tuple(x.tensors), x.end - x.start, x.start, x.users[0], tuple(x.users))
        for id, x in enumerate(blocks)
    )
    changes = [0] * (tasks + 1)
    for buffer in buffers:
        changes[buffer.first] += buffer.size
        changes[max(buffer.users) + 1] -= buffer.size
    peak, apart = max(each.end for each in blocks), sum(each.size for each in buffers)
    return MemoryPlan(buffers, peak, max(accumulate(changes)), apart)


def _sharing(blocks: Sequence[_Block]) -> Iterator[tuple[_Block, _Block]]:
    """Each block, after each of those that were the last to own some of its bytes or still do."""
    owners: list[_Block] = []
    for block in blocks:
        taken = [each for each in owners if each.overlaps(block)]
        yield from ((each, block) for each in taken)
        inside = {x for x in taken if block.start <= x.start and x.used <= block.used}
        owners = [x for x in owners if x not in inside or x.users[-1] >= block.users[0]] + [block]


class _Order:
    """Which task is sure to have ended before another starts, by streams, edges and events."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = _tasks(graph)
        self._clocks: list[dict[int, int]] = []  # for each task, the last that it waits for on each stream
        task_of = {node.id: task for task, node in enumerate(self.nodes)}
        last: dict[object, int] = {}  # by stream, and by event
        for task, node in enumerate(self.nodes):
            keys = [_stream(node), *(("event", each) for each in _numbers(node, "event_id"))]
            before = [
                *(task_of.get(id, task) for id in node.predecessors),
                *(last.get(x, task) for x in keys),
            ]
            clock: dict[int, int] = {}
            for other in (each for each in before if each < task):
                for stream, latest in (*self._clocks[other].items(), (_stream(self.nodes[other]), other)):
                    clock[stream] = max(clock.get(stream, -1), latest)
            self._clocks.append(clock)
            last |= dict.fromkeys(keys, task)
        # Streams that activate each other have an order that is not in the edges.
        self._is_known = not any(node.op.startswith((f"{DOMAIN}Stream", f"{DOMAIN}Label")) for node in graph)

    def not_before(self, tasks: Sequence[int], later: int) -> int | None:
        """The last of the tasks that may not have ended when `later` starts."""

        def has_ended(task: int) -> bool:
            is_ordered = self._clocks[later].get(_stream(self.nodes[task]), -1) >= task
            return task < later and (is_ordered or not self._is_known or not self.nodes[task].is_operator)

        return next((task for task in reversed(tasks) if not has_ended(task)), None)


def _diagnostic(earlier: _Block, later: _Block, nodes: Sequence[Node], user: int) -> Diagnostic:
    writer, is_race = nodes[later.users[0]], user < later.users[0]
    shared = min(earlier.used, later.used) - (start := max(earlier.start, later.start))
    needs = "may still be using, on another stream" if is_race else "still needs"
    message = (
        f"{later.name} overwrites {shared:,} bytes of {earlier.name} at offset {start:,}, "
        f"which {nodes[user].name} {needs}"
    )
    hint = "Convert the model again with --disable_reuse_memory=1, and report the plan to Huawei."
    severity = Severity.WARNING if is_race else Severity.ERROR
    return Diagnostic(
        Code.MEMORY_OVERLAP,
        message,
        writer.name,
        None,
        earlier.name,
        actual=later.name,
        hint=hint,
        severity=severity,
    )
