"""The Precision tab's jobs, and the results that it keeps."""

from __future__ import annotations

import threading
from functools import partial

from cachetools import LRUCache

from compiler_core.ir import Node
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.trace import Status, Step
from compiler_core.triage.precision.single_node import Closeup, run_alone
from compiler_core.triage.precision.tensor_errors import StepErrors, compute_alike, measure

from ...analysis.keep_dtype import KeepDtypeResult, baseline_of, find_keep_dtype
from ...driver.compilation import Compilation
from ...session.job_store import BackgroundJob, JobStore

MOST_CLOSEUPS = 32


class Measurements:
    """Requests read its results while they are being found."""

    def __init__(self, compilation: Compilation) -> None:
        self.steps: dict[str, StepErrors | str] = {}  # a string says why a step cannot be run
        self.wanted = ""  # the step in view, which is measured next
        self.measuring: BackgroundJob[None] | None = None
        self.searching: BackgroundJob[KeepDtypeResult] | None = None
        self._closeups: LRUCache[tuple[str, int], BackgroundJob[list[Closeup]]] = LRUCache(MOST_CLOSEUPS)
        self._compilation = compilation
        self._lock = threading.Lock()

    def measurement(self, step: str) -> StepErrors | None:
        found = self.steps.get(step)
        return found if isinstance(found, StepErrors) else None

    def closeup(self, step: Step, node: Node) -> BackgroundJob[list[Closeup]] | None:
        with self._lock:
            return self._closeups.get((step.name, node.id))

    def start_measuring(self) -> None:
        with self._lock:
            if not (self.measuring and self.measuring.is_running):
                self.measuring = BackgroundJob(self._measure)

    def start_search(self, tolerance: float) -> None:
        with self._lock:
            if self.searching:
                self.searching.cancel()
            search = partial(find_keep_dtype, self._compilation, tolerance=tolerance)
            self.searching = BackgroundJob(lambda cancel, progress: search(progress=progress, cancel=cancel))

    def start_closeup(self, step: Step, node: Node, again: bool = False) -> None:
        """It cancels the one before, which nobody is looking at any more."""
        compilation = self._compilation
        with self._lock:
            if (step.name, node.id) in self._closeups and not again:
                return
            for key in [key for key, job in self._closeups.items() if job.is_running]:
                self._closeups.pop(key).cancel()
            self._closeups[step.name, node.id] = BackgroundJob(
                lambda cancel, progress: run_alone(
                    baseline_of(compilation), step.graph, node, cancel, progress
                )
            )

    def cancel(self) -> None:
        with self._lock:
            for job in filter(None, (self.measuring, self.searching, *self._closeups.values())):
                job.cancel()

    def _measure(self, cancel: CancelToken, progress: Progress) -> None:
        """Steps that compute alike share one run. The step in view comes first, and then the latest."""
        baseline = baseline_of(self._compilation)
        groups: list[list[Step]] = []
        for step in self._compilation.steps:
            if step.status is Status.SKIPPED:
                self.steps[step.name] = step.reason
            elif groups and compute_alike(groups[-1][0].graph, step.graph):
                groups[-1].append(step)
            else:
                groups.append([step])

        def report(share: float, node: str) -> None:
            progress((len(groups) - len(waiting) - 1 + share) / len(groups), f"Measuring {group[0].name}")

        waiting = [group for group in groups if group[0].name not in self.steps]
        while waiting:
            in_view = (i for i, group in enumerate(waiting) if any(s.name == self.wanted for s in group))
            group = waiting.pop(next(in_view, -1))
            try:
                found: StepErrors | str = measure(baseline, group[0].graph, cancel, report)
            except PasslensError as error:
                found = str(error)
            self.steps |= {step.name: found for step in group}


measurements_of = JobStore(lambda page: Measurements(page.compilation)).of
