"""Each device has an arena of its own. These functions move buffers within them, and join them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from compiler_core.program import MemoryPlan, Program, Task


def joined(plans: Mapping[int, MemoryPlan]) -> MemoryPlan:
    """One plan for all devices, whose sizes are the sums of theirs."""
    if not plans.keys() - {0}:
        return plans.get(0) or MemoryPlan((), 0, 0, 0)
    own = plans.values()
    return MemoryPlan(
        tuple(buffer for each in own for buffer in each.buffers),
        sum(each.peak_bytes for each in own),
        sum(each.lower_bound_bytes for each in own),
        sum(each.no_reuse_bytes for each in own),
        dict(plans),
    )


def moved(program: Program, by: Mapping[int, int]) -> Program:
    """The program with its buffers, and those of its nested graphs, further up: so many bytes by device."""
    assert program.memory is not None
    plans = {
        device: replace(
            plan,
            buffers=tuple(replace(each, offset=each.offset + by.get(device, 0)) for each in plan.buffers),
        )
        for device, plan in program.memory.by_device.items()
    }
    tasks = tuple(with_bodies_moved(task, by) for task in program.tasks)
    return replace(program, tasks=tasks, memory=joined(plans))


def with_bodies_moved(task: Task, by: Mapping[int, int]) -> Task:
    bodies = {name: moved(body, by) for name, body in task.bodies.items()}
    return replace(task, bodies=bodies) if bodies else task


def end_to_end(program: Program) -> Program:
    """The program with the devices' arenas one after another, so that one array can stand for them all."""
    if program.memory is None or not program.memory.devices:
        return program
    plans = program.memory.devices
    starts = accumulate((plan.peak_bytes for plan in plans.values()), initial=0)
    return moved(program, dict(zip(plans, starts, strict=False)))
