"""`schedule`: the order in which the device is given its work.

         ┌─ B (cube) ───┐               stream 0:  A  B ─────── D
    A ───┤              ├─ D     →                  ↘          ↗        two events
         └─ C (vector) ─┘               stream 1:    C ───────

1. Each kernel and host node becomes a task, and so does each copy between host and device. Views need none.
2. Of the tasks that are ready, that with the longest way to the end goes first, to the stream on which it
   can start soonest.
3. A large weight is prefetched into L2 during the kernel before its user, where that gains time.
4. Events keep order between streams; none is added that the others imply.
"""

from dataclasses import replace

from ..backend.idle_options import options_without_a_pass
from ..backend.jobs import Job, jobs_of
from ..backend.program import Program, Task, TaskKind
from ..backend.streams import spread_over_streams, with_fewest_events
from ..backend.variants import why_never_on_device
from ..context import Context
from ..ir import CONSTANT, Graph, Placement
from ..rewrite import Editor, Reason, Refusal, Rule
from .base import Pass

SMALLEST_PREFETCH = 1 << 14  # bytes; less than this loads in the time that asking for it takes


def assign_stream(editor: Editor, stream: int, jobs: list[Job]) -> None:
    """Puts tasks on a stream, where they run one after another. Different streams run side by side."""
    for job in jobs:
        if placement := editor[job.node.id].placement:
            editor.update(job.node.id, placement=replace(placement, stream=stream))


def prefetch_weight(editor: Editor, id: int, placement: Placement, index: int) -> None:
    """Loads a kernel's weight into L2 while the kernel before it runs."""
    editor.update(id, placement=replace(placement, prefetched=index))


ASSIGN, PREFETCH = Rule.of(assign_stream), Rule.of(prefetch_weight)


class Schedule(Pass):
    """Orders kernels and copies by the critical path, on streams joined by the fewest events."""

    name = "schedule"
    rules = (ASSIGN, PREFETCH)
    optional_rules = (PREFETCH,)
    required = True

    def run(self, editor: Editor, context: Context) -> Program:
        for warning in options_without_a_pass(context):  # this is the first device pass that always runs
            editor.report(warning)
        return _schedule(editor, context).on(editor.freeze())


def _schedule(editor: Editor, context: Context) -> Program:
    bodies: dict[int, dict[str, Program]] = {}
    for id, name in editor.bodies():
        with editor.inside(id, name) as inner:
            bodies.setdefault(id, {})[name] = _schedule(inner, context)
    graph = editor.freeze()
    count = min(context.target.streams, context.options.streams or context.target.streams)
    jobs = spread_over_streams(jobs_of(graph, context.target, not editor.path), count)
    for stream in range(count + 1):
        own = [job for job in jobs if job.stream == stream]
        assign_stream(editor, stream, own)
        editor.commit(ASSIGN.name, ASSIGN.source, own[0].node.id if own else None)
    if context.is_enabled(PREFETCH.name):
        jobs = _with_prefetches(editor, jobs, count + 2, context)
    ids = {job: id for id, job in enumerate(jobs)}
    tasks = with_fewest_events([_task(job, ids, bodies) for job in jobs])
    inner_gaps = [gap for each in bodies.values() for body in each.values() for gap in body.partial]
    return Program(graph, tasks, partial=(*_gaps(graph, context), *inner_gaps))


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


def _with_prefetches(editor: Editor, jobs: list[Job], stream: int, context: Context) -> list[Job]:
    before: dict[Job, Job] = {}  # each kernel's predecessor on its stream
    last: dict[int, Job] = {}
    beside: dict[Job, Job] = {}  # the prefetch that runs during a kernel
    for job in jobs:
        if job.kind is not TaskKind.KERNEL:
            continue
        if during := last.get(job.stream):
            before[job] = during
            if prefetch := _prefetch(editor, job, during, context):
                prefetch.stream = stream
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
    return Job(TaskKind.PREFETCH, f"{name} prefetch", node, 0.0, tensor=ref, nbytes=nbytes)


def _gaps(graph: Graph, context: Context) -> list[str]:
    """What the program's times and sizes leave out: one line for each reason."""
    names: dict[str, list[str]] = {}
    for node in graph.operators:
        if reason := why_never_on_device(replace(node, attrs={}), graph.input_descs(node), context):
            names.setdefault(reason, []).append(node.name)
    return [
        f"{first} runs on the host, outside the arena: {reason}"
        + (f" (likewise {len(more)} more)" if more else "")
        for reason, (first, *more) in names.items()
    ]
