"""The search behind `reduce`. What is cut depends on who is at fault.

the user's runtime, by its records    the guilty region, with its recorded inputs and result
ONNX Runtime, on another's graph      that graph alone, which then runs `--with onnxruntime`
whoever wrote a pair's second file    the guilty region of both files
a tool, or our own passes             the source, on which they run again
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from onnx import ModelProto

from compiler_core.adapters.onnx_tools.levels import RuntimeCapture
from compiler_core.adapters.onnx_tools.model_files import ModelFile
from compiler_core.adapters.onnx_tools.optimizers import OptimizerCapture
from compiler_core.adapters.onnx_tools.runtime import RUNTIME
from compiler_core.adapters.protocols import Capture
from compiler_core.ir import Graph, Ref
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import read_model
from compiler_core.support.errors import CancelledError, Deadline, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.trace import Step
from compiler_core.triage.reduce.cuts import Cutter, KeptValues, ReductionCase
from compiler_core.triage.reduce.ge_cuts import cut_dumps
from compiler_core.triage.reduce.search import regions, seeds_of, shrink
from compiler_core.triage.reduce.weights import Randomizer
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.report import Culprit, Kind, Report
from compiler_core.triage.request import Inputs

from ...driver.compilation import Compilation
from ...driver.model_inputs import input_names
from ...loading.inputs import check_inputs
from .files import model_of, settings_for, with_own_files, without_notes
from .trials import Setup, Trial, run_trial, written

ALONE = ("reduced",)  # the name of a graph's file
ATTEMPTS = 3  # with random weights


class PhaseDeadline(Deadline):
    """The time for each phase of a reduction, which keeps what it has when that runs out."""

    @contextmanager
    def allowing(self, notes: list[str], note: str) -> Iterator[None]:
        """Starts the clock. Only the caller's cancelling gets out of the block."""
        self.restart()
        try:
            yield
        except CancelledError:
            self.parent.check()
            notes.append(f"The time of {self.seconds:g} s ran out, so {note}.")


def _file_of(capture: Capture | None) -> ModelFile | None:
    return capture.source if isinstance(capture, RuntimeCapture | OptimizerCapture) else None


