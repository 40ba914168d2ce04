"""Runs a program in one array of bytes, at the offsets that `plan_memory` chose.

Kernels read their inputs from the array and write their results into it, and a view is only another way
to read the same bytes. So the outputs are right only if the inferers, the events and the memory plan are.
Before each write the arena checks what it would hit, and stops with the kernel and the tensor at fault.
A real device checks nothing, and with `on_fault` the arena too goes on and corrupts the tensor.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from compiler_core.backend.device_residency import is_resident, kept_results
from compiler_core.backend.kv_cache import cache_tensors
from compiler_core.backend.memory.arenas import end_to_end
from compiler_core.backend.memory.lifetimes import overwritable_inputs, read_by, works_in_arena, written_by
from compiler_core.backend.schedule.jobs import needs_no_task
from compiler_core.backend.views import (
    Window,
    buffer_owners,
    is_join,
    is_view,
    view_roots,
    windows,
    written_parts,
)
from compiler_core.execute.buffers import Buffers
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, INPUT, Array, Graph, Node, Ref, TensorDesc
from compiler_core.ir.handles import is_handle
from compiler_core.ir.printer import tensor_name
from compiler_core.metadef import Registry, Value
from compiler_core.program import ArenaBuffer, Program, Task, TaskKind
from compiler_core.support.errors import (
    ArenaError,
    CancelToken,
    DescriptorMismatchError,
    MissingEventError,
    PasslensError,
    WrongViewError,
)
from compiler_core.support.limits import require_room

from .arena_bytes import LiveSpans, from_bytes, to_bytes

GARBAGE = 0xFF  # as a float of any width it is NaN, so a read of unwritten bytes shows
CALLER = -1  # among the readers of a subgraph's results


def _stop(error: ArenaError) -> None:
    raise error


def run_in_arena(
    program: Program,
    registry: Registry,
    inputs: Sequence[Value],
    order: Sequence[int] | None = None,
    seed: int = 0,
    cancel: CancelToken | None = None,
    buffers: Buffers | None = None,
    on_fault: Callable[[ArenaError], None] | None = None,
) -> list[Value]:
    """The graph's outputs. `order` holds the ids of the tasks; without it they run as they are listed.

    Like weights, a KV cache and the `buffers` that outlive a run lie outside the array. `on_fault` is told
    of each fault, which then does not stop the run.
    """
    program = end_to_end(program)
    if program.memory is None:
        raise PasslensError("the arena needs a program that has been through plan_memory")
    order = range(len(program.tasks)) if order is None else order
    _check_order(program, order)
    interpreter = _ArenaInterpreter(registry, seed, cancel, buffers)
    interpreter.fault = on_fault or _stop
    require_room(program.memory.peak_bytes, "the arena")
    interpreter.memory = np.full(program.memory.peak_bytes, GARBAGE, np.uint8)
    return _ProgramRun(interpreter, program, inputs).outputs(order)


def random_order(program: Program, seed: int) -> list[int]:
    """One of the orders that the streams and events allow. Streams get unequal shares, so that some lag."""
    rng = random.Random(seed)
    queues: dict[int, list[Task]] = defaultdict(list)
    for task in reversed(program.tasks):
        queues[task.stream].append(task)
    shares = {stream: 100 ** rng.random() for stream in queues}
    done: dict[int, None] = {}
    while ready := [s for s, queue in queues.items() if queue and all(id in done for id in queue[-1].waits)]:
        [stream] = rng.choices(ready, [shares[each] for each in ready])
        done[queues[stream].pop().id] = None
    return list(done)


def _check_order(program: Program, order: Sequence[int]) -> None:
    if sorted(order) != list(range(len(program.tasks))):
        raise PasslensError(f"an order must name each of the program's {len(program.tasks)} tasks once")
    place = {id: index for index, id in enumerate(order)}
    last: dict[int, tuple[int]] = {}
    for task in program.tasks:
        for id in (*last.get(task.stream, ()), *task.waits):
            if place[id] > place[task.id]:
                raise PasslensError(
                    f"the order is not legal: {task.name} must follow {program.tasks[id].name}"
                )
        last[task.stream] = (task.id,)


class _ArenaInterpreter(Interpreter):
    """An interpreter that runs the nested graphs of If, Loop and calls as programs, in the same arena."""

    def __init__(
        self, registry: Registry, seed: int, cancel: CancelToken | None, buffers: Buffers | None
    ) -> None:
        super().__init__(registry, seed, cancel, buffers=buffers)
        self.memory: Array = np.zeros(0, np.uint8)
        self.fault: Callable[[ArenaError], None] = _stop
        self.programs: dict[int, Program] = {}  # by the identity of their graphs

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        if program := self.programs.get(id(graph)):
            return _ProgramRun(self, program, inputs).outputs(range(len(program.tasks)))
        return super().run(graph, inputs)


class _ProgramRun:
    """One run of one graph's tasks."""

    def __init__(self, interpreter: _ArenaInterpreter, program: Program, inputs: Sequence[Value]) -> None:
        assert program.memory is not None
        self.interpreter, self.tasks, self.graph = interpreter, program.tasks, program.graph
        self.roots, self.owners = view_roots(self.graph), buffer_owners(self.graph)
        self.windows = windows(self.graph, self.roots)
        self.arrived: set[Ref] = set()
        self.parts: dict[Ref, Value] = {}  # a join's inputs as they were written, until it is checked
        self.checked: set[int] = set()  # views
        self.cache = cache_tensors(self.graph, self.roots)  # it lies outside the array
        self.buffers = {ref: buffer for buffer in program.memory.buffers for ref in buffer.tensors}
        self.workspaces = {buffer.first: buffer for buffer in program.memory.buffers if not buffer.tensors}
        self.on_host = {Ref(id): value for id, value in zip(self.graph.inputs, inputs, strict=True)}
        self.live = LiveSpans()
        self.readers: dict[Ref, set[int]] = defaultdict(set)  # from the graph, so as not to trust the plan
        for task in self.tasks:
            for ref in read_by(task, self.graph):
                self.readers[self.owners.get(ref, ref)].add(task.id)
            for ref in self.windows.keys() & written_by(task, self.graph):  # the whole stays for each part
                self.readers[self.owners[ref]].add(task.id)
        for ref in kept_results(self.graph, self.roots):
            self.readers[ref].add(CALLER)

    def outputs(self, order: Sequence[int]) -> list[Value]:
        for id in order:
            self.interpreter.cancel.check()
            self._execute(self.tasks[id])
        ends = zip(self.graph.output_nodes, self.graph.results, strict=True)
        return [
            (self._device_value if is_resident(end) else self._host_value)(ref, "the caller")
            for end, ref in ends
        ]

    def _execute(self, task: Task) -> None:
        node = self.graph[task.node]
        if workspace := self.workspaces.get(task.id):
            self._write(task, workspace, "its workspace", np.full(workspace.size, GARBAGE, np.uint8))
        if works_in_arena(task, self.graph):
            self._run_kernel(task, node)
        elif task.kind is TaskKind.HOST:
            self.interpreter.programs |= {id(node.attrs[name]): body for name, body in task.bodies.items()}
            self._run_on_host(node, task.name)
        elif task.kind is TaskKind.TO_DEVICE and task.tensor:
            self._store(task, task.tensor, self._host_value(task.tensor, task.name))
        elif task.kind is TaskKind.TO_HOST and task.tensor:
            self.on_host[task.tensor] = self._device_value(task.tensor, task.name)
        used = *read_by(task, self.graph), *written_by(task, self.graph)
        for owner in {self.owners.get(ref, ref) for ref in used}:
            self.readers[owner].discard(task.id)
            if not self.readers[owner]:
                self.live.drop(owner)

    def _run_kernel(self, task: Task, node: Node) -> None:
        inputs = [self._device_value(ref, task.name) if ref else None for ref in node.inputs]
        results = self.interpreter.compute_node(node, self.graph.input_descs(node), inputs)
        for index in overwritable_inputs(node, self.graph, self.owners, self.interpreter.registry):
            root = self.owners.get(ref, ref) if (ref := node.inputs[index]) else None
            is_last = root in self.live.spans and self.readers[root] == {task.id}
            if (
                root
                and is_last
                and Ref(node.id) not in self.cache
                and self.live.spans[root][0] == self.buffers[Ref(node.id)].offset
            ):
                self.live.drop(root)  # in place: each element is read before it is written
        for ref in written_by(task, self.graph):
            self._store(task, ref, results[ref.output])

    def _run_on_host(self, node: Node, reader: str) -> None:
        inputs = [self._host_value(ref, reader) if ref else None for ref in node.inputs]
        results = self.interpreter.run_node(node, self.graph.input_descs(node), inputs)
        self.on_host |= {Ref(node.id, index): value for index, value in enumerate(results)}

    def _host_value(self, ref: Ref, reader: str) -> Value:
        root = self.roots.get(ref, ref)
        producer = self.graph[root.node]
        if root not in self.on_host and producer.is_operator and needs_no_task(producer):
            self._run_on_host(producer, reader)  # the image preprocessor, or a buffer
        if producer.op != CONSTANT and root not in self.on_host:
            self.interpreter.fault(self._too_early(reader, root))
            desc = self.graph.desc(ref)
            if not desc.is_static:  # so there are no bytes to misread
                raise self._too_early(reader, root)
            return from_bytes(np.full(desc.nbytes, GARBAGE, np.uint8), desc)
        value = producer.weight.load() if producer.op == CONSTANT else self.on_host[root]
        return value if root == ref else np.reshape(value, self.graph.desc(ref).sizes)

    def _device_value(self, ref: Ref, reader: str) -> Value:
        root = self.roots.get(ref, ref)
        producer = self.graph[root.node]
        is_argument = producer.op == INPUT and is_resident(producer)  # the caller read it from its own block
        if producer.op == CONSTANT or is_argument or root in self.cache or is_handle(self.graph.desc(ref)):
            return self._host_value(ref, reader)
        for part in (parts := written_parts(root, self.graph, self.roots)):
            if part not in self.arrived:
                self.interpreter.fault(self._too_early(reader, part))
        if self.windows and self.arrived.issuperset(parts):
            self._check_view(self.graph[ref.node])
        return from_bytes(self._bytes_of(ref), self.graph.desc(ref))

    def _check_view(self, node: Node) -> None:
        """A Concat, Split or Slice that has no kernel must find in memory what its kernel would give."""
        if node.id in self.checked or not (node.placement and is_view(node) and node.inputs[0]):
            return
        self.checked.add(node.id)
        if not node.placement.offsets:
            self._check_view(self.graph[node.inputs[0].node])
            return
        descs = self.graph.input_descs(node)
        if is_join(node):
            parts = written_parts(Ref(node.id), self.graph, self.roots)
            if not self.parts.keys() >= set(parts):  # a part had a fault of its own
                return
            inputs = [d and np.reshape(self.parts.pop(x), d.sizes) for x, d in zip(parts, descs, strict=True)]
        else:
            inputs = [self._device_value(node.inputs[0], node.name), *(d and d.constant for d in descs[1:])]
        for index, value in enumerate(self.interpreter.compute_node(node, descs, inputs)):
            ref = Ref(node.id, index)
            if self._bytes_of(ref).tobytes() != to_bytes(np.asarray(value), self.graph.desc(ref)).tobytes():
                name = tensor_name(self.graph, ref)
                message = f"wrong view: {node.name} has no kernel, but its offsets do not give {name}"
                self.interpreter.fault(WrongViewError(message, node.name, name))

    def _bytes_of(self, ref: Ref) -> Array:
        """The bytes of the arena that hold a tensor, one row for each of its runs."""
        window, nbytes = self.windows.get(ref, Window(ref)), self.graph.desc(ref).nbytes
        start, size = self.buffers[ref].offset, self.graph.desc(window.whole).nbytes
        rows = self.interpreter.memory[start : start + size].reshape(window.runs, size // window.runs)
        return rows[:, window.offset : window.offset + nbytes // window.runs]

    def _too_early(self, reader: str, ref: Ref) -> ArenaError:
        name = tensor_name(self.graph, ref)
        return MissingEventError(f"missing event: {reader} reads {name} before it has arrived", reader, name)

    def _store(self, task: Task, ref: Ref, value: Value) -> None:
        if ref in self.cache:
            self.on_host[ref] = value
            return
        desc, name, buffer = self.graph.desc(ref), tensor_name(self.graph, ref), self.buffers[ref]
        real = TensorDesc.of(np.asarray(value))
        if (real.dtype, real.shape) != (desc.dtype, desc.shape):
            message = f"descriptor mismatch: {task.name} gives {name} as {real}, but {desc} was inferred"
            victim = self._victim(buffer.offset + buffer.size, buffer.offset + real.nbytes)
            overrun = f"; it would overrun its buffer and corrupt {victim}" if victim else ""
            self.interpreter.fault(DescriptorMismatchError(message + overrun, task.name, victim or name))
            self._put(buffer.offset, to_bytes(np.asarray(value), real))
        elif ref in self.windows:
            self._write_part(task, ref, to_bytes(np.asarray(value), desc))
            self.parts[ref] = value
        else:
            self._write(task, buffer, name, to_bytes(np.asarray(value), desc))
        self.arrived.add(ref)
        if (owner := self.owners.get(ref, ref)) not in self.live.spans:
            self.live.add(owner, buffer.offset, buffer.offset + self.graph.desc(owner).nbytes)

    def _write_part(self, task: Task, ref: Ref, data: Array) -> None:
        """The first part to arrive claims the whole buffer."""
        whole = self.owners[ref]
        if whole not in self.live.spans:
            unwritten = np.full(self.graph.desc(whole).nbytes, GARBAGE, np.uint8)
            self._write(task, self.buffers[ref], tensor_name(self.graph, whole), unwritten)
        room = self._bytes_of(ref)
        if room.size == len(data):  # or else the claim, or `_check_view`, has reported it
            room[:] = data.reshape(room.shape)

    def _write(self, task: Task, buffer: ArenaBuffer, name: str, data: Array) -> None:
        start, end = buffer.offset, buffer.offset + len(data)
        limit = min(start + buffer.size, len(self.interpreter.memory))
        if end > limit or start < 0:
            victim = self._victim(limit, end)
            message = (
                f"overrun: {task.name} writes {len(data)} bytes of {name} where {max(limit - start, 0)} fit"
            )
            message += f", and would corrupt {victim}" if victim else ""
            self.interpreter.fault(ArenaError(message, task.name, victim or name))
        elif victim := self._victim(start, end):
            message = f"premature reuse: {task.name} writes {name} at {start}, and would corrupt {victim}"
            self.interpreter.fault(ArenaError(f"{message}, which has yet to be read", task.name, victim))
        self._put(start, data)

    def _put(self, start: int, data: Array) -> None:
        """What falls outside the arena is lost."""
        room = self.interpreter.memory[max(start, 0) : max(start + len(data), 0)]
        room[:] = data[max(-start, 0) :][: len(room)]

    def _victim(self, start: int, end: int) -> str:
        """The name of a live tensor within these bytes; empty if there is none."""
        ref = self.live.within(start, end)
        return tensor_name(self.graph, ref) if ref else ""
