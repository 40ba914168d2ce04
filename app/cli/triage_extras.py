"""What `passlens triage` does after the verdict. Each part may fail, and the others still run."""

import sys
from pathlib import Path
from typing import Any

from compiler_core.adapters.recorded_kernels import KEEP_DTYPE
from compiler_core.support.progress import Progress
from compiler_core.support.text_files import atomic_path
from compiler_core.triage.findings import OF_PRECISION
from compiler_core.triage.report import Report

from ..analysis.after_verdict import is_repairable, keeping_the_verdict, ranked, without_ranking
from ..analysis.keep_dtype import find_keep_dtype
from ..analysis.reduce.reduction import reduce
from ..analysis.repair.repairing import repair
from ..analysis.repair.result import Repair
from ..driver.compilation import Compilation

HOW_TO_REPAIR = "--repair FIXED.onnx writes the model with the least undone that meets the tolerance."
HOW_TO_LIST = "For a node_block_list or nodes_to_exclude to paste, add --repair or --write-keep-dtype FILE."


class Extras:
    def __init__(self, compilation: Compilation, report: Report, progress: Progress) -> None:
        self._compilation, self._report, self._progress = compilation, report, progress
        self._is_of_precision = report.culprit is not None and report.culprit.kind in OF_PRECISION
        self._repair: Repair | None = None
        self.report = without_ranking(report)  # to print, which must not start measuring
        self.json: dict[str, Any] = {}
        self.lines: list[str] = []
        self.failures: list[str] = []
        self.falls_short = False  # the repair has not met the tolerance

    def rank(self, always: bool) -> None:
        if always or self._is_of_precision:
            self.report = self._report = ranked(self._report)

    def reduce(self, folder: Path, random_weights: bool) -> None:
        if not self._report.culprit:
            print("There is no culprit, so there is nothing to reduce.", file=sys.stderr)
            return
        with keeping_the_verdict(self.failures):
            done = reduce(self._compilation, self._report, folder, random_weights, self._progress)
            self.json["reduced"] = done.to_json()
            self.lines.append(done.summary)

    def repair(self, path: Path) -> None:
        with keeping_the_verdict(self.failures):
            done = self._searched(path)
            self.json["repair"], self.falls_short = done.to_json(), not done.meets

    def write_keep_dtype(self, path: Path, tolerance: float | None) -> None:
        """Our own passes are searched by compiling again. For another compiler's, the repair tells."""
        with keeping_the_verdict(self.failures):
            if self._compilation.settings.tensors is not None:  # no trial here says what that runtime does
                self.write_suggestion(KEEP_DTYPE, path)
                return
            if self._compilation.is_external:
                self._write_restored(path)
                return
            kept = find_keep_dtype(self._compilation, tolerance=tolerance, progress=self._progress)
            self.json["keep_dtype"] = kept.to_json()
            self.lines.append(kept.summary)
            if kept.meets:
                kept.write(path)

    def write_suggestion(self, option: str, path: Path) -> None:
        """A file for the device's own compiler."""
        if not (text := self._report.culprit and self._report.culprit.files.get(option)):
            print(f"Triage has no {option} to suggest, so {path} was not written.", file=sys.stderr)
            return
        with keeping_the_verdict(self.failures), atomic_path(path) as partial:
            partial.write_text(text, encoding="utf-8")
            self.lines.append(f"Wrote {path}.")

    def _write_restored(self, path: Path) -> None:
        done = self._repair or self._searched(None)
        self.json["keep_dtype"] = {key: value for key, value in done.to_json().items() if key != "path"}
        if done.meets:
            done.write(path)
            self.lines.append(f"Wrote {path}.")

    def _searched(self, path: Path | None) -> Repair:
        self._repair = repair(self._compilation, self._report, path, self._progress)
        self.lines.append(self._repair.summary)
        return self._repair

    def suggest_repair(self) -> None:
        if self._compilation.is_external and is_repairable(self._compilation, self._report):
            self.lines.append(HOW_TO_LIST if self._is_of_precision else HOW_TO_REPAIR)
