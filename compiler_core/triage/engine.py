"""The one triage engine: the first step, rule and nodes that broke the numbers.

    inputs ─► every region of every step ─► the program, or the user's runtime ─► the rules to switch off
              graph_checks.py               program.py, runtime.py                switch_off.py

The verdict is `ok` only if each changed region was exercised and agreed, and the outputs do too.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np

from ..adapters.protocols import Capture
from ..adapters.steps import steps_of
from ..ir import Graph
from ..ir.dims import shapes_conflict
from ..passes.graph.specialize import Specialize
from ..passes.graph.validate import Validate
from ..passes.int8.quantize import Quantize
from ..passes.precision.assign_precision import AssignPrecision
from ..pipeline import IMPORT
from ..support.errors import CancelToken, PasslensError
from ..support.progress import Progress, no_progress
from ..trace import Status, Step
from . import failures, interface
from .findings import OF_PRECISION, Origin, TriageFindings
from .graph_checks import GraphChecks
from .inputs import other_values
from .outputs import OutputChecks, Outputs, furthest
from .program import check_program
from .record_checks import RECORDING_RUNTIME, check_user_records
from .reduce.cuts import Cutter, KeptValues, ReductionCase
from .reduce.pairs import pair_case
from .regions.judge import Judge
from .regions.values import TriageContext
from .repair.ranking import SECONDS, SECONDS_IF_RIGHT, Ranking, rank_step, with_ranked_nodes
from .report import INTERPRETER, Culprit, Kind, Report, Verdict, verdict_of
from .request import Abilities, Inputs, TriageRequest
from .runtime import RuntimeChecks, halves_in
from .switch_off import RuleSearch, Trial

# The model may not be made for other inputs, so there its rounding and its range do not count.
COUNTS_ON_PROBES = (Kind.WRONG_REWRITE, Kind.KERNEL, Kind.DESCRIPTOR_MISMATCH, Kind.INVALID_GRAPH)


class Engine:
    def __init__(
        self,
        steps: Sequence[Step],
        context: TriageContext,
        request: TriageRequest,
        abilities: Abilities,
        progress: Progress = no_progress,
    ) -> None:
        self.context, self.request, self.abilities, self.progress = context, request, abilities, progress
        self.findings = TriageFindings(abilities.switchable)
        self.is_ours = steps[0].file_names is None
        end = next((i for i, step in enumerate(steps) if step.status is Status.FAILED), len(steps))
        self.failed = steps[end] if end < len(steps) else None
        # Another compiler's invalid graph is checked as far as it goes, as it has no record to ask.
        self.steps = steps[: end if self.is_ours or not end else end + 1]
        self.distance: float | None = None
        self.engine = INTERPRETER
        self.is_lossy = False  # whether a step rounds more than float32 does
        self.probed: Inputs | None = None  # other inputs, if only they show the fault

    def report(self) -> Report:
        findings, failed = self.findings, self.failed
        is_valid = bool(self.steps) and (not self.is_ours or Validate.name in [x.name for x in self.steps])
        if is_valid or not failed:
            self._check()
        if failed and not findings.culprit:
            position = len(self.steps) - (bool(self.steps) and self.steps[-1] is failed)
            before = self.steps[position - 1].graph if position else failed.graph
            failures.explain_failure(failed, position, before, not is_valid, findings)
        for step in self.steps:
            failures.note_refusals(step, findings)
        culprit = findings.culprit and self._with_rules(findings.culprit) if is_valid else findings.culprit
        rank = cache(partial(self._rank, culprit))
        if culprit and culprit.kind is Kind.ROUNDING and (ranking := rank()):
            culprit = with_ranked_nodes(culprit, ranking.shares)
        return Report.of(
            culprit,
            findings.unchecked,
            notes=tuple(dict.fromkeys(findings.notes)),
            checked=_count_checked(self.steps, culprit) if is_valid else 0,
            distance=None if culprit and verdict_of(culprit) is Verdict.INVALID else self.distance,
            tolerance=self.context.tolerance,
            is_strict=self.request.is_strict,
            engine=self.engine,
            inputs=self.probed,
            rank=rank,
            case=_case_of(findings) if not self.is_ours else None,
        )

    def _check(self) -> None:
        request, findings, inputs = self.request, self.findings, self.request.inputs()
        self._check_ends()
        probes = [
            (f"the generated inputs {what}", x, False)
            for what, x in other_values(self.steps[0].graph, inputs, request)
        ]
        share = 0.7 if not probes else 0.4
        outputs = self._check_graphs(self.steps, inputs, findings, (0, share))
        self.is_lossy = outputs.graphs.is_lossy
        try:
            self._check_outputs(outputs)
            if not findings.culprit and not request.recorded and (resized := request.resized()):
                probes.append(("inputs of other sizes", resized, True))
            for number, (what, other, is_resized) in enumerate(() if request.recorded else probes):
                part = (1 - share) / len(probes)
                if not findings.culprit:
                    self._probe(what, other, is_resized, (share + number * part, share + (number + 1) * part))
        finally:
            if self.abilities.executor:
                self.abilities.executor.close()
        if findings.hidden and not findings.culprit:
            findings.adopt(
                findings.hidden, "the model's inputs do not show this, but those of the nodes alone do"
            )
        for position, step in enumerate(() if self.is_ours or findings.culprit else self.steps):
            interface.check_open_sizes(
                self.steps[0], step, Origin(position, step=step.name), request.bound, findings
            )

    def _check_ends(self) -> None:
        """Only a file may have been converted on purpose. An optimiser must leave the ends alone."""
        first, may_convert = self.steps[0], self.abilities.capture is None
        for position, step in enumerate(() if self.is_ours else self.steps):
            origin = Origin(position, step=step.name)
            if step.graph is not self.steps[max(position - 1, 0)].graph and step.status is not Status.FAILED:
                interface.check_ends(first, step, origin, may_convert, self.findings)
        self.findings.notes += [] if self.is_ours else interface.pairing(first, self.steps[-1])

    def _check_graphs(
        self, steps: Sequence[Step], inputs: Inputs, findings: TriageFindings, span: tuple[float, float]
    ) -> OutputChecks:
        def progress(share: float, what: str) -> None:
            self.progress(span[0] + share * (span[1] - span[0]), what)

        is_probe = findings is not self.findings
        judge = Judge(self.context, findings, probes=not is_probe)
        excuses = self.context.tolerance if self.request.is_strict else None
        graphs = GraphChecks(steps, inputs, judge, self.abilities, progress, excuses)
        graphs.run()
        return OutputChecks(graphs, self.request)

    def _check_outputs(self, outputs: OutputChecks) -> None:
        findings, abilities = self.findings, self.abilities
        final: Outputs | None = None
        deployed: Outputs | None = None
        outputs.note_nans()
        if self.request.recorded:
            deployed = self._check_records(outputs)
        elif abilities.arena and not findings.culprit and not self.failed:
            outputs.graphs.progress(1, "Running the program in its planned memory")
            final = check_program(outputs, abilities.arena)
        elif abilities.executor:
            deployed = RuntimeChecks(outputs, abilities.executor, self._triage_optimiser).run()
            self.engine = (
                abilities.executor.engine if deployed is not None or findings.culprit else INTERPRETER
            )
        if not self.is_ours and not self.failed:
            final = self._in_the_interpreter(outputs, deployed)
        if (shown := deployed if self.request.recorded else deployed or final) and outputs.source:
            self.distance = furthest(shown, outputs.source)[1] if self.distance is None else self.distance
        if self.request.expected and (final or deployed):
            outputs.check_expected(final or {}, deployed)

    def _in_the_interpreter(self, outputs: OutputChecks, deployed: Outputs | None) -> Outputs | None:
        """A runtime on a CPU computes most half floats in float32, and hides what a GPU or an NPU shows."""
        graphs, findings = outputs.graphs, self.findings
        position = len(self.steps) - 1 if findings.position is None else findings.position
        is_exact = not findings.culprit and not graphs.is_lossy
        if (deployed and is_exact) or not graphs.is_fed(position):
            return None
        final, source, whole = graphs.outputs(position), outputs.source, self.request.wants_equal_integers
        halves = " and ".join(sorted(map(str, halves_in(self.steps[position].graph))))
        if (halves or not deployed) and not findings.culprit and outputs.is_too_far(final):
            outputs.blame_rounding(source, whole)
        ours, theirs = (furthest(each, source)[1] for each in (final, deployed or final))
        if final and max(ours, theirs) > max(self.context.tolerance, 2 * min(ours, theirs)):
            findings.notes.append(_why_they_differ(self.engine, theirs, ours, halves, findings.culprit))
            if halves and ours > theirs:
                self.distance, self.engine = ours, f"{INTERPRETER} in true {halves}, beside {self.engine}"
        return final

    def _check_records(self, outputs: OutputChecks) -> Outputs | None:
        position, self.engine = len(self.steps) - 1, f"{RECORDING_RUNTIME}, beside {INTERPRETER}"
        if self.failed or not outputs.graphs.is_fed(position):
            return None
        recorded = check_user_records(outputs, position)
        self.context = replace(self.context, tolerance=outputs.tolerance)
        return recorded

    def _probe(self, what: str, inputs: Inputs, is_resized: bool, span: tuple[float, float]) -> None:
        """Our steps hold for other sizes until they bind them, and for other values until they lower them."""
        last = (Quantize.name, AssignPrecision.name, *[Specialize.name] * is_resized) if self.is_ours else ()
        ends = (
            i
            for i, x in enumerate(self.steps)
            if (x.rewrites and x.name in last) or not _takes(x.graph, inputs)
        )
        steps, findings = self.steps[: next(ends, len(self.steps))], self.findings.apart()
        if not steps:
            return
        outputs = self._check_graphs(steps, inputs, findings, span)
        is_whole = len(outputs.graphs.outputs(0)) == len(steps[0].graph.outputs)
        if (
            is_whole
            and not outputs.graphs.is_lossy
            and not findings.culprit
            and (executor := self.abilities.executor)
        ):
            RuntimeChecks(outputs, executor, self._triage_optimiser).run(every_level=False)
        culprit = findings.culprit
        if culprit and culprit.kind in COUNTS_ON_PROBES and (is_whole or not is_resized):
            findings.notes.clear()
            self.findings.adopt(findings, f"this shows only with {what}")
            self.probed = inputs
            self.distance = (
                max((each.apart for each in outputs.graphs.alignments.values()), default=0) or None
            )

    def _rank(self, culprit: Culprit | None) -> Ranking | None:
        """Of the step that has lowered the graph. Our own default has seen to that if all is well."""
        is_lowering = culprit is not None and culprit.kind in OF_PRECISION
        names = (Quantize.name, AssignPrecision.name) if self.is_ours else ()
        ends = [i for i, step in enumerate(self.steps) if step.rewrites and step.name in names]
        ends = [len(self.steps) - 1] if not self.is_ours and (self.is_lossy or is_lowering) else ends
        is_asked = is_lowering or not (self.is_ours and self.request.wants_equal_integers)
        if not (ends and ends[0] and is_asked and self.request.ranks) or self.failed or self.request.recorded:
            return None
        before, seconds = (
            self.steps[ends[0] - 1 if self.is_ours else 0],
            SECONDS if culprit else SECONDS_IF_RIGHT,
        )
        inputs = self.probed or self.request.inputs()
        return rank_step(before, self.steps[ends[0]], inputs, self.context, seconds, self.progress)

    def _with_rules(self, culprit: Culprit) -> Culprit:
        capture, first = self.abilities.capture, self.steps[0]
        if capture is None or culprit.rule or (culprit.step == first.name and culprit.nodes):
            return culprit
        self.progress(1, "Switching rules off")
        inputs = self.probed or self.request.inputs()

        def attempt(case: ReductionCase | None, off: Collection[str], cancel: CancelToken) -> Trial:
            graph = case.graphs[0] if case else first.graph
            variant = capture.variant(off, graph if case else None)
            engine = self._for(graph, variant, case.inputs if case else inputs, cancel, explains=False)
            found = engine.report().culprit
            return Trial(found, _fired(engine.steps, found))

        cutter = Cutter(KeptValues(first.graph, self.context, inputs), keeps_symbols=True)
        return RuleSearch(culprit, cutter, attempt, self.context.cancel).explained(
            _fired(self.steps, culprit)
        )

    def _triage_optimiser(self, graph: Graph, capture: Capture, feeds: Inputs) -> Culprit | None:
        defaults = {
            x.attrs["name"]: x.attrs["default"].load() for x in graph.input_nodes if "default" in x.attrs
        }
        return self._for(graph, capture, defaults | dict(feeds), self.context.cancel, True).report().culprit

    def _for(
        self, source: Graph, capture: Capture, inputs: Inputs, cancel: CancelToken, explains: bool
    ) -> "Engine":
        """An engine for what a compiler makes of another graph, on these inputs alone."""
        steps = list(
            steps_of(chain([(IMPORT, source)], capture.steps(cancel)), self.context.registry, cancel)
        )
        request = TriageRequest(
            lambda: inputs, is_strict=self.request.is_strict, bound=self.request.bound, ranks=False
        )
        abilities = Abilities(executor=capture.executor, capture=capture if explains else None)
        return Engine(steps, replace(self.context, cancel=cancel), request, abilities)


def _case_of(findings: TriageFindings) -> ReductionCase | None:
    with suppress(PasslensError):  # a tensor that it reads cannot be computed
        return pair_case(*findings.region) if findings.region else None
    return None


def _takes(graph: Graph, inputs: Inputs) -> bool:
    descs = ((node.attrs.get("desc"), inputs.get(node.attrs["name"], ())) for node in graph.input_nodes)
    return not any(x and not x.container and shapes_conflict(np.shape(value), x.shape) for x, value in descs)


def _fired(steps: Sequence[Step], culprit: Culprit | None) -> list[str]:
    """Of two rules that cure a fault, the earlier has only prepared the ground. So the later come first."""
    end = next((i for i, step in enumerate(steps) if culprit and step.name == culprit.step), len(steps))
    return list(dict.fromkeys(name for step in steps[: end + 1] for name in step.fired))[::-1]


def _count_checked(steps: Sequence[Step], culprit: Culprit | None) -> int:
    checked = 0
    for step in steps:
        if culprit and culprit.step == step.name:
            return checked + (0 if culprit.rewrite is None else culprit.rewrite + 1)
        checked += len(step.rewrites)
    return checked


def _why_they_differ(engine: str, theirs: float, ours: float, halves: str, culprit: Culprit | None) -> str:
    figures = f"the outputs are {theirs:.2g} off in {engine}, and {ours:.2g} in {INTERPRETER}"
    if halves and ours > theirs:
        return (
            f"{figures}: on a CPU the runtime computes many {halves} ops in float32, unlike a GPU or an NPU"
        )
    if theirs > ours and culprit:
        return f"{figures}, which runs the graph as it is written"
    return f"{figures}: they round in other places, and the model amplifies that"
