"""Writes a lowered or rewritten model with the least undone that brings it within the tolerance.

rank ─► choose, in the interpreter ─► measure the file in the runtime ─► triage the file ─► write it
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from compiler_core.ir import CONSTANT, Graph
from compiler_core.metadef import Code
from compiler_core.onnx import read_outline, save_model
from compiler_core.support.errors import CancelToken, Deadline, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Status
from compiler_core.triage.localise.outcomes import Region
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.repair.ranking import SECONDS, Ranking, WorkLimit, names_of, rank_step
from compiler_core.triage.repair.search import RestoreSearch, must_be_restored
from compiler_core.triage.repair.tool_lists import tool_list
from compiler_core.triage.report import Culprit, Report
from compiler_core.triage.request import Inputs

from ...driver.compilation import Compilation
from ...loading.overwriting import require_unread
from ...loading.settings import PathLike
from .input_sets import InputSets
from .lowered_source import as_pair, source_step
from .result import Errors, Repair
from .verifying import Verifier

MARGIN = 0.93  # of the tolerance, where the choice must hold for inputs that it has not seen
NEAR_MISS, MOST_NEAR_MISSES = 1.25, 2  # a runtime that is within so many tolerances merely rounds otherwise
MOST_TRIAGES = 3
TRIMMING = 8.0  # seconds for making a choice that is enough smaller
OPTIMISER_ERRS = (
    "It is right until the runtime optimises it: give the session a lower level, or disabled_optimizers."
)


def repair(
    compilation: Compilation,
    report: Report,
    path: PathLike | None,
    progress: Progress = no_progress,
    cancel: CancelToken | None = None,
) -> Repair:
    """`report` is the compilation's triage. Nothing is written without a `path`, or if it is not enough."""
    cancel = cancel or CancelToken()
    if path is not None:
        require_unread(Path(path), compilation.files)
    if compilation.settings.tensors is not None:
        raise PasslensError(
            "a repair cannot be verified with recorded tensors, as passlens cannot run the runtime that "
            "recorded them; follow the suggestion, and record them again"
        )
    compilation.compiler.require_runnable()
    progress(0, "Lowering the model")
    sets = InputSets.of(compilation, report.inputs)
    pair = as_pair(compilation, sets, cancel)
    _require_graphs(pair)
    context = TriageContext(pair.registry, pair.settings.seed, cancel, report.tolerance or 0.0)
    known = report.rank() if pair is compilation and not pair.inputs.calibration else None
    seconds = SECONDS if pair is compilation else SECONDS / 2  # our own passes have had their time already
    ranking = known or rank_step(
        pair.steps[0], pair.steps[-1], sets.seen[0], context, seconds, _between(0.1, 0.5, progress)
    )
    with tempfile.TemporaryDirectory(prefix="passlens-") as folder:
        verifier = Verifier(pair, ranking.hybrids, Path(folder), cancel)
        is_strict = report.is_strict or pair is not compilation  # a pair's usual tolerance is not our int8's
        try:
            result = _Repairer(ranking, verifier, sets, context.tolerance, is_strict, progress).run()
        finally:
            verifier.sessions.close()
    if not result.meets or path is None:
        return result
    save_model(verifier.graph, pair.registry, Path(path), spared=compilation.files)
    return replace(result, path=Path(path))


def _require_graphs(pair: Compilation) -> None:
    steps = pair.finished().steps
    for step in (each for each in steps if each.status is Status.FAILED):
        if step is steps[0] or any(each.code is Code.PASS_FAILED for each in step.diagnostics):
            raise PasslensError(f"there is no graph to repair, as {step.name} failed: {step.reason}")


def _between(start: float, end: float, progress: Progress) -> Progress:
    return lambda share, what: progress(start + share * (end - start), what)


