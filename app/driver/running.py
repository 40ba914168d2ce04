"""Runs a step's graph, and compares what it gives with the source's results where that is called for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import device_sim
from compiler_core.execute.reference import Deviation, Reference, Results
from compiler_core.metadef import Value
from compiler_core.options import budget_of
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.support.errors import PasslensError
from compiler_core.trace import Status, Step, Trace
from device_sim.arena import run_in_arena

from ..loading.inputs import shapes_of
from .compilers import bound_values

if TYPE_CHECKING:
    from .compilation import Compilation


@dataclass(frozen=True)
class StepRun:
    trace: Trace  # the compilation's own, or that of another which suits the inputs
    step: Step
    reference: Reference
    results: Results
    deviation: Deviation | None = None  # if it was measured, as `auto` does
    miss: str = ""  # what is wrong, if no precision meets the budget
    note: str = ""  # worth knowing, though no fault

    @property
    def restored(self) -> list[str]:
        """The nodes that `auto` has returned to float32."""
        steps = self.trace.steps[: self.trace.index(self.step.name) + 1]
        return [name for step in steps for name in step.details.get("restored", ())]

    def findings(self, compilation: Compilation) -> list[str]:
        counts = self.reference.new_non_finite(self.results, compilation.context.cancel)
        what = "NaN or infinite elements that the source does not give"
        if found := [f"{name} has {count:,} {what}" for name, count in counts.items()]:
            return [*found, "`passlens triage` with the same options names the cause."]
        return [self.miss] if self.miss else []


def run_step(compilation: Compilation, values: dict[str, Value], after: str | None) -> StepRun:
    """Under `auto`, it compiles again if the outputs are too far from the source's."""
    compiler, context = compilation.compiler, compilation.context
    trace = _for_sizes(compilation, values, after)
    step = compiler.usable(trace, after)
    reference = compilation.reference(compiler.taken_by(step, values))
    if not _is_checked(compilation, trace, step, reference):
        return StepRun(trace, step, reference, reference.run(step.graph, context.cancel))

    for choice in compiler.precision_choices(trace, context, reference):
        step, failure = compiler.usable(choice, after), None
        try:
            results = reference.run(step.graph, context.cancel)
        except PasslensError as error:  # rounding may have made an index that is out of range
            failure = error
            continue
        deviation = reference.deviation(results, context.cancel)
        run = StepRun(choice, step, reference, results, deviation, note=_left_out(trace, choice))
        if deviation.distance <= budget_of(context.options):
            return run
    if failure:
        raise failure
    miss = f"{deviation} at any precision, and the budget is {budget_of(context.options):g}"
    # A plug-in may change the results on purpose.
    return replace(run, note=miss) if compilation.settings.plugins else replace(run, miss=miss)


def _left_out(usual: Trace, choice: Trace) -> str:
    off = (step.name for step in choice.steps if step.status is Status.DISABLED)
    names = ", ".join(name for name in off if usual[name].status is not Status.DISABLED)
    return names and f"compiled without {names}, as this model amplifies the change in rounding"


def plan_run(compilation: Compilation, values: dict[str, Value], after: str | None) -> StepRun:
    """The run that `run_step` would make, less its results. Only `auto` has to run to find that out."""
    trace, reference = _for_sizes(compilation, values, after), compilation.reference(values)
    run = StepRun(trace, compilation.compiler.usable(trace, after), reference, Results({}, {}))
    compilation.compiler.program(run.step)  # it says so if there is none
    if _is_checked(compilation, trace, run.step, reference):
        with suppress(PasslensError):  # the arena has a better account of a fault
            run = replace(run_step(compilation, values, after), results=run.results)
    return run


def run_program(
    compilation: Compilation, values: dict[str, Value], after: str | None, assertions: bool = True
) -> StepRun:
    """In one block of memory, at the planned offsets."""
    run = plan_run(compilation, values, after)
    step, reference = run.step, run.reference
    program, buffers = compilation.compiler.program(step), dict(reference.buffers)
    order = device_sim.simulate(program, compilation.target).task_order
    on_fault = None if assertions else lambda fault: None
    inputs, seed = reference.ordered(step.graph), compilation.settings.seed
    outputs = run_in_arena(program, compilation.registry, inputs, order, seed, None, buffers, on_fault)
    names = [node.attrs["name"] for node in step.graph.output_nodes]
    return replace(run, results=Results(dict(zip(names, outputs, strict=True)), buffers))


def _for_sizes(compilation: Compilation, values: dict[str, Value], after: str | None) -> Trace:
    compiler, context = compilation.compiler, compilation.context
    shapes, bound = shapes_of(compiler.graph, values), bound_values(context.options, values)
    return compiler.respecialized(compilation.finished(), context, shapes, bound, after)


def _is_checked(compilation: Compilation, trace: Trace, step: Step, reference: Reference) -> bool:
    if compilation.context.options.precision != "auto":
        return False
    if trace.index(step.name) < trace.index(AssignPrecision.name):
        return False
    try:
        reference.expected(compilation.context.cancel)
    except PasslensError:  # a pass may have removed the node that fails; if not, the step says why
        return False
    return True
