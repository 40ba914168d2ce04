"""The search behind `reduce`.

Each candidate is written to files and triaged from them, so what is left behind is what was seen to fail.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from compiler_core.support.errors import CancelledError, Deadline, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.triage.reduce.cuts import Cutter, KeptValues, ReductionCase
from compiler_core.triage.reduce.ge_cuts import cut_dumps
from compiler_core.triage.reduce.search import regions, seeds_of, shrink
from compiler_core.triage.reduce.weights import Randomizer
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.report import Culprit, Kind, Report

from ...driver.compilation import Compilation
from ...driver.model_inputs import input_names
from ...loading.inputs import write_outputs
from ...loading.settings import Settings
from ...loading.sources import load_source
from ..triage import triage
from .files import INPUTS, model_of, settings_for, with_own_files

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
        self.compilation, self.culprit = compilation, culprit
        self.tolerance = report.tolerance if report.is_strict or culprit.kind is Kind.ROUNDING else None
        self.inputs, self.region = report.inputs, report.case
        self.scratch, self.progress, self.limit = scratch, progress, limit
        self.trace = compilation.trace
        position = self.trace.index(culprit.step)
        # Of several files, the two around the culprit's step are cut. A tool or our passes run again.
        self.is_pair = bool(compilation.source.stages) and position > 0
        self.steps = self.trace.steps[position - 1 : position + 1] if self.is_pair else self.trace.steps[:1]
        self.graph = self.steps[0].graph
        self.best: list[Path] = []  # the files of the last candidate that failed
        self.notes: list[str] = []
        self.option_folder = Path(tempfile.mkdtemp(dir=scratch))
        self._whole_settings = with_own_files(compilation, self.option_folder, self.notes)
        self.settings = self._whole_settings  # what the best candidate failed with
        self.case: ReductionCase | None = None
        self._share = 0.0

    def run(self, random_weights: bool) -> int:
        """How many operators are left."""
        if self.compilation.source.is_opaque:
            return self._cut_dumps(self.compilation.source.paths)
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
        if self.is_pair:
            return self._cut_pair()
        context = TriageContext(self.compilation.registry, self.compilation.settings.seed, self.limit)
        values = KeptValues(self.graph, context, self.compilation.input_values(self.inputs))
        cutters = [
            Cutter(values, keeps) for keeps in ([False, True] if self.compilation.open_sizes else [False])
        ]
        for region in regions(self.graph, seeds_of(self.graph, self.culprit.nodes)):
            if any(self._shrink(cutter, region) for cutter in cutters):
                return None
        return None

    def _cut_pair(self) -> None:
        inputs = self.compilation.input_values(self.inputs)
        whole = ReductionCase(tuple(step.graph for step in self.steps), inputs)
        any(self._fails(case) for case in (self.region, whole) if case)

    def _shrink(self, cutter: Cutter, region: Sequence[int]) -> bool:
        """Whether the region fails at all."""
        known: dict[tuple[int, ...], bool] = {}

        def fails(kept: Sequence[int]) -> bool:
            if tuple(kept) not in known:
                case = cutter.cut(kept)
                is_smaller = case is not None and (self.case is None or case.size < self.case.size)
                known[tuple(kept)] = case is not None and is_smaller and self._fails(case)
            return known[tuple(kept)]

        cutter.prepare(region)
        if not fails(region):
            return False
        shrink(region, fails)
        return True

    def _fails(self, case: ReductionCase) -> bool:
        self.limit.check()
        self._share += (0.9 - self._share) / 8  # how many trials it takes is not known
        best = f"; {self.case.size:,} are known to fail" if self.case else ""
        self.progress(self._share, f"Trying {case.size:,} of {len(self.graph.operators):,} operators{best}")
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        names = [step.name for step in self.steps] if self.is_pair else ["reduced"]
        names[0] = "before" if self.is_pair and names[1] != "before" else names[0]
        files = [folder / f"{name}.onnx" for name in names]
        try:
            models = [model_of(graph, self.compilation.registry) for graph in case.graphs]
        except PasslensError:  # ONNX cannot say it
            return False
        for file, model in zip(files, models, strict=True):
            file.write_bytes(model.SerializeToString())
        if case.inputs:
            write_outputs(folder / INPUTS, case.inputs)
        has_own_inputs = input_names(case.graphs[0]) == input_names(self.graph)
        settings = settings_for(self._whole_settings, has_own_inputs)
        if not self._shows_it(files, folder / INPUTS if case.inputs else None, settings):
            return False
        self.case = case
        return True

    def _shows_it(self, sources: list[Path], inputs: Path | None, settings: Settings) -> bool:
        """Triages these files. They become the best if they fail in the same way, and are deleted if not."""
        try:
            trial = Compilation(load_source(sources), replace(settings, inputs=inputs))
            trial.context = replace(trial.context, cancel=self.limit)
            found = triage(trial, tolerance=self.tolerance, cancel=self.limit).culprit
        except PasslensError:
            self.limit.check()  # a compilation that was stopped says so with this error
            found = None
        files, is_same = [*sources, *filter(None, [inputs])], found is not None and self._is_same(found)
        if is_same:
            self.best, files, self.settings = files, self.best, settings
        if files:
            shutil.rmtree(files[0].parent)
        return is_same

    def _is_same(self, found: Culprit) -> bool:
        """The place counts too, or a cut behind an overflow would pass for it, by its huge inputs."""
        wanted = self.culprit
        has_place = wanted.nodes and wanted.kind is not Kind.ROUNDING and not self.is_pair
        if has_place and set(wanted.nodes).isdisjoint(found.nodes):
            return False
        return (found.kind, found.step, found.rule) == (wanted.kind, wanted.step, wanted.rule)

    def _randomize(self, case: ReductionCase) -> str:
        """What became of it, in a sentence."""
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

    def _cut_dumps(self, paths: Sequence[Path]) -> int:
        self.progress(0, "Cutting the dumps")
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        texts = cut_dumps(paths, self.culprit)
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")
        self.limit.restart()
        if not self._shows_it([folder / name for name in texts], None, settings_for(self.settings, False)):
            raise PasslensError("this cannot be reduced: the edge's two ops do not disagree by themselves")
        self.graph = self.trace[self.culprit.step].graph
        self.notes.append("The weights are left out.")
        return 2
