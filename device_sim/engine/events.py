"""The discrete-event engine. Each stream is a process that runs its tasks in turn.

A kernel's time on its own comes from timing.py. What is added here is what only the whole program shows:
which tensors are still in L2, who holds the cores, and who else draws on DRAM. Each device has these
to itself, and a link to the others.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping
from dataclasses import replace
from typing import Any

import simpy

from compiler_core.backend.schedule.jobs import pool_on
from compiler_core.backend.views import view_roots
from compiler_core.ir import Node, Ref
from compiler_core.ir.devices import MOST_DEVICES, device_of, devices_of
from compiler_core.ir.handles import SUBGRAPH
from compiler_core.program import STREAMS_EACH, Program, Task, TaskKind
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.target import CUBE, HOST, LINK, VECTOR, NoKernel

from ..cache import Cache
from ..cost_model import CostModel
from ..host import known_bytes
from ..links import COLLECTIVE, exchange_of
from ..profiles.breakdown import bound_of
from ..profiles.profile import COPY, PREFETCH, Event, Profile, TaskRun
from ..timing import Kernel, core_pools, cores_held, time_kernel
from .control_flow import bodies_to_run, is_control_task, subgraphs_of
from .frame import Frame
from .resources import Bandwidth, Cores

Process = Generator[simpy.Event, Any, None]
TaskProcess = Generator[simpy.Event, Any, TaskRun]  # it returns its run, with what it found out filled in


class Engine:
    def __init__(self, target: CostModel, cancel: CancelToken) -> None:
        self._target, self._device, self._cancel = target, target.device, cancel
        self._env = simpy.Environment()
        self._pools = {**core_pools(self._device), HOST: 1, COPY: 1, PREFETCH: 1, LINK: 1}
        self._cores = Cores(self._env, _on(range(MOST_DEVICES), self._pools))
        self._dram: dict[int, Bandwidth] = defaultdict(lambda: Bandwidth(self._env))  # by device
        self._l2: dict[int, Cache] = defaultdict(lambda: Cache(self._device.l2_bytes))
        self._runs: list[TaskRun] = []
        self._events: list[Event] = []
        self._held_up_by: dict[int, int | None] = {}
        self._last_ended: int | None = None
        self._last_holder: dict[str, int] = {}  # the run that last gave back cores of each pool
        self._partial: dict[str, None] = {}
        self._subgraphs: dict[str, Program] = {}

    def run(self, program: Program) -> Profile:
        self._subgraphs = subgraphs_of(program)
        whole = self._env.process(self._program(Frame(program)))
        self._env.run()
        if not whole.triggered:
            raise PasslensError("the program cannot finish: its streams wait for each other")
        latency = float(self._env.now)
        runs = _with_transfers(self._runs, latency, self._target)
        return Profile(
            self._device,
            latency,
            sum(run.duration_us for run in runs if run.is_transfer),
            runs,
            tuple(self._events),
            self._critical_path(),
            tuple(self._partial),
            program.memory,
            replace(self._target.counters),
        )

    def _program(self, frame: Frame) -> Process:
        program = frame.program
        self._partial.update(dict.fromkeys(program.partial))
        frame.roots = view_roots(program.graph)
        frame.done = [self._env.event() for _ in program.tasks]
        streams: dict[int, list[Task]] = defaultdict(list)
        for task in program.tasks:
            streams[task.stream].append(task)
            if task.kind in (TaskKind.KERNEL, TaskKind.LINK):
                frame.uses.update(frame.tensors_read(program.graph[task.node]))
        yield self._env.all_of([self._env.process(self._stream(tasks, frame)) for tasks in streams.values()])

    def _stream(self, tasks: list[Task], frame: Frame) -> Process:
        previous = frame.caller
        for task in tasks:
            self._cancel.check()
            sources = []
            for id in task.waits:
                sources.append((yield frame.done[id]))
            index = yield from self._task(task, frame, self._latest([previous, *sources]))
            self._events += [Event(source, index) for source in sources]
            is_nested = is_control_task(task, frame.program.graph)
            previous = (yield from self._nested(task, frame, index)) if is_nested else index
            frame.done[task.id].succeed(previous)

    def _task(self, task: Task, frame: Frame, cause: int | None) -> Generator[simpy.Event, Any, int]:
        """Takes cores, does the work and gives them back. Returns the index of its run."""
        node = frame.program.graph[task.node]
        kernel = self._kernel(node, frame) if task.kind is TaskKind.KERNEL else None
        unit = kernel.unit if kernel else _UNITS.get(task.kind, HOST)
        is_free = task.is_transfer or (task.kind is TaskKind.HOST and node.op == SUBGRAPH)
        needs = {} if is_free else cores_held(kernel, self._device) if kernel else {unit: 1}
        needs = _on(_devices(task, node), needs)
        ready = self._env.now
        yield self._cores.acquire(needs, task.id)
        run = self._begin(task, unit, frame)
        self._held_up_by[run.index] = cause if self._env.now == ready else self._made_room(needs)
        if kernel:
            run = yield from self._run_kernel(run, kernel, frame)
        elif task.kind is TaskKind.LINK:
            run = yield from self._communicate(run, node, frame)
        elif task.tensor:
            run = yield from self._move(run, task, task.tensor, frame)
        elif node.op != SUBGRAPH:  # which is loaded with the model
            control_us, is_nested = self._device.host.op_us, is_control_task(task, frame.program.graph)
            yield self._env.timeout(control_us if is_nested else self._target.host_time_us(node, run.inputs))
        self._cores.release(needs)
        self._last_holder |= dict.fromkeys(needs, run.index)
        self._runs[run.index] = replace(run, duration_us=self._env.now - run.start_us)
        if not task.is_transfer:
            self._last_ended = run.index
        return run.index

    def _made_room(self, pools: Iterable[str]) -> int | None:
        return self._latest(self._last_holder[pool] for pool in pools if pool in self._last_holder)

    def _latest(self, runs: Iterable[int | None]) -> int | None:
        known = (index for index in runs if index is not None)
        return max(known, key=lambda index: self._runs[index].end_us, default=None)

    def _begin(self, task: Task, unit: str, frame: Frame) -> TaskRun:
        node = frame.program.graph[task.node]
        may_be_aside = task.kind is TaskKind.KERNEL or is_control_task(task, frame.program.graph)
        run = TaskRun(
            index=len(self._runs),
            task=task.id,
            kind=task.kind,
            name=task.name,
            node=node.id,
            op=node.op,
            unit=unit,
            stream=task.stream % STREAMS_EACH,
            start_us=float(self._env.now),
            duration_us=0,
            origins=node.origins,
            bound=HOST,
            is_transfer=task.is_transfer,
            depth=frame.depth,
            repeats=frame.repeats,
            inputs=tuple(frame.program.graph.input_descs(node)),
            outputs=node.outputs or (),
            devices=_devices(task, node),
            side_stream=node.side_stream if may_be_aside else 0,
        )
        self._runs.append(run)
        return run

    def _kernel(self, node: Node, frame: Frame) -> Kernel | None:
        found = self._target.select(node, frame.program.graph.input_descs(node))
        if isinstance(found, NoKernel):
            self._partial[f"{node.name} has no kernel ({found.reason}), and is timed as a host op"] = None
            return None
        return found.kernel

    def _run_kernel(self, run: TaskRun, kernel: Kernel, frame: Frame) -> TaskProcess:
        node = frame.program.graph[run.node]
        traffic = frame.traffic(kernel, node, self._l2[node.device], self._device.memory.l2_spill)
        timing = time_kernel(kernel, self._device, traffic)
        clock = self._device.clock_mhz
        yield self._env.timeout(self._device.launch_us)
        dram = self._dram[run.devices[0]]
        yield dram.use(timing.cycles / clock, min(timing.dram_cycles / (timing.cycles or 1), 1))
        return replace(
            run,
            kernel=kernel.name,
            cores=kernel.cores,
            pipes_us={stage.pipe.value: stage.busy * timing.tiles / clock for stage in timing.stages},
            bound=bound_of(timing, kernel.unit, self._device),
            flops=kernel.flops,
            nbytes=sum(kernel.reads) + kernel.written,
            dram_bytes=sum(traffic),
            calibrated=kernel.calibrated,
            work=kernel,
            timing=timing,
        )

    def _communicate(self, run: TaskRun, node: Node, frame: Frame) -> TaskProcess:
        """What the links carry comes from DRAM and goes to it. A fused norm leaves its results in L2."""
        exchange = exchange_of(node, list(filter(None, run.inputs)), self._device)
        nodes, time_us = frame.program.graph.nodes, exchange.link_us
        yield self._env.timeout(self._device.launch_us)
        yield self._env.all_of(
            self._dram[device].use(
                max(time_us, self._dram_us(nbytes)), min(self._dram_us(nbytes) / time_us, 1)
            )
            for device, nbytes in exchange.moved.items()
        )
        for ref in frame.tensors_read(node):
            frame.uses[ref] -= 1
            if not frame.uses[ref]:
                self._l2[device_of(ref, nodes)].drop(ref)
        if exchange.vector_us:
            pool = VECTOR if VECTOR in self._pools else CUBE
            cores = _on(run.devices, {pool: self._pools[pool]})
            yield self._cores.acquire(cores, run.task)
            yield self._env.timeout(exchange.vector_us)
            self._cores.release(cores)
            self._last_holder |= dict.fromkeys(cores, run.index)
            for output, desc in enumerate(run.outputs):
                self._l2[device_of(ref := Ref(node.id, output), nodes)].put(ref, known_bytes(desc), True)
        nbytes = round(sum(exchange.moved.values()) / 2)
        return replace(run, kernel=COLLECTIVE, bound=LINK, nbytes=nbytes, exchange=exchange)

    def _dram_us(self, nbytes: float) -> float:
        return nbytes / self._device.dram_bytes_per_cycle / self._device.clock_mhz

    def _move(self, run: TaskRun, task: Task, tensor: Ref, frame: Frame) -> TaskProcess:
        nbytes = task.nbytes or known_bytes(frame.program.graph.desc(tensor))
        if task.kind is TaskKind.PREFETCH:
            yield self._env.timeout(self._device.launch_us)
            yield self._dram[task.device].use(self._dram_us(nbytes), 1)
            if frame.uses[tensor]:  # or else it came too late
                self._l2[task.device].put(tensor, nbytes)
            return replace(run, bound="DRAM", nbytes=nbytes, dram_bytes=nbytes)
        if not task.is_transfer:
            yield self._env.timeout(self._target.copy_time_us(nbytes))
        return replace(run, bound="link", nbytes=nbytes)

    def _nested(self, task: Task, frame: Frame, caller: int) -> Generator[simpy.Event, Any, int]:
        """Returns the run that ended last. One trip of a loop is played, and the others take as long."""
        bodies, trips, doubt = bodies_to_run(task, frame.program.graph, self._subgraphs)
        if doubt:
            self._partial[doubt] = None
        start, ended = self._env.now, []
        for body in bodies:
            inner = Frame(body, frame.depth + 1, frame.repeats * trips, caller)
            yield from self._program(inner)
            ended += [done.value for done in inner.done]
        trip = self._env.now - start + self._device.host.op_us
        yield self._env.timeout(max(trips - 1, 0) * trip)
        last = self._latest(ended)
        return caller if last is None else last

    def _critical_path(self) -> tuple[int, ...]:
        path = []
        index = self._last_ended
        while index is not None:
            if not self._runs[index].is_transfer:
                path.append(index)
            index = self._held_up_by[index]
        return tuple(reversed(path))


_UNITS = {TaskKind.TO_DEVICE: COPY, TaskKind.TO_HOST: COPY, TaskKind.PREFETCH: PREFETCH, TaskKind.LINK: LINK}


def _devices(task: Task, node: Node) -> tuple[int, ...]:
    """There is one host, whichever device's stream a task of it stands in."""
    if task.kind is TaskKind.LINK:
        return devices_of(node)
    return (0,) if task.kind is TaskKind.HOST else (task.device,)


def _on(devices: Iterable[int], counts: Mapping[str, int]) -> dict[str, int]:
    return {pool_on(device, pool): count for device in devices for pool, count in counts.items()}


def _with_transfers(runs: list[TaskRun], latency: float, target: CostModel) -> tuple[TaskRun, ...]:
    """Latency leaves out the copies of inputs and outputs, so they took no time. They go before and after."""
    times = {run.index: target.copy_time_us(run.nbytes) for run in runs if run.is_transfer}
    inward = sum(time for index, time in times.items() if runs[index].kind is TaskKind.TO_DEVICE)
    clock = {TaskKind.TO_DEVICE: -inward, TaskKind.TO_HOST: latency}
    placed = list(runs)
    for index, time in times.items():
        placed[index] = replace(runs[index], start_us=clock[runs[index].kind], duration_us=time)
        clock[runs[index].kind] += time
    return tuple(placed)
