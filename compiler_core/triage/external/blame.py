"""Triage of another compiler's steps: the first whose outputs are not the source's, and where in it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from compiler_core.ir import Graph, Node, TensorDesc
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Trait, Value
from compiler_core.support.errors import UnsupportedError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Status, Step
from compiler_core.triage.comparator import describe
from compiler_core.triage.report import RANDOM_INPUTS, Culprit, Kind, Report, Unchecked

from .culprits import changed_interface, culprit_of, failure_of, origins_of
from .probes import Probe
from .regions import FaultRegion, find_region
from .runner import FLOAT32_STEP, PartialRun, Runner, apart, coarsest_step, is_float, jitter
from .tensor_alignment import layout

TOLERANCE, LOWERED_TOLERANCE = 1e-4, 2e-2
SUSPICIOUS = 5e-6  # unless a tolerance is asked for, more than this is looked into, as it may be no rounding
CLEARLY_WRONG = 0.01  # a region that is this far off is at fault, however much the model amplifies rounding
NOISE_MARGIN = 4

Narrow = Callable[[str, Callable[[Graph], bool]], str | None]  # see `Tool.narrow`


@dataclass(frozen=True)
class BlameRequest:
    runner: Runner
    expected: Mapping[str, Value] = field(default_factory=dict)  # the user's own outputs of the source
    tolerance: float | None = None
    progress: Progress = no_progress
    probes: Sequence[Probe] = ()  # further inputs, tried for as long as there is no culprit
    are_random: bool = False  # nobody chose the inputs


def blame(steps: Sequence[Step], request: BlameRequest, narrow: Narrow | None = None) -> Report:
    """`narrow` names the rule behind a guilty step, given a test of whether a graph is free of the fault."""

    def probe(inputs: Mapping[str, Value], number: int) -> Report:
        def progress(share: float, what: str) -> None:
            request.progress((number + share) / (1 + len(request.probes)), what)

        asked = replace(request, runner=replace(request.runner, inputs=inputs), progress=progress)
        return _Blame(steps[0], asked, narrow).report(steps[1:])

    report = probe(request.runner.inputs, 0)
    for number, (inputs, note) in enumerate(() if report.culprit else request.probes, 1):
        if (found := probe(inputs, number)).culprit:
            return replace(found, notes=(note,), inputs=inputs)
    return report


class _Blame:
    def __init__(self, first: Step, request: BlameRequest, narrow: Narrow | None) -> None:
        self.first, self.request, self.narrow = first, request, narrow
        self.runner, self.progress = request.runner, request.progress
        self.tolerance = self._tolerance(first)
        self.unchecked: dict[tuple[str, tuple[str, ...]], Unchecked] = {}
        self.notes: list[str] = []
        self.distance: float | None = None
        self.checked = 0
        self.share = 0.0

    def report(self, steps: Sequence[Step]) -> Report:
        culprit = failure_of(self.first) if self.first.status is Status.FAILED else self._search(steps)
        return Report.of(
            culprit,
            tuple(self.unchecked.values()),
            notes=tuple(self.notes[-1:]),
            checked=self.checked,
            distance=self.distance,
            tolerance=self.tolerance,
        )

    @cached_property
    def source(self) -> PartialRun:
        self.progress(0.0, "Running the source")
        return self.runner.run(self.first.graph)

    def _search(self, steps: Sequence[Step]) -> Culprit | None:
        self._note_unchecked(self.first, self.source)
        if culprit := self._unexpected():
            return culprit
        busy = [step for before, step in pairwise([self.first, *steps]) if _has_changed(before, step)]
        trusted = self.first
        for number, step in enumerate(busy, 1):
            self.share = number / (len(busy) + 1)
            self.progress(self.share, f"Running {step.name}")
            if step.status is Status.FAILED:
                return failure_of(step)
            if culprit := changed_interface(self.first, step):
                return culprit
            run = self._run(step)
            if culprit := self._crash(step, run) or self._divergence(trusted, step, run):
                return culprit
            self._note_unchecked(step, run)
            if run.outputs.keys() >= self.source.outputs.keys():
                trusted, self.checked = step, self.checked + len(step.rewrites)
        return None

    def _run(self, step: Step) -> PartialRun:
        for node in step.graph.input_nodes:
            name, desc = node.attrs["name"], node.attrs.get("desc")
            if name not in self.runner.inputs:
                return self._skip(step, f"it has a new input, {name}, for which there is no value")
            if desc and not desc.container and shapes_conflict(self.runner.inputs[name].shape, desc.shape):
                return self._skip(
                    step, f"it takes {name} only as {desc}; give those sizes with --input-shape"
                )
        known = {node.id for node in self._random(self.first.graph)}
        if fresh := [node for node in self._random(step.graph) if node.id not in known]:
            return self._skip(step, "it has new random ops, which draw other numbers", fresh)
        return self.runner.run(step.graph)

    def _skip(self, step: Step, reason: str, nodes: Iterable[Node] = ()) -> PartialRun:
        found = Unchecked(step.name, reason, origins_of(nodes))
        self.unchecked.setdefault((reason, found.nodes), found)
        return PartialRun()

    def _random(self, graph: Graph) -> list[Node]:
        traits = self.runner.registry.traits
        nodes = (node for node in graph.walk() if node.is_operator and not node.bodies)
        return [node for node in nodes if Trait.RANDOM in traits(node, self._descs(graph, node))]

    @staticmethod
    def _descs(graph: Graph, node: Node) -> list[TensorDesc | None]:
        return graph.input_descs(node) if node.id in graph.nodes else []

    def _note_unchecked(self, step: Step, run: PartialRun) -> None:
        for node, error in run.stuck:
            is_known = self.runner.registry.find(node.op, node.opset)
            why = str(error) if is_known else f"{node.op} is not a known op"
            self._skip(step, f"{why}, so nothing after it was compared", [node])
        if step is self.first and (random := self._random(step.graph)):
            self._skip(step, "random ops drew our numbers, and not those of the other compiler", random)

    def _crash(self, step: Step, run: PartialRun) -> Culprit | None:
        """A node that fails on values which the source takes."""
        for node, error in () if self.source.stuck else run.stuck:
            if node.outputs is not None and not isinstance(error, UnsupportedError):
                return Culprit(
                    step.name, None, Kind.INVALID_GRAPH, node.origins, None, str(error), node=node.name
                )
        return None

    def _tolerance(self, step: Step) -> float:
        if self.request.tolerance is not None:
            return self.request.tolerance
        is_lowered = coarsest_step(step.graph) > FLOAT32_STEP or self._quantises(step.graph)
        return LOWERED_TOLERANCE if is_lowered else TOLERANCE

    def _unexpected(self) -> Culprit | None:
        """If the source does not give what the user expects, its compiler is not to blame."""
        for node in self.first.graph.output_nodes:
            name, expected = node.attrs["name"], self.request.expected
            if name in expected and name in self.source.outputs:
                distance = apart(self.source.outputs[name], expected[name])
                if distance > self.tolerance and distance > NOISE_MARGIN * self._noise:
                    message = f"the source's own {name} {describe(self.source.outputs[name], expected[name])}"
                    advice = "Check that they are for these inputs, and then the export of the model."
                    advice = RANDOM_INPUTS if self.request.are_random else advice
                    nodes = origins_of(self.first.graph[id] for id in node.predecessors)
                    return Culprit(
                        self.first.name, None, Kind.UNEXPECTED_OUTPUT, nodes, name, message, advice
                    )
        return None

    def _divergence(self, trusted: Step, step: Step, run: PartialRun) -> Culprit | None:
        tolerance = self.tolerance = self._tolerance(step)
        distance, output = self._worst(run)
        self.distance = distance if output else self.distance
        limit = SUSPICIOUS if self.request.tolerance is None and tolerance == TOLERANCE else tolerance
        if distance <= limit:
            return None
        self.progress(self.share, f"Looking for the fault in {step.name}")
        region = find_region(trusted.graph, step.graph, self.runner, limit)
        if region is None or (region.is_rounding and distance <= tolerance):
            return None
        is_retyped = any(
            layout(x) != layout(self.source.outputs.get(name, x)) for name, x in run.outputs.items()
        )
        kind = self._kind(region, is_retyped)
        is_slight = region.is_rounding or apart(region.actual, region.expected) < CLEARLY_WRONG
        if (
            is_slight
            and kind in (Kind.ROUNDING, Kind.WRONG_REWRITE)
            and distance <= NOISE_MARGIN * self._noise
        ):
            self.notes.append(
                f"After {step.name}, {output} is {distance:.2g} from the source's. That is rounding: the "
                f"source itself moves by {self._noise:.2g} when its last bits do."
            )
            return None
        self.tolerance = tolerance if distance > tolerance else limit  # one that shows the fault again
        effect = f"the output {output} moves by {distance:.2g}" if math.isfinite(distance) else ""
        return self._narrowed(culprit_of(trusted, step, region, kind, effect), min(tolerance, distance / 2))

    def _worst(self, run: PartialRun) -> tuple[float, str]:
        def measure(actual: Value, expected: Value) -> float:
            is_same_type = getattr(actual, "dtype", None) == getattr(expected, "dtype", None)
            return apart(actual, expected) if is_same_type else math.inf

        known = self.source.outputs
        found = ((measure(value, known[name]), name) for name, value in run.outputs.items() if name in known)
        return max(found, default=(0.0, ""))

    @cached_property
    def _noise(self) -> float:
        """How far the source's outputs move if it only rounds differently."""
        self.progress(self.share, "Measuring how much the source amplifies rounding")
        size = max(coarsest_step(self.first.graph), 4 * FLOAT32_STEP)
        found = self._worst(self.runner.run(self.first.graph, jitter(size)))[0]
        return found if math.isfinite(found) else 0.0

    def _quantises(self, nodes: Iterable[Node]) -> bool:
        """Whether these nodes quantise, though the source does not."""
        return _has_quantised(nodes) and not _has_quantised(self.first.graph)

    def _kind(self, region: FaultRegion, is_retyped: bool) -> Kind:
        actual, expected = region.actual, region.expected
        are_arrays = isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray)
        if are_arrays and (actual.shape != expected.shape or (is_retyped and actual.dtype != expected.dtype)):
            return Kind.DESCRIPTOR_MISMATCH
        if region.is_rounding or self._quantises(region.new_nodes):
            return Kind.ROUNDING
        if is_float(actual) and coarsest_step(region.new_nodes) > coarsest_step(region.old_nodes):
            if np.isfinite(expected).sum() > np.isfinite(actual).sum():
                return Kind.OVERFLOW
            if np.count_nonzero(actual) < np.count_nonzero(expected) and np.abs(expected).max() < 1e-4:
                return Kind.UNDERFLOW
        return Kind.WRONG_REWRITE

    def _narrowed(self, culprit: Culprit, tolerance: float) -> Culprit:
        def is_cured(graph: Graph) -> bool:
            run = self.runner.run(graph)
            return run.outputs.keys() >= self.source.outputs.keys() and self._worst(run)[0] <= tolerance

        if self.narrow is None:
            return culprit
        self.progress(self.share, f"Looking for the rule behind {culprit.step}")
        rule = self.narrow(culprit.step, is_cured)
        advice = f"Switch {rule} off (--disable {rule}) to get past it. {culprit.advice}"
        return replace(culprit, rule=rule, advice=advice, switch=rule) if rule else culprit


def _has_changed(before: Step, step: Step) -> bool:
    """Another opset is no rewrite, but may give a node another meaning."""
    if step.rewrites or step.status is Status.FAILED:
        return True
    return [node.opset for node in before.graph.walk()] != [node.opset for node in step.graph.walk()]


def _has_quantised(nodes: Iterable[Node]) -> bool:
    return any(word in node.op.lower() for node in nodes for word in ("quantize", "qlinear", "nbits"))