class Reducer:
    def __init__(
        self,
        compilation: Compilation,
        culprit: Culprit,
        report: Report,
        scratch: Path,
        progress: Progress,
        limit: PhaseDeadline,
    ) -> None:
        self.compilation, self.culprit, self.report = compilation, culprit, report
        self.scratch, self.progress, self.limit = scratch, progress, limit
        self.graph = compilation.compiler.graph  # the one that is cut
        self.notes: list[str] = []
        self.option_folder = Path(tempfile.mkdtemp(dir=scratch))
        settings = settings_for(with_own_files(compilation, self.option_folder, self.notes))
        tolerance = report.tolerance if report.is_strict or culprit.kind is Kind.ROUNDING else None
        self._setup = Setup(ALONE, settings, tolerance, self._is_same)
        self.case: ReductionCase | None = None  # the last candidate that failed,
        self.best: Trial | None = None  # and its trial
        self._file: ModelFile | None = None  # of the graph that is cut, if another tool reads it
        self._latest: Report | None = None
        self._share = 0.0

    def run(self, random_weights: bool) -> int:
        """How many operators are left."""
        if self.compilation.source.is_opaque:
            return self._cut_dumps()
        earlier = len(self.notes)
        with self.limit.allowing(self.notes, "a smaller graph may fail too"):
            self._search()
        if self.case is None:
            why = (
                f"within {self.limit.seconds:g} s"
                if len(self.notes) > earlier
                else "once it is written to a file of its own"
            )
            raise PasslensError(f"this cannot be reduced: no part of the graph fails in the same way {why}")
        if random_weights:
            with self.limit.allowing(self.notes, "the real weights are kept"):
                self.notes.append(self._randomize(self.case))
        return self.case.size

    def _search(self) -> None:
        self.progress(0, "Capturing the tensors around the culprit")
        compilation, region = self.compilation, self.report.case
        if compilation.settings.tensors is not None and region and region.recorded:
            return self._cut_records(region)
        trace, inputs = compilation.finished(), compilation.input_values(self.report.inputs)
        position = trace.index(self.culprit.step)
        step, self.graph = trace.steps[position], trace.steps[0].graph
        if self.culprit.kind is Kind.KERNEL and compilation.settings.with_ != RUNTIME:
            self._cut_for_runtime(step, compilation.compiler.taken_by(step, inputs))
        elif compilation.source.stages and position:
            self._cut_pair(position, ReductionCase((trace.steps[position - 1].graph, step.graph), inputs))
        elif not self._cut_region(region):
            self._file = _file_of(compilation.compiler.capture)
            self._cut(self.graph, inputs, seeds_of(self.graph, self.culprit.nodes))
        return self._feed_probes()

    def _cut_region(self, region: ReductionCase | None) -> bool:
        """A tool may do the same to the guilty region alone, whose inputs may be probes or a loop's."""
        if not (region and region.size and self._fails(ReductionCase(region.graphs[:1], region.inputs))):
            return False
        cutter = Cutter(self._values(region.graphs[0], region.inputs))
        shrink([node.id for node in cutter.graph.operators], partial(self._is_smaller_failure, cutter))
        return True

    def _cut_records(self, region: ReductionCase) -> None:
        settings = replace(self._setup.settings, with_=None, python=None, provider=None, disable=None)
        self._setup = replace(self._setup, settings=settings, is_same=lambda x: x.kind is self.culprit.kind)
        self._fails_at_some_tolerance(region)

    def _cut_for_runtime(self, step: Step, inputs: Inputs) -> None:
        """If its optimiser is at fault, that is a wrong rewrite once its levels are steps."""

        def is_same(found: Culprit) -> bool:
            rules = self.culprit.rules
            return set(found.rules) == set(rules) if rules else found.kind is Kind.KERNEL

        executor, names = self.compilation.compiler.executor, step.file_names or {}
        if not (found := executor and executor.optimiser(step.name)):
            return
        settings = replace(self._setup.settings, with_=RUNTIME, disable=None)
        self._setup = replace(self._setup, settings=settings, is_same=is_same)
        self.graph, self._file = found[0], _file_of(found[1])  # with the names of its own file
        guilty = {names.get(Ref(id)) for id in seeds_of(step.graph, self.culprit.nodes)}
        seeds = [node.id for node in self.graph.operators if guilty.intersection(node.tensor_names)]
        fed = {
            names[Ref(x.id)]: inputs[x.attrs["name"]] for x in step.graph.input_nodes if Ref(x.id) in names
        }
        self._cut(self.graph, check_inputs(self.graph, fed, set(fed)), seeds)

    def _cut_pair(self, position: int, whole: ReductionCase) -> None:
        after = self.culprit.step
        names = ("source" if after == "before" else "before", after)
        self._setup, self.graph = replace(self._setup, names=names), whole.graphs[0]
        region = self.report.case
        if not (region and not region.recorded and self._fails_at_some_tolerance(region)):
            self._keep_whole(whole, self.compilation.source.paths[position - 1 : position + 1])

    def _keep_whole(self, whole: ReductionCase, paths: Sequence[Path]) -> None:
        """The files themselves come first. They may be malformed, which no graph of ours can be."""
        models = [read_model(path) for path in paths if path.is_file()]
        files = (
            written(models, whole, self._setup.names, self.scratch)
            if len(models) == len(whole.graphs)
            else []
        )
        if self._shows_it(files, self._setup) or self._fails(whole):
            self.case = whole
            self.notes.append("No part of it fails alone, so the model is whole.")

    def _fails_at_some_tolerance(self, region: ReductionCase) -> bool:
        """Rounding adds up over many regions, and even the worst may be within the tolerance."""
        if self._fails(region):
            return True
        setup, apart = self._setup, self._latest.distance if self._latest else None
        if self.culprit.kind not in (Kind.ROUNDING, Kind.KERNEL) or not apart or not apart < math.inf:
            return False
        self._setup = replace(setup, tolerance=float(f"{apart / 2:.1g}"))
        if not self._fails(region):
            self._setup = setup
            return False
        self.notes.append(
            f"Alone, this region is only {apart:.2g} off, so the command has a tolerance of "
            f"{self._setup.tolerance:g} in place of {self.report.tolerance:g}."
        )
        return True

    def _values(self, graph: Graph, inputs: Inputs) -> KeptValues:
        context = TriageContext(self.compilation.registry, self.compilation.settings.seed, self.limit)
        return KeptValues(validate_graph(graph, context.registry)[0], context, inputs)

    def _cut(self, graph: Graph, inputs: Inputs, seeds: Sequence[int]) -> None:
        values = self._values(graph, inputs)
        cutters = [Cutter(values), *[Cutter(values, keeps_symbols=True)] * bool(self.compilation.open_sizes)]
        is_cut = any(self._shrink(cutter, region) for region in regions(graph, seeds) for cutter in cutters)
        if self._file and not is_cut:
            self._keep_whole(ReductionCase((graph,), inputs), [self._file.path])

    def _feed_probes(self) -> None:
        """If triage had to make up other inputs to show it, those are the ones to hand on."""
        if self.case and self.best and self.best.compilation.is_external and self.best.report.inputs:
            self._fails(replace(self.case, inputs=self.best.report.inputs))

    def _shrink(self, cutter: Cutter, region: Sequence[int]) -> bool:
        """Whether the region fails at all."""
        fails = cache(partial(self._is_smaller_failure, cutter))
        if not fails(tuple(region)):
            return False
        shrink(region, lambda kept: fails(tuple(kept)))
        return True

    def _is_smaller_failure(self, cutter: Cutter, kept: Sequence[int]) -> bool:
        cutter.prepare(kept)
        case = cutter.cut(kept)
        return case is not None and (self.case is None or case.size < self.case.size) and self._fails(case)

    def _fails(self, case: ReductionCase) -> bool:
        self.limit.check()
        self._share += (0.9 - self._share) / 8  # how many trials it takes is not known
        best = f"; {self.case.size:,} are known to fail" if self.case else ""
        self.progress(self._share, f"Trying {case.size:,} of {len(self.graph.operators):,} operators{best}")
        setup = self._setup
        if input_names(case.graphs[0]) != input_names(self.graph):
            setup = replace(setup, settings=replace(setup.settings, calibration=None))
        try:
            models = [self._model_of(graph) for graph in case.graphs]
        except PasslensError:  # ONNX cannot say it
            return False
        if not self._shows_it(written(models, case, setup.names, self.scratch), setup):
            return False
        self.case = case
        return True

    def _model_of(self, graph: Graph) -> ModelProto:
        """Another tool's bug may depend on how the user's file says a thing, so its protos are kept."""
        if self._file is None:
            return model_of(graph, self.compilation.registry)
        part = self._file.part(graph)  # whose file lasts as long as it does
        return without_notes(read_model(part.path))

    def _shows_it(self, files: Sequence[Path], setup: Setup) -> bool:
        """These files become the best if they fail in the same way, and are deleted if not."""
        trial = run_trial(files, setup, self.limit) if files else None
        self._latest, fails = trial.report if trial else None, trial is not None and trial.fails
        if fails:
            self.best, trial = trial, self.best
        if trial:
            trial.discard()
        return fails

    def _is_same(self, found: Culprit) -> bool:
        """The place counts too, or a cut behind an overflow would pass for it, by its huge inputs."""
        wanted = self.culprit
        has_place = wanted.nodes and wanted.kind is not Kind.ROUNDING and self._setup.names == ALONE
        if has_place and set(wanted.nodes).isdisjoint(found.nodes):
            return False
        return (found.kind, found.step, found.rule) == (wanted.kind, wanted.step, wanted.rule)

    def _randomize(self, case: ReductionCase) -> str:
        """What became of it, in a sentence."""
        if case.recorded:
            return "The real weights are kept, as the recorded result was computed with them."
        self._file = None  # its protos hold the real weights
        for seed in range(ATTEMPTS):
            randomizer = Randomizer(seed)
            candidate = randomizer.case(case)
            if not randomizer.count:
                return "There are no weights to replace."
            if not randomizer.is_shared:
                return (
                    "The real weights are kept: the two graphs hold different ones, which may be the fault."
                )
            if self._fails(candidate):
                return "The weights are random. Scalars, sizes, indices and the inputs are the real ones."
        return (
            f"The real weights are kept: it did not fail in the same way with random ones ({ATTEMPTS} sets)."
        )

    def _cut_dumps(self) -> int:
        self.progress(0, "Cutting the dumps")
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        texts = cut_dumps(self.compilation.compiler.source.stages, self.culprit)
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")
        self.limit.restart()
        if not self._shows_it([folder / name for name in texts], self._setup):
            raise PasslensError("this cannot be reduced: the edge's two ops do not disagree by themselves")
        self.graph = self.compilation.trace[self.culprit.step].graph
        self.notes.append("The weights are left out.")
        return 2
