"""The final program of a compilation, and what the selected node is lowered to: its tasks and its buffers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from compiler_core.ir import CONSTANT, OUTPUT, Node
from compiler_core.ir.diff import NodeIndex
from compiler_core.program import ArenaBuffer, MemoryPlan, Program, TaskKind
from compiler_core.support.errors import InvalidGraphError, PasslensError
from compiler_core.trace import Status
from device_sim.profiles.profile import Profile, TaskRun

from ..drawing.labels import is_kernel
from ..driver.compilation import Compilation
from ..session.state import NotReadyError, Page


def may_have_program(compilation: Compilation) -> bool:
    """Only our own passes make one, and only of a valid graph."""
    return not compilation.is_external and all(step.status is not Status.FAILED for step in compilation.steps)


def may_have_plan(compilation: Compilation) -> bool:
    return may_have_program(compilation) or any(
        step.program for step in compilation.steps[-1:] if compilation.is_external
    )


def is_computation(run: TaskRun) -> bool:
    return run.kind in (TaskKind.KERNEL, TaskKind.HOST)


def where_it_runs(run: TaskRun, profile: Profile) -> str:
    if run.kind is TaskKind.LINK:
        return f"devices {', '.join(map(str, run.devices))}"
    is_plain = run.kind is TaskKind.HOST or not profile.has_several_devices
    return run.stream_name if is_plain else f"device {run.devices[0]}, {run.stream_name}"


@dataclass(frozen=True)
class LoweredProgram:
    page: Page
    program: Program
    memory: MemoryPlan
    index: NodeIndex  # of the last step

    @staticmethod
    def of(page: Page) -> LoweredProgram:
        """Raises `NotReadyError`, or a `PasslensError` that says why there is no program."""
        if not page.compilation.done:
            raise NotReadyError
        try:
            profile = page.compilation.simulate()
        except InvalidGraphError as error:
            raise PasslensError(f"there is no program for the device, as {error}") from None
        last = page.positions.steps[-1]
        assert last.step.program is not None and profile.memory is not None
        return LoweredProgram(page, last.step.program, profile.memory, last.after.index)

    @staticmethod
    def planned(page: Page) -> LoweredProgram:
        """Likewise, but it may be another compiler's, which has a memory plan and no simulated times."""
        last = page.positions.steps[-1] if page.compilation.done else None
        if last and page.compilation.is_external and (program := last.step.program) and program.memory:
            return LoweredProgram(page, program, program.memory, last.after.index)
        return LoweredProgram.of(page)

    @property
    def profile(self) -> Profile:
        return self.page.compilation.simulate()

    def final(self, name: str) -> Node | None:
        """What a node of any step is lowered to. For the ops in a fused kernel, it is that kernel."""
        node = self.page.positions.find(name, self.page.positions.steps[-1])
        return node and self.as_scheduled(node)

    def as_scheduled(self, node: Node) -> Node:
        while (owner := self.index.owner(node)) and is_kernel(owner, self.page.compilation.registry):
            node = owner
        return node

    @cached_property
    def selected(self) -> Node | None:
        return self.final(self.page.view.node)

    @cached_property
    def runs(self) -> list[TaskRun]:
        """The selected node's tasks: its kernel first, then its copies and prefetches."""
        node = self.selected
        if node is None or self.page.compilation.is_external:
            return []
        if node.op == OUTPUT:
            sent = {task.id for task in self.program.tasks if task.tensor and task.tensor in node.inputs}
            copies = (run for run in self.profile.runs if run.kind is TaskKind.TO_HOST and not run.depth)
            return [run for run in copies if run.task in sent]
        own = (run for run in self.profile.runs if run.node == node.id)
        return sorted(own, key=lambda run: not is_computation(run))

    @cached_property
    def buffers(self) -> list[ArenaBuffer]:
        """Those of the selected node's results, then its workspace. A nested graph lies in its owner's."""
        if self.selected is None:
            return []
        node = self.selected
        results = [each for each in self.memory.buffers if any(ref.node == node.id for ref in each.tensors)]
        while node.id not in self.program.graph.nodes and (owner := self.index.owner(node)):
            node = owner
        if node.op == OUTPUT:
            return [each for each in self.memory.buffers if node.inputs[0] in each.tensors]
        workspaces = [each for each in self.memory.buffers if not each.tensors and self.writer(each) is node]
        if node is not self.selected:
            return results or workspaces
        return results + workspaces

    def writer(self, buffer: ArenaBuffer) -> Node:
        return self.index.by_id[self.program.tasks[buffer.first].node]

    def node_name(self, run: TaskRun) -> str:
        return self.index.by_id[run.node].name

    def why_no_kernel(self) -> str:
        node, positions = self.selected, self.page.positions
        seen = positions.last_seen(self.page.view.node, self.page.position)
        if node is None or (node.op == CONSTANT and seen and seen[0].is_operator):
            why = positions.why_absent(*seen, positions.steps[-1]) if seen else "There is no such node."
            return f"{why} It needs no kernel."
        if node.op == CONSTANT:
            return "It is lowered to a weight, which is known at compile time and needs no kernel."
        if node.placement and node.placement.unit == "view":
            return f"It is lowered to a view, and needs no kernel: {node.placement.reason}."
        if node.placement and node.placement.unit == "aipp":
            return "The image preprocessor does it on the way in, so it needs no kernel."
        if node.is_operator and self.index.owner(node):
            return "It lies in a nested graph that the simulation did not enter."
        return "It needs no kernel and no copy."
