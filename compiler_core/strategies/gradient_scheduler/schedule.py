"""`--scheduler gradient`: looks for a better schedule than the list scheduler's.

    jobs ─► problem ─► descent ─► the best few plans ─► each scheduled, planned and simulated ─► the fastest

The descent sees only the cost model's times. The simulator also knows of L2, of shared DRAM and of the events
that the memory plan adds, so it has the last word. Nested graphs keep the list scheduler's order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from compiler_core.backend.schedule.control_flow import usage_of_subgraphs
from compiler_core.backend.schedule.jobs import Job, pool_on
from compiler_core.backend.schedule.list_scheduler import spread_over_streams
from compiler_core.backend.schedule.streams import Streams
from compiler_core.context import Context
from compiler_core.ir import Graph
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.passes.device.plan_memory import PlanMemory
from compiler_core.passes.device.schedule import Schedule, jobs_and_streams, program_of
from compiler_core.program import TaskKind
from compiler_core.rewrite import Editor, Rule
from compiler_core.target import KernelChoice

from .descent import STEPS, CurvePoint, descend
from .problem import Activity, Mode, SchedulePlan, lower_bound, total_time

DETAILS = "descent"
SECONDS = 10.0
CONFIRMED = 8  # plans that are simulated
LEAST_GAIN = 1e-6  # of the latency; less is the rounding of sums


def assign_unit(editor: Editor, id: int, kernel: KernelChoice) -> None:
    """Moves a kernel to a slower unit, where it runs beside other work instead of waiting for it."""
    placement = editor[id].placement
    assert placement is not None
    reason = f"the {placement.unit} unit is faster, but the whole schedule ends sooner this mode"
    moved = replace(placement, unit=kernel.unit, kernel=kernel.name, reason=reason, pinned=True)
    editor.update(
        id, placement=replace(moved, time_us=kernel.time_us, workspace_bytes=kernel.workspace_bytes)
    )


ASSIGN_UNIT = Rule.of(assign_unit)


@dataclass(frozen=True)
class DescentChoice:
    """A plan, in the terms of the graph's jobs."""

    order: tuple[tuple[int, int], ...]  # each job's index, and its stream
    kernels: dict[int, KernelChoice]  # by node, for those that leave their fastest unit

    def assign_units(self, editor: Editor) -> None:
        for id, kernel in self.kernels.items():
            assign_unit(editor, id, kernel)
            editor.commit(ASSIGN_UNIT.name, ASSIGN_UNIT.source, id)

    def arranged(self, jobs: Sequence[Job]) -> list[Job]:
        for index, stream in self.order:
            jobs[index].stream = stream
        return [jobs[index] for index, _ in self.order]


class ScheduleTrial(NamedTuple):
    planned_us: float  # by the cost model
    simulated_us: float


@dataclass(frozen=True)
class DescentReport:
    """What the page and the benchmark show of a search."""

    bound_us: float  # by the cost model
    listed: ScheduleTrial
    trials: tuple[ScheduleTrial, ...]
    curve: tuple[CurvePoint, ...]
    ran_out_of_time: bool

    @property
    def kept(self) -> ScheduleTrial | None:
        best = min(self.trials, key=lambda each: each.simulated_us, default=self.listed)
        return best if best.simulated_us < self.listed.simulated_us * (1 - LEAST_GAIN) else None


class ScheduleByDescent(Schedule):
    """Orders kernels and copies by gradient descent, where that beats the list scheduler."""

    rules = (ASSIGN_UNIT, *Schedule.rules)

    def choose(self, editor: Editor, context: Context) -> DescentChoice | None:
        jobs, streams = jobs_and_streams(editor, context, usage_of_subgraphs(editor.freeze()))
        return _search(editor, context, jobs, spread_over_streams(jobs, streams), streams)


