"""Tries a candidate of a reduction.

Each is written to files and triaged from them, so what is left behind is what was seen to fail.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.triage.reduce.cuts import ReductionCase
from compiler_core.triage.report import Culprit, Report

from ...driver.compilation import Compilation
from ...loading.inputs import write_outputs
from ...loading.settings import Settings
from ...loading.sources import load_source
from ..triage import triage
from .files import VALUE_FILES


@dataclass(frozen=True)
class Setup:
    """How a candidate is triaged, and what counts as the same failure."""

    names: Sequence[str]  # of its graphs' files
    settings: Settings
    tolerance: float | None
    is_same: Callable[[Culprit], bool]


@dataclass(frozen=True)
class Trial:
    files: Sequence[Path]  # in a folder of their own
    setup: Setup
    compilation: Compilation
    report: Report

    @property
    def fails(self) -> bool:
        return self.report.culprit is not None and self.setup.is_same(self.report.culprit)

    def discard(self) -> None:
        shutil.rmtree(self.files[0].parent)


def written(
    models: Sequence[ModelProto], case: ReductionCase, names: Sequence[str], scratch: Path
) -> list[Path]:
    """The models, and the values of the case, in a new folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    files = [folder / f"{name}.onnx" for name in names]
    for file, model in zip(files, models, strict=True):
        file.write_bytes(model.SerializeToString())
    for name, values in zip(VALUE_FILES, (case.inputs, case.recorded), strict=True):
        if values:
            files.append(folder / name)
            write_outputs(files[-1], values)
    return files


def run_trial(files: Sequence[Path], setup: Setup, cancel: CancelToken) -> Trial | None:
    """None if they cannot be triaged."""
    values = {VALUE_FILES[file.name]: file for file in files if file.name in VALUE_FILES}
    try:
        source = load_source([file for file in files if file.name not in VALUE_FILES])
        compilation = Compilation(source, replace(setup.settings, **values))  # type: ignore[arg-type]
        compilation.context = replace(compilation.context, cancel=cancel)
        return Trial(files, setup, compilation, triage(compilation, tolerance=setup.tolerance, cancel=cancel))
    except PasslensError:
        cancel.check()  # a compilation that was stopped says so with this error
        shutil.rmtree(files[0].parent)
        return None
