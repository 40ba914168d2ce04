"""Reduces the fault of a program that only its framework can run, to a script that needs only that."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from compiler_core.adapters.protocols import WholeProgram
from compiler_core.ir import Graph
from compiler_core.support.errors import CancelledError, CancelToken, Deadline, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.triage.programs.checks import trial_of
from compiler_core.triage.reduce.search import regions, seeds_of, shrink
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.report import Culprit, Report

EXCERPT = "repro.py"


@dataclass
class ExcerptReducer:
    program: WholeProgram
    source: Graph
    report: Report
    context: TriageContext
    scratch: Path
    progress: Progress

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self.best: Sequence[int] = ()
        self._folder, self._trials = self.scratch, 0  # of the best

    def run(self, random_weights: bool, seconds: float) -> list[Path]:
        """Gives the files. The time counts from the first part that fails."""
        assert self.report.culprit
        cancel = self.context.cancel
        parts = regions(self.source, seeds_of(self.source, self.report.culprit.nodes))
        if not any(self._fails(part, cancel) for part in parts):
            raise PasslensError("no part of one graph fails in the same way, so there is no smaller script")
        deadline = Deadline(seconds, cancel)
        with suppress(CancelledError):
            shrink(self.best, lambda part: self._fails(part, deadline))
        cancel.check()
        if random_weights and not self._fails(self.best, cancel, random_weights=True):
            self.notes.append("It does not fail with random weights, so it holds the real ones.")
        if not self.program.fails_alone(self._folder / EXCERPT, cancel):
            self.notes.append(
                f"{EXCERPT} passes when it is run alone; only `passlens triage` shows its fault."
            )
        return sorted(each for each in self._folder.iterdir() if each.is_file())

    def _fails(self, ids: Sequence[int], cancel: CancelToken, random_weights: bool = False) -> bool:
        self._trials += 1
        self.progress(0.5, f"Compiling {len(ids):,} of {len(self.source.operators):,} operators")
        folder = self.scratch / str(self._trials)
        folder.mkdir()
        try:
            part = self.program.excerpt(ids, folder / EXCERPT, self.context.tolerance, random_weights, cancel)
        except PasslensError:  # such as a part that has no gradient
            return False
        trial = trial_of(part, self.context, self.report.is_strict, cancel)
        if is_same := trial.culprit is not None and self._is_same(trial.culprit, trial.fired):
            self.best, self._folder = ids, folder
        return is_same

    def _is_same(self, found: Culprit, suspects: Sequence[str]) -> bool:
        culprit = self.report.culprit
        assert culprit
        return (
            culprit.rule in suspects
            if culprit.rule
            else (found.kind, found.step) == (culprit.kind, culprit.step)
        )
