"""`schedule`: the order in which the device is given its work.

         ┌─ B (cube) ───┐               stream 0:  A  B ─────── D
    A ───┤              ├─ D     →                  ↘          ↗        two events
         └─ C (vector) ─┘               stream 1:    C ───────

1. Each kernel, collective and host node becomes a task, as does each copy between host and device.
2. Of the tasks that are ready, the one with the longest critical path goes first, to the stream on which it
   can start soonest. Each device has its own streams, with one for its link, so a collective runs beside
   the kernels that do not need it. A kernel in a side stream's region goes to that stream.
3. A large weight is prefetched into L2 during the kernel before its user, where that gains time.
4. Events keep order between streams; none is added that the others imply.
"""

from dataclasses import replace
from typing import ClassVar, Protocol

from compiler_core.backend.device_residency import STRUCTURE
from compiler_core.backend.schedule.barriers import add_barriers, hold_all_cores
from compiler_core.backend.schedule.control_flow import UsageBySubgraph, usage_of_subgraphs
from compiler_core.backend.schedule.jobs import Job, jobs_of
from compiler_core.backend.schedule.list_scheduler import spread_over_streams
from compiler_core.backend.schedule.streams import Streams, with_fewest_events
from compiler_core.backend.unused_options import options_without_a_pass
from compiler_core.backend.variants import why_never_on_device
from compiler_core.context import Context
from compiler_core.ir import CONSTANT, Graph, Placement
from compiler_core.passes.base import Pass
from compiler_core.program import STREAMS_EACH, Program, Task, TaskKind
from compiler_core.rewrite import Editor, Reason, Refusal, Rule

SMALLEST_PREFETCH = 1 << 14  # bytes; less than this loads in the time that asking for it takes


def assign_stream(editor: Editor, stream: int, jobs: list[Job]) -> None:
    """Puts tasks on a stream, where they run one after another. Different streams run side by side."""
    for job in jobs:
        if placement := editor[job.node.id].placement:
            placement = replace(placement, device=job.device, stream=stream % STREAMS_EACH)
            editor.place(job.node.id, placement)


def prefetch_weight(editor: Editor, id: int, placement: Placement, index: int) -> None:
    """Loads a kernel's weight into L2 while the kernel before it runs."""
    editor.place(id, replace(placement, prefetched=index))


ASSIGN, PREFETCH = Rule.of(assign_stream), Rule.of(prefetch_weight)


class ScheduleChoice(Protocol):
    """Another schedule than the list scheduler's, for the outermost graph."""

    def assign_units(self, editor: Editor) -> None: ...

    def arranged(self, jobs: list[Job]) -> list[Job]: ...


class Schedule(Pass):
    """Orders kernels and copies by the critical path, on streams joined by the fewest events."""

    name = "schedule"
    rules: ClassVar[tuple[Rule, ...]] = (ASSIGN, PREFETCH)
    optional_rules = (PREFETCH,)
    required = True

    def run(self, editor: Editor, context: Context) -> Program:
        for warning in options_without_a_pass(context):  # this is the first device pass that always runs
            editor.report(warning)
        return program_of(editor, context, self.choose(editor, context))

    def choose(self, editor: Editor, context: Context) -> ScheduleChoice | None:
        """A strategy may overrule the list scheduler here."""
        return None


def program_of(editor: Editor, context: Context, choice: ScheduleChoice | None) -> Program:
    subgraphs = usage_of_subgraphs(editor.freeze())
    return _schedule(editor, context, subgraphs, choice).on(editor.freeze())


def _schedule(
    editor: Editor, context: Context, subgraphs: UsageBySubgraph, choice: ScheduleChoice | None = None
) -> Program:
    bodies: dict[int, dict[str, Program]] = {}
    for id, name in editor.bodies():
        with editor.inside(id, name) as inner:
            bodies.setdefault(id, {})[name] = _schedule(inner, context, subgraphs)
    if choice:
        choice.assign_units(editor)
    graph, (jobs, streams) = editor.freeze(), jobs_and_streams(editor, context, subgraphs)
    jobs = choice.arranged(jobs) if choice else spread_over_streams(jobs, streams)
    tasks = _make_tasks(editor, jobs, streams, bodies, context)
    inner_omissions = [
        reason for each in bodies.values() for body in each.values() for reason in body.partial
    ]
    return Program(graph, tasks, partial=(*_omissions(graph, context), *inner_omissions))


