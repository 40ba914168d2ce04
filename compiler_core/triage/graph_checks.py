"""Checks every step's graph against the one before it, on one set of inputs.

    import … fold_shapes   │  assign_precision  │  place … plan_memory        ours
    swept, by their records   aligned by value     swept, from the lowered graph

    import │ basic │ extended │ …                                             another compiler's
    each aligned by value, all on one run of the source

A step that changes values on purpose, as lowering does, is where a new run starts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..execute.step_interpreters import MismatchError, restored
from ..ir import TensorDesc
from ..metadef import Code, Value
from ..passes.int8.fuse_int8 import FuseInt8
from ..passes.int8.quantize import Quantize
from ..passes.precision.assign_precision import AssignPrecision
from ..support.progress import Progress
from ..trace import Status, Step
from .findings import WRONG_INFERER, Origin, StepChange, changes_of
from .localise.alignment import Alignment
from .localise.causes import settle, to_align
from .localise.counterparts import Lookalikes
from .localise.fused_overflow import FusedOverflowCheck
from .localise.outcomes import LOSSY
from .localise.quantized import check_quantization
from .localise.sweep import Sweep
from .localise.views import with_calls_inlined
from .regions.entries import Entry, Recording
from .regions.judge import Judge
from .regions.values import Run, Values
from .report import Kind
from .request import Abilities, Inputs


@dataclass
class GraphChecks:
    steps: Sequence[Step]
    inputs: Inputs
    judge: Judge
    abilities: Abilities
    progress: Progress
    excuses: float | None = None  # how far another compiler's wrong region may move the outputs

    def __post_init__(self) -> None:
        self.findings = self.judge.findings
        self.alignments: dict[int, Alignment] = {}  # by position
        self.source_run: Run | None = None  # of another compiler's source
        self._outputs: dict[int, dict[str, Value]] = {}

    def run(self) -> None:
        if self.steps[0].file_names is None:
            self._follow_records()
        else:
            self._follow_values()

    @property
    def is_lossy(self) -> bool:
        return any(region.error > LOSSY for each in self.alignments.values() for region in each.regions)

    def origin(self, position: int) -> Origin:
        return Origin(position, step=self.steps[position].name)

    def changed(self) -> list[int]:
        """The positions of the steps that have done something."""
        return [i for i, pair in enumerate(pairwise(self.steps), 1) if _has_changed(*pair)]

    def entry(self, position: int) -> Entry:
        return Entry(taken_by(self.steps[position], self.inputs))

    def outputs(self, position: int) -> dict[str, Value]:
        """Those that the interpreter can compute from a step's graph, in its true types."""
        if position not in self._outputs:
            self._outputs[position] = self._recording(position).run.outputs()
        return self._outputs[position]

    def alignment(self, position: int) -> Alignment:
        """Of a step with the one before it. If it is made only now, what it finds does not count."""
        if position not in self.alignments:
            self._align(position, replace(self.judge, findings=self.findings.apart(), probes=False))
        self.alignments[position].judge = self.judge
        return self.alignments[position]

    def _recording(self, position: int, lookalikes: Lookalikes | None = None) -> Recording:
        graph, origin, entry = (
            with_calls_inlined(self.steps[position].graph),
            self.origin(position),
            self.entry(position),
        )
        return Recording(self.judge.context, graph, origin, entry, lookalikes)

    def _progress(self, start: int, end: int, what: str) -> Callable[[float], None]:
        return lambda share: self.progress((start + share * (end - start)) / len(self.steps), what)

    def _follow_records(self) -> None:
        start, steps = 0, self.steps
        busy = {steps[position].name: position for position in self.changed()}
        for name in filter(busy.__contains__, (Quantize.name, FuseInt8.name, AssignPrecision.name)):
            # Integer arithmetic is checked like any rewrite. But it flips some roundings.
            self._sweep(start, busy[name] + (name == FuseInt8.name), busy.get(AssignPrecision.name))
            if self.findings.culprit or len(self.outputs(0)) < len(steps[0].graph.outputs):
                return
            if name == Quantize.name:
                check_quantization(steps, busy[name], self.judge.context, self.findings)
            elif name == AssignPrecision.name:
                self._check_lowering(busy[name])
            start = busy[name]
        self._sweep(start, len(steps), None)

    def _sweep(self, start: int, end: int, lowering: int | None) -> None:
        """Checks the steps after `start` and before `end`."""
        if self.findings.culprit:
            return
        steps = self.steps
        changes: list[StepChange] = [x for i in range(start + 1, end) for x in changes_of(steps[i], i)]
        sweep = Sweep(
            self.judge, steps[start].graph, self.origin(start), self.entry(start), self.abilities.builtin
        )
        sweep.observer = watch = (
            FusedOverflowCheck(changes, steps[lowering].graph) if lowering and not start else None
        )
        what = f"Checking {len(changes):,} rewrites, up to {steps[end - 1].name}"
        self._outputs[start] = sweep.run(changes, self._progress(start, end - 1, what))
        self.findings.notes += [watch.note] if watch and watch.note else []

    def _align(self, position: int, judge: Judge) -> Alignment:
        recording, step = self._recording(position - 1), self.steps[position]
        alignment = Alignment(
            judge.within(recording.context),
            recording.run,
            to_align(self.steps[position - 1].graph, step, position, recording, None),
        )
        self.alignments[position] = alignment
        return alignment.run(self._progress(position - 1, position, "Looking for overflow and underflow"))

    def _check_lowering(self, position: int) -> None:
        alignment = self._align(position, replace(self.judge, probes=False))
        for error in (each for each in alignment.values.failures.values() if isinstance(each, MismatchError)):
            tensor, origin = error.node.tensor_names[error.output], self.origin(position)
            self.findings.blame(
                origin, Kind.DESCRIPTOR_MISMATCH, str(error), [error.node], tensor, None, WRONG_INFERER
            )
        settle(alignment)

    def _follow_values(self) -> None:
        recording, before, lookalikes = self._start_from(0)
        self.source_run = before
        required = {node.id for node in before.graph.input_nodes if "default" not in node.attrs}
        for position in self.changed():
            step = self.steps[position]
            if any(each.code is Code.PASS_FAILED for each in step.diagnostics) or not self.is_fed(position):
                return
            # A tool that drops an input with a default has made it a weight.
            judge = replace(self.judge, free={ref.node for ref in step.file_names or ()} | required)
            alignment = Alignment(
                judge,
                before,
                to_align(self.steps[position - 1].graph, step, position, recording, lookalikes),
            )
            self.alignments[position] = alignment
            alignment.run(self._progress(position - 1, position, f"Checking {step.name}"))
            self._settle(alignment, step)
            if self.findings.culprit or step.status is Status.FAILED:
                return
            before = alignment.after
            is_lossy = alignment.dead_end or any(each.error > LOSSY for each in alignment.regions)
            if is_lossy and position != self.changed()[-1]:
                recording, before, lookalikes = self._start_from(position)

    def _start_from(self, position: int) -> tuple[Recording, Run, Lookalikes]:
        self.progress(position / len(self.steps), f"Running {self.steps[position].name}")
        recording = self._recording(position, lookalikes := Lookalikes())
        if any(each > position for each in self.changed()):
            recording.compute_all()
        self._outputs[position] = recording.run.outputs()
        self._note_failures(recording.run.values, position)
        return recording, recording.run, lookalikes

    def _note_failures(self, values: Values, position: int) -> None:
        for term, error in values.failures.items():
            is_known = self.judge.context.registry.find(term.node.op, term.node.opset)
            why = str(error) if is_known else f"{term.node.op} is not a known op"
            self.findings.skip(self.origin(position), f"{why}, so nothing after it was compared", [term.node])

    def is_fed(self, position: int) -> bool:
        names = (node.attrs["name"] for node in self.steps[position].graph.input_nodes)
        for name in (name for name in names if name not in self.inputs):
            self.findings.skip(
                self.origin(position), f"it has a new input, {name}, for which there is no value"
            )
            return False
        return True

    def _settle(self, alignment: Alignment, step: Step) -> None:
        """Another compiler promises nothing for a single region, so the user may accept what it does."""
        dead_end = alignment.dead_end
        is_at_output = dead_end and dead_end.at in step.graph.outputs and not alignment.broken
        if is_at_output and self.excuses is not None and alignment.apart <= self.excuses:
            moved = f"moves the outputs by {alignment.apart:.2g}, which the tolerance allows"
            self.findings.notes.append(f"{step.name} is no exact rewrite: it {moved}")
        else:
            settle(alignment)


def taken_by(step: Step, inputs: Inputs) -> list[Value]:
    """The source's inputs, in the order and the types in which this step takes them."""
    values = []
    for node in step.graph.input_nodes:
        value, desc = inputs[node.attrs["name"]], node.attrs.get("desc")
        may_differ = desc and not desc.container and step.file_names is not None
        values.append(restored(value, TensorDesc.of(value), desc) if may_differ else value)
    return values


def _has_changed(before: Step, step: Step) -> bool:
    """Another compiler's new opset is no rewrite, but may give a node another meaning."""
    if step.rewrites or step.status is Status.FAILED:
        return True
    return step.file_names is not None and step.graph is not before.graph and step.graph != before.graph
