"""What `passlens.compile` gives: the driver's compilation, with all that can be done with one.

Each method imports its part when it is called, so that compiling does not load the page.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from .driver import compilation
from .loading.inputs import InputsLike, files_of
from .loading.overwriting import require_unread
from .loading.settings import PathLike
from .loading.torch_sources import for_triage

if TYPE_CHECKING:
    from .analysis.advisor.tuning import Tuning
    from .analysis.after_verdict import TriageReport
    from .analysis.generation import Generation


class Compilation(compilation.Compilation):
    def triage(
        self,
        inputs: InputsLike | None = None,
        expected: InputsLike | None = None,
        tolerance: float | None = None,
        tensors: InputsLike | None = None,
        repair: PathLike | None = None,
    ) -> TriageReport:
        """Names the step, rule, nodes and tensor that broke the numbers, if any did.

        `tensors` are inner tensors that another runtime has recorded, which is then the one to be checked.
        `repair` is where to write the model with the least undone that meets the tolerance. The report's
        `repair` tells how that went.
        """
        from .analysis.after_verdict import check_repair_path, with_repair
        from .analysis.triage import triage

        options = {"with_": self.settings.with_, "python": self.settings.python}
        if more := for_triage(self.source.paths, options):
            return self.of(self.source.paths, options | more).triage(
                inputs, expected, tolerance, tensors, repair
            )
        compilation = self if tensors is None else self.recompiled(tensors=tensors)
        path = None if repair is None else Path(repair)
        if path is not None:
            check_repair_path(path, [*compilation.files, *files_of(inputs), *files_of(expected)])
            if inputs is not None:  # a repair is for the compilation's own inputs
                compilation = compilation.recompiled(
                    inputs=compilation.input_values(inputs), input_shape=None
                )
        return with_repair(compilation, triage(compilation, inputs, expected, tolerance), path)

    def generation(self) -> Generation:
        """A decoder's time to its first token, and its tokens a second against the length of its cache."""
        from .analysis.generation import generation

        return generation(self)

    def tune(self, seconds: float = 60) -> Tuning:
        """Tries other options, and gives the fastest that stay within the error budget."""
        from .analysis.advisor.search import tune

        return tune(self, seconds)

    def report(self, path: PathLike) -> None:
        """Writes one HTML file that steps through the compilation offline. It holds no weights."""
        from .report import write_report

        require_unread(Path(path), self.files)
        self.finished()
        write_report(self, Path(path))

    def show(self, host: str = "127.0.0.1", port: int = 0, browser: bool = True) -> str:
        """Serves the page, and gives its address. A script waits here until Ctrl+C; a prompt does not."""
        from .server.showing import show

        return show(self, host, port, browser)
