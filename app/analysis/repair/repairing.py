"""Writes a lowered or rewritten model with the least undone that brings it within the tolerance."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from compiler_core.adapters.onnx_tools.runtime import SessionCache
from compiler_core.adapters.protocols import RunError
from compiler_core.ir import CONSTANT, Graph
from compiler_core.metadef import Code, Value
from compiler_core.onnx import save_model
from compiler_core.support.errors import CancelToken, Deadline, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Status
from compiler_core.triage.localise.alignment import Region
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.repair.hybrids import HybridRuns
from compiler_core.triage.repair.ranking import SECONDS, Ranking, error_of, names_of, rank_step
from compiler_core.triage.repair.search import RestoreSearch, must_be_restored
from compiler_core.triage.repair.tool_lists import tool_list
from compiler_core.triage.repair.writing import graph_of
from compiler_core.triage.report import Report
from compiler_core.triage.runtime import feeds_for, outputs_by_source_name

from ...driver.compilation import Compilation
from ...loading.overwriting import require_unread
from ...loading.settings import PathLike
from .lowered_source import as_pair
from .result import Errors, Repair

MOST_SETS = 8  # of calibration inputs
HELD_OUT = 3  # one in so many of them, unless there are other inputs to report on
MARGIN = 0.93  # of the tolerance, where the choice must hold for inputs that it has not seen

Inputs = Mapping[str, Value]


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
    compilation.compiler.require_runnable()
    progress(0, "Lowering the model")
    pair = as_pair(compilation, cancel)
    known = report.rank() if pair is compilation and not pair.inputs.calibration else None
    with tempfile.TemporaryDirectory(prefix="passlens-") as folder:
        repairer = _Repairer(pair, report, known, Path(folder), progress, cancel)
        try:
            result = repairer.run()
        finally:
            repairer.sessions.close()
        if result.meets and path is not None:
            save_model(repairer.graph, pair.registry, Path(path), spared=compilation.files)
            result = replace(result, path=Path(path))
    return result


class _Repairer:
    def __init__(
        self,
        pair: Compilation,
        report: Report,
        known: Ranking | None,
        folder: Path,
        progress: Progress,
        cancel: CancelToken,
    ) -> None:
        steps = pair.finished().steps
        for step in (each for each in steps if each.status is Status.FAILED):
            if step is steps[0] or any(each.code is Code.PASS_FAILED for each in step.diagnostics):
                raise PasslensError(f"there is no graph to repair, as {step.name} failed: {step.reason}")
        self.pair, self.first, self.last, self.folder = pair, steps[0], steps[-1], folder
        self.progress, self.cancel, self.tolerance = progress, cancel, report.tolerance or 0.0
        self.context = TriageContext(pair.registry, pair.settings.seed, cancel, self.tolerance)
        assert pair.compiler.runtime is not None
        self.sessions = SessionCache(pair.compiler.runtime)
        self.chosen_on, self.reported_on = _input_sets(pair, report.inputs)
        self.ranking = known or self._rank(self.chosen_on[0])
        self.graph = self.last.graph  # the last that was tried in the runtime
        self._sources: dict[int, Inputs] = {}
        self._runs: dict[int, HybridRuns] = {}
        self._trials = 0

    def run(self) -> Repair:
        has_held_out = self.reported_on[0] is not self.chosen_on[0]
        goal = self.tolerance * (MARGIN if has_held_out else 1)
        regions = self._search(must_be_restored(self.ranking), self.chosen_on, goal)
        errors = self._verified(regions, self.reported_on)
        is_held_out = has_held_out and errors.worst <= self.tolerance
        if errors.worst > self.tolerance:  # then those inputs must take part in the choice
            regions = self._search(
                regions, self.reported_on, self.tolerance, in_runtime=errors.true <= self.tolerance
            )
            errors = self._verified(regions, self.reported_on)
        if self.tolerance < errors.runtime and errors.true <= self.tolerance:
            regions = self._search(regions, self.reported_on, self.tolerance, in_runtime=True)
            errors = self._verified(regions, self.reported_on)
        order = {node.name: place for place, node in enumerate(self.first.graph.walk())}
        names = sorted({name for each in regions for name in names_of(each)}, key=lambda x: order.get(x, 0))
        sizes = [_weight_bytes(graph) for graph in (self.first.graph, self.last.graph, self.graph)]
        return Repair(
            tuple(names),
            errors,
            self.tolerance,
            self.sessions.runtime.engine,
            (sizes[0], sizes[1], sizes[2]),
            len(self.reported_on) if is_held_out else 0,
            tool_list(self.ranking, regions),
        )

    def _rank(self, inputs: Inputs) -> Ranking:
        def progress(share: float, what: str) -> None:
            self.progress(0.1 + 0.4 * share, what)

        return rank_step(self.first, self.last, inputs, self.context, SECONDS, progress)

    def _search(
        self, given: Collection[Region], sets: Sequence[Inputs], goal: float, in_runtime: bool = False
    ) -> list[Region]:
        """For one set after the other, as what is enough for one is mostly enough for the next."""
        regions = list(given)
        for inputs in sets:

            def measure(regions: Collection[Region], inputs: Inputs = inputs) -> float:
                self._trials += 1
                share = 0.95 - 0.45 / (1 + self._trials / 10)  # how many it takes is not known
                self.progress(share, f"Trying with {len(regions):,} regions restored")
                return (
                    self._verified(regions, [inputs]).worst
                    if in_runtime
                    else self._true_error(regions, inputs)
                )

            search = RestoreSearch(self.ranking, measure, goal, Deadline(SECONDS / len(sets), self.cancel))
            if inputs is sets[0] or search.error(regions) > goal:
                regions = search.run(regions)
        return regions

    def _source(self, inputs: Inputs) -> Inputs:
        if id(inputs) not in self._sources:
            self._sources[id(inputs)] = self.pair.reference(dict(inputs)).expected(self.cancel).outputs
        return self._sources[id(inputs)]

    def _true_error(self, regions: Collection[Region], inputs: Inputs) -> float:
        """By the interpreter, in the types that the graph says."""
        if id(inputs) not in self._runs:
            self._runs = {id(inputs): HybridRuns(self.ranking.hybrids, inputs)}  # one set's tensors at a time
        return error_of(self._runs[id(inputs)].outputs(regions, tidy=True, keep=True), self._source(inputs))

    def _verified(self, regions: Collection[Region], sets: Sequence[Inputs]) -> Errors:
        """The runtime is given the very file that would be written."""
        self.graph, file = graph_of(self.ranking.hybrids, regions), self.folder / f"{self._trials}.onnx"
        self.sessions.close()
        for old in self.folder.iterdir():
            old.unlink()
        save_model(self.graph, self.pair.registry, file)
        found = [Errors(self._runtime_error(file, x), self._true_error(regions, x)) for x in sets]
        return Errors(max(each.runtime for each in found), max(each.true for each in found))

    def _runtime_error(self, file: Path, inputs: Inputs) -> float:
        try:
            got = self.sessions.run(file, feeds_for(self.last, inputs), self.cancel, "all")
        except RunError as error:
            if error.lacks_kernel:
                raise PasslensError(f"the repaired model cannot be verified, as {error}") from None
            return float("inf")
        return error_of(outputs_by_source_name(self.last, got), self._source(inputs))


def _input_sets(pair: Compilation, probed: Inputs | None) -> tuple[list[Inputs], list[Inputs]]:
    """Those to choose on, and those to report on."""
    calibration, given = pair.inputs.calibration[:MOST_SETS], pair.inputs.given
    if calibration and given is not None:
        return list(calibration), [given]
    if len(calibration) > 1:
        held = max(len(calibration) // HELD_OUT, 1)
        return list(calibration[:-held]), list(calibration[-held:])
    sets: list[Inputs] = [*filter(None, [probed]), *(calibration or [pair.input_values()])]
    return sets, sets


def _weight_bytes(graph: Graph) -> int:
    weights = {node.weight for node in graph.walk() if node.op == CONSTANT}
    return sum(each.desc.elements * each.desc.dtype.bits // 8 for each in weights)