class _Repairer:
    def __init__(
        self,
        ranking: Ranking,
        verifier: Verifier,
        sets: InputSets,
        tolerance: float,
        is_strict: bool,
        progress: Progress,
    ) -> None:
        self.ranking, self.verifier, self.sets, self.progress = ranking, verifier, sets, progress
        self.tolerance, self.is_strict = tolerance, is_strict
        self.regions = must_be_restored(ranking)  # it only grows
        self._trials = 0

    def run(self) -> Repair:
        sets = self.sets
        self._search(sets.chosen_on, self.tolerance * (MARGIN if sets.held_out else 1))
        first, chosen = self._errors(), list(self.regions)
        errors, report = self._until_right(first)
        is_first_choice = self.regions == chosen
        return replace(
            self._result(errors),
            held_out=len(sets.held_out) if is_first_choice else 0,
            missed=first.worst if sets.held_out and first.worst > self.tolerance else None,
            fault=self._fault(errors, report),
            unchecked=tuple(dict.fromkeys(each.reason for each in report.unchecked)) if report else (),
        )

    def _until_right(self, errors: Errors) -> tuple[Errors, Report | None]:
        """Also gives the last triage of the file, unless its outputs are too far off for one."""
        for left in reversed(range(MOST_TRIAGES)):
            if (errors := self._until_near(errors)).worst > self.tolerance:
                return errors, None
            report = self._triage()
            if not (left and (more := self._blamed(report.culprit))):
                break
            self.regions += more
            errors = self._errors()
        return errors, report

    def _until_near(self, errors: Errors) -> Errors:
        """If they are too far off, the inputs that are reported on must take part in the choice."""
        sets, tolerance = self.sets.reported_on, self.tolerance
        if errors.true > tolerance:
            self._search(sets, tolerance)
            errors = self._errors()
        for _ in range(MOST_NEAR_MISSES):  # a trial in the runtime is far slower than one of our own
            if errors.true <= tolerance < errors.runtime < NEAR_MISS * min(tolerance, errors.true):
                self._search(sets, errors.true * (tolerance / errors.runtime) ** 2)
                errors = self._errors()
        if errors.true <= tolerance < errors.runtime or errors.runtime <= tolerance < errors.true:
            self._search(sets, tolerance, lambda regions, x: self.verifier.errors(regions, [x]).worst)
            errors = self._errors()
        return errors

    def _search(
        self,
        sets: Sequence[Inputs],
        goal: float,
        measure: Callable[[Collection[Region], Inputs], float] | None = None,
    ) -> None:
        """For one set after the other, as what is enough for one is mostly enough for the next."""

        def trial(inputs: Inputs, regions: Collection[Region]) -> float:
            self._trials += 1
            share = 0.85 - 0.35 / (1 + self._trials / 10)  # how many it takes is not known
            self.progress(share, f"Trying with {len(regions):,} regions restored")
            return (measure or self.verifier.true_error)(regions, inputs)

        limit = Deadline if measure else WorkLimit  # a runtime computes in a process of its own
        for inputs in sets:
            search = RestoreSearch(self.ranking, partial(trial, inputs), goal, limit(TRIMMING / len(sets)))
            if search.error(self.regions) > goal:
                self.regions = search.run(self.regions)

    def _errors(self) -> Errors:
        return self.verifier.errors(self.regions, self.sets.reported_on)

    def _triage(self) -> Report:
        """On random inputs it tries others too, so it is given none unless they are the user's."""
        inputs = self.sets.reported_on[-1] if self.sets.are_given else None
        tolerance = self.tolerance if self.is_strict else None
        return self.verifier.triage(inputs, tolerance, _between(0.85, 1, self.progress))

    def _blamed(self, culprit: Culprit | None) -> list[Region]:
        others = (each for each in self.ranking.hybrids.survey.regions if each not in self.regions)
        return [each for each in others if culprit and set(names_of(each)).intersection(culprit.nodes)]

    def _fault(self, errors: Errors, report: Report | None) -> str:
        """What is wrong with the file, beside how far off it is."""
        if report:
            found = report.culprit
            return f"Triage still finds a fault: {found.message}. {found.advice}".strip() if found else ""
        failure, sets = self.verifier.failure, self.sets.reported_on
        if errors.true <= self.tolerance >= max(self.verifier.runtime_error(each, None) for each in sets):
            return OPTIMISER_ERRS
        return failure and f"It does not run: {failure}"

    def _result(self, errors: Errors) -> Repair:
        verifier = self.verifier
        order = {node.name: place for place, node in enumerate(verifier.first.graph.walk())}
        names = {name for each in self.regions for name in names_of(each)}
        source, lowered, repaired = map(
            _weight_bytes, (verifier.first.graph, verifier.last.graph, verifier.graph)
        )
        return Repair(
            tuple(sorted(names, key=lambda name: (order.get(name, 0), name))),
            errors,
            self.tolerance,
            verifier.sessions.runtime.engine,
            (source, lowered, repaired),
            tool_list(self.ranking, self.regions, _names_in_file(verifier.pair)),
        )


def _names_in_file(pair: Compilation) -> set[str] | None:
    """Of the source's nodes. Our reader makes up a name for a node that has none."""
    given = source_step(pair).model
    model = read_outline(given) if isinstance(given, Path) else given
    return {node.name for node in model.graph.node} if model else None


def _weight_bytes(graph: Graph) -> int:
    weights = {node.weight for node in graph.walk() if node.op == CONSTANT}
    return sum(each.desc.elements * each.desc.dtype.bits // 8 for each in weights)
