"""XLA's buffer assignment as a memory plan.

    allocation 33: size 4176, preallocated-temp:
     value: <70 fusion.1 @0> (size=1536,offset=2048): f32[2,8,8,3]{3,2,1,0}

The temporary allocations and those of the outputs are shown end to end. Time is counted in the instructions
of the entry computation, so all that a loop or a call computes is live during its one task.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from compiler_core.ir import Graph, Node, Ref
from compiler_core.program import ArenaBuffer, MemoryPlan, Program, Task, TaskKind
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import read_text

from .ops import DOMAIN, FUSION

_N = "([0-9]{1,18})"
_ALLOCATION = re.compile(rf"allocation \d+:(?: 0x\w+,)? size {_N}(.*)")
_VALUE = re.compile(rf"value: <\d+ ([\w.\-]+) ?(\{{[\d,]*\}})?[^>]*> \(size={_N},offset={_N}\).*")
_POSITION = re.compile(rf"{_N}:([\w.\-]+)")
_RANGE = re.compile(rf"([\w.\-]+)(\{{[\d,]*\}}):{_N}-{_N}")
_LIVES_ELSEWHERE = re.compile(r", (parameter \d|constant|thread-local)")
_VIEWS = tuple(DOMAIN + each for each in ("tuple", "get-tuple-element", "bitcast"))


class Value(NamedTuple):
    instruction: str
    element: str  # "{1}" for an element of a tuple
    size: int
    offset: int

    @property
    def tensor(self) -> str:
        return self.instruction + self.element.replace("{}", "")


@dataclass
class Allocation:
    size: int
    is_output: bool
    is_elsewhere: bool
    values: list[Value] = field(default_factory=list)


@dataclass
class Assignment:
    allocations: list[Allocation] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)  # in the schedule, with nested instructions
    ends: dict[str, int] = field(default_factory=dict)  # the last position at which each value is live


def read_assignment(dump: Path) -> Assignment | None:
    """From the files beside the last dump. The live ranges have one of their own in newer versions."""
    paths = [dump.with_name(f"{dump.stem}-{each}.txt") for each in ("buffer-assignment", "live-range")]
    if not os.path.isfile(paths[0]):
        return None
    found = Assignment()
    for path in filter(os.path.isfile, paths):
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if problem := _read_line(line.strip(), found):
                raise PasslensError(f"{path.name}, line {number}: {problem}")
    return found


def _read_line(line: str, found: Assignment) -> str | None:
    """Gives what is wrong with it."""
    if match := _ALLOCATION.fullmatch(line):
        is_output = "live-out" in match[2]
        is_elsewhere = bool(_LIVES_ELSEWHERE.search(match[2])) and not is_output
        found.allocations.append(Allocation(int(match[1]), is_output, is_elsewhere))
    elif (match := _VALUE.fullmatch(line)) and found.allocations:
        value = Value(match[1], match[2] or "", int(match[3]), int(match[4]))
        if value.offset + value.size > found.allocations[-1].size:
            return f"{value.tensor} does not fit in its allocation"
        found.allocations[-1].values.append(value)
    elif line.startswith(("allocation ", "value: ")):
        return f"expected an allocation or a value, but found {line[:80]!r}"
    elif match := _POSITION.fullmatch(line):
        found.positions[match[2]] = int(match[1])
    elif match := _RANGE.fullmatch(line):
        found.ends[match[1] + match[2].replace("{}", "")] = int(match[4])
    return None


def planned_program(assignment: Assignment, graph: Graph) -> Program | None:
    planner, buffers, base = _Planner(assignment, graph), list[ArenaBuffer](), 0
    for allocation in sorted(assignment.allocations, key=lambda each: each.is_output):
        if not allocation.is_elsewhere:
            buffers += _merged([x for each in allocation.values for x in planner.buffer(each, base)])
            base += allocation.size
    if not buffers:
        return None
    buffers = [replace(each, id=id) for id, each in enumerate(sorted(buffers, key=lambda each: each.first))]
    changes = [0] * (len(planner.nodes) + 1)
    for each in buffers:
        changes[each.first] += each.size
        changes[max(each.users) + 1] -= each.size
    plan = MemoryPlan(
        tuple(buffers), base, max(accumulate(changes)), sum(x.size for x in buffers), is_checked=False
    )
    tasks = tuple(Task(n, _kind(node), node.name, node.id, 0) for n, node in enumerate(planner.nodes))
    elsewhere = sum(each.size for each in assignment.allocations if each.is_elsewhere)
    return Program(
        graph, tasks, plan, (f"{elsewhere:,} B of parameters, constants and scalars are not shown",)
    )


def _kind(node: Node) -> TaskKind:
    return TaskKind.KERNEL if node.is_operator else TaskKind.TO_HOST if node.inputs else TaskKind.TO_DEVICE


class _Planner:
    def __init__(self, assignment: Assignment, graph: Graph) -> None:
        self.graph, self.nodes = graph, [*graph.input_nodes, *graph.operators, *graph.output_nodes]
        self._task_of = {node.id: task for task, node in enumerate(self.nodes)}
        self._refs = {name: Ref(x.id, n) for x in self.nodes for n, name in enumerate(x.tensor_names)}
        self._nested = {name: Ref(x.id, n) for x in graph.walk() for n, name in enumerate(x.tensor_names)}
        self._writers = {
            name: task for task, node in enumerate(self.nodes) for name in _instructions_in(node)
        }
        self._ends = assignment.ends
        own = {name: self._task_of[x.id] for x in graph.operators for name in _instructions_in(x, False)}
        self._schedule = sorted((at, own[name]) for name, at in assignment.positions.items() if name in own)

    def buffer(self, value: Value, base: int) -> Iterator[ArenaBuffer]:
        if not value.size or (first := self._writers.get(value.instruction)) is None:
            return
        tensors = self._with_views(self._refs[value.tensor]) if value.tensor in self._refs else []
        readers = (id for ref in tensors for id in self.graph.users[ref.node] if ref in self.graph[id].inputs)
        users = {first, *map(self._task_of.__getitem__, readers)}
        if value.tensor in self._ends:  # a nested instruction stands before the one that runs it
            later = self._schedule[bisect_left(self._schedule, (self._ends[value.tensor], 0)) :][:1]
            users.add(max(first, later[0][1] if later else len(self.nodes) - 1))
        tensors += [self._nested[value.tensor]] if not tensors and value.tensor in self._nested else []
        yield ArenaBuffer(
            0, value.tensor, tuple(tensors), value.size, base + value.offset, first, tuple(sorted(users))
        )

    def _with_views(self, ref: Ref) -> list[Ref]:
        found = [ref]
        for each in found:  # the list grows meanwhile
            views = (self.graph[id] for id in self.graph.users[each.node] if self.graph[id].op in _VIEWS)
            places = ((x, n) for x in views for n, read in enumerate(x.inputs) if read == each)
            found += [
                Ref(x.id, n) for x, n in places if n < len(x.tensor_names) and Ref(x.id, n) not in found
            ]
        return found


def _instructions_in(node: Node, nested: bool = True) -> Iterator[str]:
    """By XLA's present names. What is inside a fusion has no buffer."""
    yield from (name.partition("{")[0] for name in node.tensor_names[:1])
    for body in node.bodies.values() if nested and node.op != FUSION else ():
        yield from (name for each in body for name in _instructions_in(each))


def _merged(buffers: list[ArenaBuffer]) -> list[ArenaBuffer]:
    """Values that hold the same bytes during one task are one buffer: in place, or carried by a loop."""
    done, live = list[ArenaBuffer](), list[ArenaBuffer]()
    for buffer in sorted(buffers, key=lambda each: each.first):
        done += [each for each in live if each.users[-1] < buffer.first]
        live = [each for each in live if each.users[-1] >= buffer.first]
        while other := next((each for each in live if _share_bytes(each, buffer)), None):
            live.remove(other)
            buffer = _joined(*sorted((other, buffer), key=lambda each: each.first))
        live.append(buffer)
    return done + live


def _share_bytes(a: ArenaBuffer, b: ArenaBuffer) -> bool:
    return a.offset < b.offset + b.size and b.offset < a.offset + a.size


def _joined(a: ArenaBuffer, b: ArenaBuffer) -> ArenaBuffer:
    start, end = min(a.offset, b.offset), max(a.offset + a.size, b.offset + b.size)
    tensors, users = tuple(dict.fromkeys((*a.tensors, *b.tensors))), tuple(sorted({*a.users, *b.users}))
    return replace(a, tensors=tensors, size=end - start, offset=start, users=users)