def _search(
    editor: Editor, context: Context, jobs: list[Job], listed: list[Job], streams: Streams
) -> DescentChoice | None:
    """None if the list scheduler's order, which is `listed`, is at least as fast."""
    graph, work = editor.freeze(), [job for job in listed if not job.is_transfer]
    kernels = [_kernels(job, graph, context) for job in work]
    problem = _problem(work, kernels, streams)
    start = SchedulePlan(tuple(range(len(work))), tuple(job.stream for job in work), (0,) * len(work))
    seconds = SECONDS if context.options.search_seconds is None else context.options.search_seconds
    found = descend(
        problem,
        start,
        context.options.seed,
        seconds,
        lambda share: context.progress(0.8 * share, "Descending"),
    )

    def tried(plan: SchedulePlan, choice: DescentChoice | None) -> ScheduleTrial:
        return ScheduleTrial(total_time(problem, plan), _simulated_us(graph, context, choice))

    baseline, choices = tried(start, None), {}
    for number, plan in enumerate(found.best(1 if found.ran_out_of_time else CONFIRMED)):
        context.progress(0.8 + 0.2 * number / CONFIRMED, "Simulating the best plans")
        choice = _choice(plan, work, kernels, jobs)
        choices[tried(plan, choice)] = choice
    findings = DescentReport(
        lower_bound(problem), baseline, tuple(choices), tuple(found.curve), found.ran_out_of_time
    )
    editor.log.details[DETAILS] = findings
    if found.ran_out_of_time:
        message = (
            f"the gradient scheduler ran out of its {seconds:g} s at step {found.curve[-1].step} of {STEPS}"
        )
        hint = "Its plan is still kept only if it is faster. Give it longer with --search-seconds."
        editor.report(Diagnostic(Code.TIME_LIMIT, message, hint=hint, severity=Severity.WARNING))
    return choices[findings.kept] if findings.kept else None


def _kernels(job: Job, graph: Graph, context: Context) -> Sequence[KernelChoice]:
    """On other units than the one that it was placed on."""
    if job.kind is not TaskKind.KERNEL or job.node.placement is None:
        return ()
    found = context.target.kernels_by_unit(job.node, graph.input_descs(job.node))
    return [kernel for kernel in found if kernel.unit != job.node.placement.unit]


def _problem(work: list[Job], kernels: list[Sequence[KernelChoice]], streams: Streams) -> list[Activity]:
    index = {job: position for position, job in enumerate(work)}
    problem = []
    for job, others in zip(work, kernels, strict=True):
        modes = [Mode(job.time_us, job.shares)]
        for kernel in others:
            modes.append(Mode(kernel.time_us, {pool_on(job.device, x): y for x, y in kernel.shares.items()}))
        needs = tuple(index[need] for need in job.needs if not need.is_transfer)
        problem.append(Activity(needs, tuple(streams.choices(job)), tuple(modes)))
    return problem


def _choice(
    plan: SchedulePlan, work: list[Job], kernels: list[Sequence[KernelChoice]], jobs: list[Job]
) -> DescentChoice:
    """The copies of the graph's inputs go first, and those of its outputs last."""
    index = {job: position for position, job in enumerate(jobs)}
    inputs, outputs = (
        [(index[job], job.stream) for job in jobs if job.is_transfer and job.kind is kind]
        for kind in (TaskKind.TO_DEVICE, TaskKind.TO_HOST)
    )
    order = [(index[work[task]], plan.streams[task]) for task in plan.order]
    moved = {work[task].node.id: kernels[task][mode - 1] for task, mode in enumerate(plan.modes) if mode}
    return DescentChoice((*inputs, *order, *outputs), moved)


def _simulated_us(graph: Graph, context: Context, choice: DescentChoice | None) -> float:
    """Runs the rest of the pipeline on editors of its own, which leave no trace."""
    program = program_of(Editor(graph, context.registry, context.cancel), context, choice)
    editor = Editor(program.graph, context.registry, context.cancel)
    return context.target.latency_us(PlanMemory().run(editor, replace(context, program=program)))
