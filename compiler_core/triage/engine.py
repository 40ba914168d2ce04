"""The one triage engine: the first step, rule and nodes that broke the numbers.

    inputs ─► every region of every step ─► the program, or the user's runtime ─► the rules to switch off
              graph_checks.py               results.py                            switch_off.py

Where only its framework can run the ops, programs/ takes the place of the first two, with whole runs.
The verdict is `ok` only if each changed region was exercised and agreed, and the outputs do too.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, pairwise, takewhile

import numpy as np

from ..adapters.protocols import Capture
from ..adapters.steps import steps_of
from ..ir import Graph
from ..passes.graph.validate import Validate
from ..pipeline import IMPORT
from ..support.errors import CancelToken, PasslensError
from ..support.progress import Progress, no_progress
from ..trace import Status, Step
from . import failures, interface
from .findings import OF_PRECISION, Origin, TriageFindings
from .graph_checks import GraphChecks
from .inputs import LOWERING, Probe, other_inputs
from .outputs import OutputChecks
from .programs.checks import ProgramChecks
from .programs.rules import with_rules
from .reduce.cuts import Cutter, KeptValues, ReductionCase
from .reduce.pairs import pair_case
from .regions.judge import Judge
from .regions.values import TriageContext
from .repair.ranking import SECONDS, SECONDS_IF_RIGHT, Ranking, rank_step, with_ranked_nodes
from .report import Culprit, Kind, Report, Verdict, verdict_of
from .request import Abilities, Inputs, TriageRequest
from .results import Results
from .runtime import RuntimeChecks
from .switch_off import RuleSearchOnParts, Trial

# The model may not be made for other inputs, so there its rounding and its range do not count.
COUNTS_ON_PROBES = (Kind.WRONG_REWRITE, Kind.KERNEL, Kind.DESCRIPTOR_MISMATCH, Kind.INVALID_GRAPH)
MAIN_SHARE = 0.7  # of the progress, for the first set of inputs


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
        self.source = steps[0].graph
        self.is_ours = steps[0].file_names is None
        if (
            (abilities.capture or request.is_trial)
            and abilities.executor
            and not abilities.executor.is_compiler
        ):
            steps = _without_passing_faults(steps)
        end = next((i for i, step in enumerate(steps) if step.status is Status.FAILED), len(steps))
        self.failed = steps[end] if end < len(steps) else None
        # Another compiler's invalid graph is checked as far as it goes, as it has no record to ask.
        self.steps = steps[: end if self.is_ours or not end else end + 1]
        self.results = Results()
        self.whole_runs: ProgramChecks | None = None
        self.is_lossy = False  # whether a step rounds more than float32 does
        self.probed: Inputs | None = None  # other inputs, if only they show the fault

    def report(self) -> Report:
        findings, failed = self.findings, self.failed
        is_valid = bool(self.steps) and (not self.is_ours or Validate.name in [x.name for x in self.steps])
        if is_valid or not failed:
            self._check()
        if failed and not findings.culprit and not failures.excuse_wrong_guess(failed, self.steps, findings):
            position = len(self.steps) - (bool(self.steps) and self.steps[-1] is failed)
            before = self.steps[position - 1].graph if position else failed.graph
            failures.explain_failure(failed, position, before, not is_valid, findings)
        for step in self.steps:
            failures.note_refusals(step, findings)
        culprit = findings.culprit and self._with_rules(findings.culprit) if is_valid else findings.culprit
        culprit = culprit and _with_lines(culprit, self.source)
        rank = cache(partial(self._rank, culprit))
        if culprit and culprit.kind is Kind.ROUNDING and (ranking := rank()):
            culprit = with_ranked_nodes(culprit, ranking.shares)
        return Report.of(
            culprit,
            findings.unchecked,
            notes=tuple(dict.fromkeys(findings.notes)),
            checked=_count_checked(self.steps, culprit) if is_valid else 0,
            distance=None if culprit and verdict_of(culprit) is Verdict.INVALID else self.results.distance,
            tolerance=self.context.tolerance,
            is_strict=self.request.is_strict,
            engine=self.results.engine,
            inputs=self.probed,
            rank=rank,
            case=None if self.is_ours else _case_of(findings),
        )

    def _check(self) -> None:
        if not (program := self.abilities.program):
            return self._check_regions()
        is_strict = self.request.is_strict
        self.whole_runs = ProgramChecks(
            program, self.steps, self.context, is_strict, self.findings, self.progress
        )
        self.results = Results(self.whole_runs.run(), program.engine)
        return None

    def _check_regions(self) -> None:
        findings, inputs = self.findings, self.request.inputs()
        if not self.is_ours:
            self._check_ends()
        try:
            outputs = self._check_graphs(self.steps, inputs, findings, (0, MAIN_SHARE))
            self.results.check(outputs, self.failed is None, self._triage_optimiser)
            self.is_lossy = outputs.graphs.is_lossy
            self.context = replace(self.context, tolerance=outputs.tolerance)  # records may be in half
            del outputs  # and all its tensors
            if not findings.culprit and not self.request.is_recorded:
                self._try_other_inputs(inputs)
        finally:
            if self.abilities.executor:
                self.abilities.executor.close()
        if findings.hidden and not findings.culprit:
            findings.adopt(
                findings.hidden, "the model's inputs do not show this, but others at these nodes do"
            )
        for position, step in enumerate(() if self.is_ours or findings.culprit else self.steps):
            origin = Origin(position, step=step.name)
            interface.check_open_sizes(self.steps[0], step, origin, self.request.bound, findings)

    def _try_other_inputs(self, inputs: Inputs) -> None:
        probes = list(other_inputs(self.steps[0].graph, inputs, self.request))
        spans = pairwise(np.linspace(MAIN_SHARE, 1, len(probes) + 1).tolist())
        for probe, span in zip(probes, spans, strict=True):
            if not self.findings.culprit:
                self._probe(probe, span)

    def _check_ends(self) -> None:
        """Only a file may have been converted on purpose. An optimiser must leave the ends alone."""
        first, may_convert = self.steps[0], not (self.abilities.capture or self.request.is_trial)
        for position, (before, step) in enumerate(pairwise(self.steps), 1):
            if step.graph is not before.graph and step.status is not Status.FAILED:
                interface.check_ends(
                    first, step, Origin(position, step=step.name), may_convert, self.findings
                )
        self.findings.notes += interface.pairing(first, self.steps[-1])

    def _check_graphs(
        self, steps: Sequence[Step], inputs: Inputs, findings: TriageFindings, span: tuple[float, float]
    ) -> OutputChecks:
        def progress(share: float, what: str) -> None:
            self.progress(span[0] + share * (span[1] - span[0]), what)

        is_probe = findings is not self.findings
        judge = Judge(replace(self.context, is_lenient=is_probe), findings, probes=not is_probe)
        excuses = self.context.tolerance if self.request.is_strict else None
        graphs = GraphChecks(steps, inputs, judge, self.abilities, progress, excuses)
        graphs.run()
        return OutputChecks(graphs, self.request)

    def _probe(self, probe: Probe, span: tuple[float, float]) -> None:
        steps, findings = list(takewhile(probe.suits, self.steps)), self.findings.apart()
        if not steps:
            return
        outputs = self._check_graphs(steps, probe.inputs, findings, span)
        graphs, executor = outputs.graphs, self.abilities.executor
        is_whole = len(graphs.outputs(0)) == len(steps[0].graph.outputs)
        if executor and is_whole and not graphs.is_lossy and not findings.culprit:
            RuntimeChecks(outputs, executor, self._triage_optimiser).run(every_level=False)
        culprit = findings.culprit
        if culprit and culprit.kind in COUNTS_ON_PROBES and (is_whole or not probe.is_resized):
            findings.notes.clear()
            self.findings.adopt(findings, f"this shows only with {probe.what}")
            self.probed = probe.inputs
            self.results.distance = max((x.apart for x in graphs.alignments.values()), default=0) or None

    def _rank(self, culprit: Culprit | None) -> Ranking | None:
        """Of the step that has lowered the graph. Our own default has seen to that if all is well."""
        request, is_harmed = self.request, culprit is not None and culprit.kind in OF_PRECISION
        if self.failed or request.is_recorded or request.is_trial or self.whole_runs:
            return None
        if not self.is_ours:
            ends = (
                [(self.steps[0], self.steps[-1])] if self.steps[1:] and (self.is_lossy or is_harmed) else []
            )
        elif is_harmed or not request.wants_equal_integers:
            ends = [(a, b) for a, b in pairwise(self.steps) if b.rewrites and b.name in LOWERING]
        else:
            ends = []
        seconds, inputs = SECONDS if culprit else SECONDS_IF_RIGHT, self.probed or request.inputs()
        return rank_step(*ends[0], inputs, self.context, seconds, self.progress) if ends else None

    def _with_rules(self, culprit: Culprit) -> Culprit | None:
        if self.whole_runs:
            return with_rules(culprit, self.whole_runs)
        capture, first = self.abilities.capture, self.steps[0]
        if capture is None or culprit.rule or (culprit.step == first.name and culprit.nodes):
            return culprit
        self.progress(1, "Switching rules off")
        inputs = self.probed or self.request.inputs()

        def attempt(case: ReductionCase | None, off: Collection[str], cancel: CancelToken) -> Trial:
            graph = case.graphs[0] if case else first.graph
            variant = capture.variant(off, graph if case else None)
            engine = self._for(graph, variant, case.inputs if case else inputs, cancel, explains=False)
            if self.failed and culprit.kind is Kind.CRASH and not engine.failed:  # no need to run it
                return Trial(None, _fired(engine.steps, None))
            found = engine.report().culprit
            return Trial(found, _fired(engine.steps, found))

        cutter = Cutter(KeptValues(first.graph, self.context, inputs), keeps_symbols=True)
        return RuleSearchOnParts(culprit, cutter, attempt, self.context.cancel).explained(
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
            lambda: inputs, is_strict=self.request.is_strict, bound=self.request.bound, is_trial=True
        )
        abilities = Abilities(executor=capture.executor, capture=capture if explains else None)
        return Engine(steps, replace(self.context, cancel=cancel), request, abilities)


def _without_passing_faults(steps: Sequence[Step]) -> Sequence[Step]:
    """A tool may pass through invalid graphs on its way to a valid one. Its user never sees those."""

    def is_valid(step: Step) -> bool:
        return step.status is Status.DONE and all(x.outputs is not None for x in step.graph.output_nodes)

    return [steps[0], *filter(is_valid, steps[1:])] if is_valid(steps[-1]) else steps


def _with_lines(culprit: Culprit, source: Graph) -> Culprit:
    names = set(culprit.nodes)
    lines = (node.line for node in source.walk() if node.line and node.name in names)
    return replace(culprit, lines=tuple(dict.fromkeys(lines)))


def _case_of(findings: TriageFindings) -> ReductionCase | None:
    with suppress(PasslensError):  # a tensor that it reads cannot be computed
        return pair_case(*findings.region) if findings.region else None
    return None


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