def jobs_and_streams(
    editor: Editor, context: Context, subgraphs: UsageBySubgraph
) -> tuple[list[Job], Streams]:
    jobs = jobs_of(editor.freeze(), context.target, not editor.path, subgraphs)
    if not context.options.overlap:
        hold_all_cores(jobs)
    return jobs, Streams(min(context.target.streams, context.options.streams or context.target.streams))


def _make_tasks(
    editor: Editor, jobs: list[Job], streams: Streams, bodies: dict[int, dict[str, Program]], context: Context
) -> tuple[Task, ...]:
    """Records the streams in the graph, and adds prefetches and events."""
    by_stream: dict[int, list[Job]] = {}
    for job in jobs:
        if job.tensor is None:  # a copy is no node
            by_stream.setdefault(job.stream, []).append(job)
    for stream, own in sorted(by_stream.items()):
        assign_stream(editor, stream, own)
        editor.commit(ASSIGN.name, ASSIGN.source, own[0].node.id)
    if not context.options.overlap:
        add_barriers(jobs)
    if context.is_enabled(PREFETCH.name):
        jobs = _with_prefetches(editor, jobs, streams, context)
    ids = {job: id for id, job in enumerate(jobs)}
    return with_fewest_events([_task(job, ids, bodies) for job in jobs])


def _task(job: Job, ids: dict[Job, int], bodies: dict[int, dict[str, Program]]) -> Task:
    waits = tuple(ids[need] for need in job.needs)
    own = bodies.get(job.node.id, {}) if job.kind is TaskKind.HOST else {}
    return Task(
        ids[job],
        job.kind,
        job.name,
        job.node.id,
        job.stream,
        waits,
        job.tensor,
        job.nbytes,
        job.is_transfer,
        own,
    )


def _with_prefetches(editor: Editor, jobs: list[Job], streams: Streams, context: Context) -> list[Job]:
    before: dict[Job, Job] = {}  # each kernel's predecessor on its stream
    last: dict[int, Job] = {}
    beside: dict[Job, Job] = {}  # the prefetch that runs during a kernel
    for job in jobs:
        if job.kind is not TaskKind.KERNEL:
            continue
        if during := last.get(job.stream):
            before[job] = during
            if prefetch := _prefetch(editor, job, during, context):
                prefetch.stream = streams.choices(prefetch)[0]
                prefetch.needs = [*during.needs, *([before[during]] if during in before else [])]
                job.needs.append(prefetch)
                beside[during] = prefetch
        last[job.stream] = job
    return [each for job in jobs for each in (beside.get(job), job) if each]


def _prefetch(editor: Editor, job: Job, during: Job, context: Context) -> Job | None:
    """A prefetch of the kernel's largest weight, if it pays."""
    node = editor[job.node.id]
    weights = [
        (editor.desc(ref).nbytes, index, ref)
        for index, ref in enumerate(node.inputs)
        if ref and editor[ref.node].op == CONSTANT and editor.desc(ref).nbytes >= SMALLEST_PREFETCH
    ]
    if not weights or node.placement is None:
        return None
    nbytes, index, ref = max(weights)
    name = editor[ref.node].name
    gain = context.target.prefetch_gain_us(
        node, editor.input_descs(node), index, during.node, editor.input_descs(during.node)
    )
    if gain <= 0:
        message = f"loading {name} during {during.name} would cost more bandwidth than it saves time"
        editor.log.refusals.append(
            Refusal(PREFETCH.name, Reason.NO_GAIN, message, node.id, node.id, (node.id,))
        )
        return None
    prefetch_weight(editor, node.id, node.placement, index)
    editor.commit(PREFETCH.name, PREFETCH.source, node.id)
    return Job(TaskKind.PREFETCH, f"{name} prefetch", node, 0.0, tensor=ref, nbytes=nbytes, device=job.device)


def _omissions(graph: Graph, context: Context) -> list[str]:
    """What the program's times and sizes leave out: one line for each reason."""
    names: dict[str, list[str]] = {}
    for node in (node for node in graph.operators if node.op not in STRUCTURE):
        if reason := why_never_on_device(replace(node, attrs={}), graph.input_descs(node), context):
            names.setdefault(reason, []).append(node.name)
    return [
        f"{first} runs on the host, outside the arena: {reason}"
        + (f" (likewise {len(more)} more)" if more else "")
        for reason, (first, *more) in names.items()
    ]
