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
from compiler_core.trace import Step, Trace
from device_sim.arena import run_in_arena

from ..loading.inputs import shapes_of

if TYPE_CHECKING:
    from .compilation import Compilation

NOISE_SLACK = 3  # two draws of the same rounding noise differ by less than this factor


@dataclass(frozen=True)
class Run:
    trace: Trace  # the compilation's own, or that of another which suits the inputs
    step: Step
    reference: Reference
    results: Results
    deviation: Deviation | None = None  # if it was measured, as `auto` does
    miss: str = ""  # what is wrong, if no precision meets the budget
    note: str = ""  # or why that is no fault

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


def run_step(compilation: Compilation, values: dict[str, Value], after: str | None) -> Run:
    """Under `auto`, it compiles again if the outputs are too far from the source's."""
    compiler, context = compilation.compiler, compilation.context
    trace = _for_sizes(compilation, values, after)
    step = compiler.usable(trace, after)
    reference = compilation.reference(compiler.taken_by(step, values))
    if not _is_checked(compilation, trace, step, reference):
        return Run(trace, step, reference, reference.run(step.graph, context.cancel))

    runs, failures = [], []
    for choice in compiler.precision_choices(trace, context, reference):
        step = compiler.usable(choice, after)
        try:
            results = reference.run(step.graph, context.cancel)
        except PasslensError as error:  # rounding may have made an index that is out of range
            failures.append(error)
            continue
        deviation = reference.deviation(results, context.cancel)
        run = Run(choice, step, reference, results, deviation)
        if deviation.distance <= budget_of(context.options):
            return run
        runs.append((deviation.distance, run))
    if not runs:
        raise failures[-1]
    return _explained(min(reversed(runs), key=lambda each: each[0])[1], compilation)


def _explained(run: Run, compilation: Compilation) -> Run:
    """A run that is beyond the budget however little is lowered."""
    cancel, budget = compilation.context.cancel, budget_of(compilation.context.options)
    noise = run.reference.noise(cancel)
    deviations = run.reference.deviations(run.results, cancel)
    beyond = [x for x in deviations if x.distance > max(budget, NOISE_SLACK * noise.get(x.name, 0))]
    if not beyond:
        why = "the source's own rounding moves it as far against float64: this model amplifies rounding"
        return replace(run, note=f"{run.deviation}, but {why}")
    miss = f"{max(beyond)} at any precision, and the budget is {budget:g}; triage names the cause"
    # A plug-in may change the results on purpose.
    return replace(run, note=miss) if compilation.settings.plugins else replace(run, miss=miss)


def plan_run(compilation: Compilation, values: dict[str, Value], after: str | None) -> Run:
    """The run that `run_step` would make, less its results. Only `auto` has to run to find that out."""
    trace, reference = _for_sizes(compilation, values, after), compilation.reference(values)
    run = Run(trace, compilation.compiler.usable(trace, after), reference, Results({}, {}))
    compilation.compiler.program(run.step)  # it says so if there is none
    if _is_checked(compilation, trace, run.step, reference):
        with suppress(PasslensError):  # the arena has a better account of a fault
            run = replace(run_step(compilation, values, after), results=run.results)
    return run


def run_program(
    compilation: Compilation, values: dict[str, Value], after: str | None, assertions: bool = True
) -> Run:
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
    compiler = compilation.compiler
    return compiler.refitted(
        compilation.finished(), compilation.context, shapes_of(compiler.graph, values), after
    )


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
