"""Triage of our own passes and of plug-ins: the first step, rule and nodes that broke the numbers.

    import … fold_shapes   │  assign_precision  │  place … plan_memory  │  the arena
    one run of the source     both graphs, node    one run of the lowered    the program, in
    feeds all these checks    by node              graph feeds these         its planned memory

If all of these pass, what is left between the source's outputs and the program's is rounding.
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..execute.distances import floats, unmasked_distance
from ..metadef import Registry, Value
from ..passes.graph.validate import Validate
from ..passes.int8.fuse_int8 import FuseInt8
from ..passes.int8.quantize import Quantize
from ..passes.precision.assign_precision import AssignPrecision
from ..support.errors import ArenaError, DescriptorMismatchError, MissingEventError, PasslensError
from ..support.progress import Progress
from ..trace import Status, Step, Trace
from . import failures
from .comparator import SLACK, TriageContext, describe
from .drift import worst_nodes
from .findings import Origin, StepChange, TriageFindings, changes_of, last_to_change
from .fused_overflow import FusedOverflowCheck
from .overflow_checks import OverflowCheck
from .quantized import advice_for, check_quantization
from .report import RANDOM_INPUTS, Kind, Report
from .sweep import Sweep

# Runs a step's program in its planned memory, and raises `ArenaError`. The device provides it.
Arena = Callable[[Step, Sequence[Value]], list[Value]]


@dataclass(frozen=True)
class TriageRequest:
    inputs: Callable[[], Mapping[str, Value]]  # asked for only if the source is valid
    expected: Mapping[str, Value]  # outputs from elsewhere; some, all or none
    is_strict: bool  # the user chose the tolerance, so not even the source's own rounding excuses a miss
    are_random: bool  # nobody chose the inputs, so others may be tried too
    switchable: Collection[str] = ()  # the passes and rules that the user could switch off
    wants_equal_integers: bool = False  # as `auto` promises; the other modes may flip a near tie


def triage(
    trace: Trace,
    context: TriageContext,
    request: TriageRequest,
    builtin: Registry,
    arena: Arena,
    progress: Progress,
) -> Report:
    return _Triage(trace, context, request, builtin, arena, progress).report()


class _Triage:
    def __init__(
        self,
        trace: Trace,
        context: TriageContext,
        request: TriageRequest,
        builtin: Registry,
        arena: Arena,
        progress: Progress,
    ) -> None:
        self.context, self.request, self.builtin = context, request, builtin
        self.arena, self.progress = arena, progress
        self.findings = TriageFindings(request.switchable)
        self.failed = next((step for step in trace.steps if step.status is Status.FAILED), None)
        self.steps = trace.steps[: trace.index(self.failed.name)] if self.failed else trace.steps
        self.names = [node.attrs["name"] for node in trace.steps[0].graph.output_nodes]
        self.inputs: list[Value] = []
        self.distance: float | None = None
        self.probed: dict[str, Value] | None = None  # other inputs, if only they show the fault

    def report(self) -> Report:
        findings, failed = self.findings, self.failed
        is_invalid = failed is not None and Validate.name not in [step.name for step in self.steps]
        if not is_invalid:
            self._check()
        if failed:
            failures.explain_failure(failed, len(self.steps), failed.name == Validate.name, findings)
        for step in self.steps:
            failures.note_refusals(step, findings)
        culprit, checked = findings.culprit, 0
        for step in () if is_invalid else self.steps:
            if culprit and culprit.step == step.name:
                checked += (culprit.rewrite or 0) + (culprit.rewrite is not None)
                break
            checked += len(step.rewrites)
        figures = {"checked": checked, "distance": self.distance, "tolerance": self.context.tolerance}
        return Report.of(
            culprit, findings.unchecked, notes=tuple(findings.notes), inputs=self.probed, **figures
        )

    def _check(self) -> None:
        steps, findings = self.steps, self.findings
        values = self.request.inputs()
        given = {node.attrs["name"]: values[node.attrs["name"]] for node in steps[0].graph.input_nodes}
        self.inputs = list(given.values())
        failures.note_random_ops(steps[0], self.context.registry, findings)
        busy = {step.name: position for position, step in enumerate(steps) if step.rewrites}
        quantizing, lowering = busy.get(Quantize.name), busy.get(AssignPrecision.name)
        integers = busy.get(FuseInt8.name)  # it flips some roundings, so later checks start from its graph
        floats_end = integers + 1 if integers else lowering or len(steps)
        end, share = quantizing or floats_end, 0.3 if lowering else 0.8
        probes = list(_probes(given)) if self.request.are_random else []
        part = share / (1 + len(probes))
        fused_overflow = (
            FusedOverflowCheck(self._changes(0, end), steps[lowering].graph) if lowering else None
        )
        source = self._sweep(0, end, (0, part), fused_overflow)
        if fused_overflow and fused_overflow.note:
            findings.notes.append(fused_overflow.note)
        for number, (what, inputs) in enumerate(probes, 1):
            if source is not None and not findings.culprit:
                self._probe(what, inputs, end, (number * part, (number + 1) * part))
        if source is None or findings.culprit:
            return
        self._note_nans(source)
        if quantizing:
            check_quantization(steps, quantizing, self.context, findings)
            self._sweep(quantizing, floats_end, (share, share))
        if integers and not findings.culprit:
            self._sweep(integers, lowering or len(steps), (share, share))
        if lowering and not findings.culprit:
            self._check_overflow(lowering)
        if lowering and not findings.culprit:
            self._sweep(lowering, len(steps), (0.5, 0.85))
        if not findings.culprit and not self.failed:
            self.progress(0.85, "Running the program in its planned memory")
            final = self._run_program()
            if final is not None:
                self._compare(source, final)

    def _origin(self, position: int) -> Origin:
        return Origin(position, step=self.steps[position].name)

    def _report_progress(self, span: tuple[float, float], what: str, share: float) -> None:
        self.progress(span[0] + share * (span[1] - span[0]), what)

    def _changes(self, start: int, end: int) -> list[StepChange]:
        return [each for i in range(start + 1, end) for each in changes_of(self.steps[i], i)]

    def _sweep(
        self,
        start: int,
        end: int,
        span: tuple[float, float],
        fused_overflow: FusedOverflowCheck | None = None,
    ) -> list[Value] | None:
        """Checks the steps after `start` and before `end`, and gives the outputs of `start`."""
        changes = self._changes(start, end)
        what = f"Checking {len(changes):,} rewrites, up to {self.steps[end - 1].name}"
        sweep = Sweep(self.context, self.findings, self.builtin)
        sweep.observer, graph = fused_overflow, self.steps[start].graph
        return sweep.run(
            graph, self._origin(start), changes, self.inputs, partial(self._report_progress, span, what)
        )

    def _probe(self, what: str, inputs: dict[str, Value], end: int, span: tuple[float, float]) -> None:
        """The model may not be made for such inputs, so nothing counts but a wrong rewrite."""
        other = copy.copy(self)
        other.inputs, other.findings = list(inputs.values()), TriageFindings(self.request.switchable)
        other._sweep(0, end, span)
        if other.findings.culprit and other.findings.culprit.kind is Kind.WRONG_REWRITE:
            self.findings.adopt(other.findings)
            self.findings.notes.append(f"this shows only with the generated inputs {what}")
            self.probed = inputs

    def _check_overflow(self, position: int) -> None:
        step, origin = self.steps[position], self._origin(position)
        check = OverflowCheck(self.context, self.findings, origin, changes_of(step, position))
        progress = partial(self._report_progress, (0.3, 0.5), "Looking for overflow and underflow")
        try:
            check.run(self.steps[position - 1].graph, step.graph, self.inputs, progress)
        except PasslensError as error:
            self.findings.skip(origin, str(error))
        if check.violations and not self.findings.culprit:
            first, *others = check.violations.values()
            more = f" (as with {len(others)} more)" if others else ""
            self.findings.notes.append(f"{first.tensor} {first.what}; later ops make that harmless{more}")

    def _note_nans(self, outputs: list[Value]) -> None:
        for name, value in zip(self.names, outputs, strict=True):
            is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fV"
            count = int(np.isnan(floats(value)).sum()) if is_float else 0
            reason = f"on these inputs the source itself gives {name} as NaN"
            if count and count == value.size:
                self.findings.skip(self._origin(0), reason)
            elif count:
                self.findings.notes.append(f"{reason} in {count:,} of {value.size:,} elements")

    def _run_program(self) -> list[Value] | None:
        last = len(self.steps) - 1
        try:
            return self.arena(self.steps[last], self.inputs)
        except ArenaError as error:
            self._blame_program(error)
        except PasslensError as error:
            self.findings.skip(self._origin(last), str(error))
        return None

    def _blame_program(self, error: ArenaError) -> None:
        """The first step whose program fails. An event was lost where the tasks were last changed."""
        programs = {i: step.program for i, step in enumerate(self.steps) if step.program}
        new = [i for i in programs if programs[i] is not programs.get(i - 1)]
        planned = [i for i in new if programs[i].memory]
        position = next((i for i in planned[:-1] if self._corrupts_memory(i)), planned[-1])
        if isinstance(error, MissingEventError) and position == planned[0]:
            position = max((i for i in new if i < position), default=position)
        is_mismatch = isinstance(error, DescriptorMismatchError)
        kind = Kind.DESCRIPTOR_MISMATCH if is_mismatch else Kind.MEMORY_CORRUPTED
        graph = self.steps[position].graph
        nodes = [
            node for node in graph.walk() if error.tensor in node.tensor_names and node.name != error.kernel
        ]
        nodes += filter(None, [graph.find(error.kernel)])
        self.findings.blame(self._origin(position), kind, str(error), nodes, error.tensor)

    def _corrupts_memory(self, position: int) -> bool:
        try:
            self.arena(self.steps[position], self.inputs)
        except ArenaError:
            return True
        return False

    def _compare(self, source: list[Value], final: list[Value]) -> None:
        tolerance = self.context.tolerance
        wanted, got = (dict(zip(self.names, each, strict=True)) for each in (source, final))
        self.distance = _furthest(got, wanted)[1]
        whole = self.request.wants_equal_integers
        if _furthest(got, wanted, whole)[1] > tolerance and not self._is_unstable(wanted, self.distance):
            self._blame_rounding(wanted, got, whole)
        if expected := self.request.expected:
            if left_out := [name for name in self.names if name not in expected]:
                self.findings.notes.append(f"no expected value was given for {', '.join(left_out)}")
            name, apart = _furthest(got, expected, whole_numbers=True)
            if apart <= tolerance:
                self.findings.notes.append(
                    f"the outputs are at most {apart:.2g} from the expected ones ({name})"
                )
            elif _furthest(wanted, expected, whole_numbers=True)[1] > tolerance:
                self._blame_source(wanted)
            else:
                self._blame_rounding(expected, got, whole_numbers=True)

    def _is_unstable(self, source: Mapping[str, Value], apart: float) -> bool:
        """Whether the source's own rounding moves its outputs about as far, as in a quantised model."""
        if self.request.is_strict:
            return False
        self.progress(0.9, "Running the source in float64")
        interpreter, graph = self.context.exact(), self.steps[0].graph
        inputs = [interpreter.take(value, None, None) for value in self.inputs]
        name, own = _furthest(source, dict(zip(self.names, interpreter.run(graph, inputs), strict=True)))
        if apart > SLACK * own or own == np.inf:
            return False
        self.findings.notes.append(
            f"the outputs are {apart:.2g} from the source's, but the source's own rounding moves {name} by"
            f" {own:.2g} against float64: this model amplifies rounding, or flips it"
        )
        return True

    def _blame_rounding(
        self, wanted: Mapping[str, Value], final: Mapping[str, Value], whole_numbers: bool = False
    ) -> None:
        self.progress(0.95, "Finding where the error adds up")
        steps, tolerance = self.steps, self.context.tolerance
        for position, step in enumerate(steps):
            if not position or not step.rewrites:
                continue
            got = dict(zip(self.names, self.context.interpreter().run(step.graph, self.inputs), strict=True))
            name, apart = _furthest(got, wanted, whole_numbers)
            if apart > tolerance:
                makers = last_to_change(changes_of(step, position))
                nodes = worst_nodes(
                    self.context, steps[position - 1].graph, step.graph, self.inputs, set(makers)
                )
                is_close = _furthest(got, {name: wanted[name]})[1] <= tolerance
                rule = "Integers must be equal" if is_close else f"The tolerance is {tolerance:g}"
                most = f"; the error grows most at {nodes[0].name}" if nodes else ""
                message = f"{name} {describe(got[name], wanted[name])}. {rule}{most}"
                origin = makers[nodes[0].id] if nodes else self._origin(position)
                shown = nodes[0] if nodes else None
                self.findings.blame(origin, Kind.ROUNDING, message, nodes, name, shown, advice_for(step))
                return
        name, _ = _furthest(final, wanted, whole_numbers)
        message = f"in its planned memory, {name} {describe(final[name], wanted[name])}"
        self.findings.blame(self._origin(len(steps) - 1), Kind.MEMORY_CORRUPTED, message, tensor=name)

    def _blame_source(self, source: Mapping[str, Value]) -> None:
        expected, graph = self.request.expected, self.steps[0].graph
        name, _ = _furthest(source, expected, whole_numbers=True)
        producer = graph[graph.results[self.names.index(name)].node]
        message = f"before any pass, {name} {describe(source[name], expected[name])}"
        advice = (
            "Every rewrite is right, so the fault is in the export or in whatever gave the expected outputs. "
            "See that the inputs are the same; then compare earlier tensors, with --outputs."
        )
        advice = RANDOM_INPUTS if self.request.are_random else advice
        self.findings.blame(self._origin(0), Kind.UNEXPECTED_OUTPUT, message, [producer], name, advice=advice)


def _probes(inputs: Mapping[str, Value]) -> Iterator[tuple[str, dict[str, Value]]]:
    """Normal numbers are seldom large, or negative all through a window."""
    real = [
        name
        for name, value in inputs.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size
    ]
    if real:
        yield "made negative", {**inputs, **{name: np.asarray(-np.abs(inputs[name])) for name in real}}
        yield "made 8 times as large", {**inputs, **{name: np.asarray(8 * inputs[name]) for name in real}}


def _furthest(
    actual: Mapping[str, Value], wanted: Mapping[str, Value], whole_numbers: bool = False
) -> tuple[str, float]:
    """With `whole_numbers`, indices and flags must be equal. Quantised 8-bit integers may round."""

    def apart(ours: Value, theirs: Value) -> float:
        kind, width = (ours.dtype.kind, ours.itemsize) if isinstance(ours, np.ndarray) else ("", 0)
        if whole_numbers and (kind == "b" or (kind in ("i", "u") and width > 1)):
            return 0.0 if np.array_equal(ours, theirs) else np.inf
        return unmasked_distance(ours, theirs)

    distances = ((name, apart(actual[name], value)) for name, value in wanted.items())
    return max(distances, key=lambda each: each[1], default=("", 0.0))
