"""`reproduce.py`: a reduced case for another compiler's bug tracker, where nobody has passlens.

There are several ways to show a fault. Each is run, and the first that does show it is kept.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from compiler_core.adapters.onnx_tools.runtime import CPU, RUNTIME
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken
from compiler_core.triage.findings import OF_PRECISION
from compiler_core.triage.localise.recorded import ONE_ELEMENT
from compiler_core.triage.report import Culprit, Kind, Report, Verdict, verdict_of

from ...driver.compilation import Compilation
from ...loading.inputs import write_outputs
from ..triage import source_outputs
from . import script_parts as parts

SCRIPT, EXPECTED = "reproduce.py", "expected.npz"
SECONDS = 60  # for one run of it
SUBTLE = 1e-5  # the tolerance for a fault that is smaller than the usual one
NOT_SHOWN = f"There is no {SCRIPT}, as a plain run in ONNX Runtime does not show this; triage does."


@dataclass(frozen=True)
class Standalone:
    models: Sequence[str]  # the names of the files: one for a tool, two for a pair
    tool: str | None
    culprit: Culprit
    provider: str
    disabled: Sequence[str]
    tolerance: float
    reference: str = parts.UNOPTIMISED  # unless ONNX Runtime is wrong on the source too, or cannot run it
    by_node: bool = False
    compares_ends: bool = False

    @property
    def compares(self) -> bool:
        return verdict_of(self.culprit) is not Verdict.INVALID

    @property
    def text(self) -> str:
        constants = "".join(f"{name} = {value}\n" for name, value in self._constants())
        imports = "".join(f"import {name}\n" for name in self._modules())
        functions = [parts.RUN.format(more=self._session_options())] * (RUNTIME in self._modules())
        functions += [parts.RUN_BY_NODE] * self.by_node
        head = f"{parts.HEAD}{imports}\n{constants}\n{parts.START}"
        return "\n\n".join([head, *functions, "".join(self._body())])

    def _is_tool_crash(self) -> bool:
        return self.culprit.kind is Kind.CRASH and self.tool in parts.OPTIMIZE

    def _modules(self) -> list[str]:
        if self.tool == RUNTIME:
            return [*["onnx.reference"] * (self.reference == parts.FROM_ONNX), RUNTIME]
        tool = {"onnxscript": "onnxscript.optimizer"}.get(self.tool or "", self.tool)
        return ["onnx", *[RUNTIME] * (not self._is_tool_crash()), *filter(None, [tool])]

    def _constants(self) -> Iterator[tuple[str, str]]:
        """All that comes from the user goes through `ascii`, and so stays text."""
        yield "ABOUT", ascii(f"{Report.of(self.culprit).headline}: {self.culprit.message}")
        yield from zip(("MODEL", "AFTER"), map(ascii, self.models), strict=False)
        yield "MODULES", f"[np, {', '.join(name.partition('.')[0] for name in self._modules())}]"
        if RUNTIME in self._modules():
            yield "PROVIDER", ascii(self.provider)
        if self._session_options() or self.tool in ("onnxoptimizer", "onnxslim"):
            yield "DISABLED", ascii(list(self.disabled))
        if self.compares:
            is_rounding = self.culprit.kind is Kind.ROUNDING
            yield "TOLERANCE", f"{self.tolerance:g}  # for the relative Euclidean distance"
            yield "ONE_ELEMENT", "np.inf" if is_rounding else f"{ONE_ELEMENT} * TOLERANCE"

    def _session_options(self) -> str:
        return ", disabled_optimizers=set(DISABLED)" if self.disabled and self.tool == RUNTIME else ""

    def _body(self) -> Iterator[str]:
        if self.compares:
            yield self.reference
        yield parts.OPTIMIZE.get(self.tool or "", "")
        if self.compares_ends:
            yield "after = onnx.load(AFTER)\n" * (not self.tool) + f"\n\n{parts.COMPARE_ENDS}"
        if not self._is_tool_crash():
            yield f"actual = {self._actual()}\n"
        if self.compares:
            yield parts.COMPARE
        elif self.tool != RUNTIME and not self._is_tool_crash():
            yield f"onnx.checker.check_model({'after' if self.tool else 'AFTER'}, full_check=True)\n"
        yield parts.PASSED

    def _actual(self) -> str:
        if self.tool == RUNTIME:
            level = "DISABLE_ALL" if self.culprit.step == IMPORT else f"ENABLE_{self.culprit.step.upper()}"
            return f"run(MODEL, {'ORT_' + level!a})"
        if self.tool:
            return "run(after.SerializeToString())"
        return "run_node_by_node(AFTER)" if self.by_node else 'run(AFTER, "ORT_ENABLE_ALL")'

    def variants(self) -> Iterator["Standalone"]:
        """The most convincing first."""
        is_own_reference = self.tool == RUNTIME and self.culprit.step == IMPORT
        yield from [] if is_own_reference and self.compares else [self]
        if not self.compares:
            return
        if not self.tool and self.culprit.kind in OF_PRECISION:
            yield replace(self, by_node=True)
        if self.tool != RUNTIME and self.culprit.kind is Kind.DESCRIPTOR_MISMATCH:
            yield replace(self, compares_ends=True)
        yield replace(self, reference=parts.FROM_FILE)
        if self.culprit.kind in (Kind.WRONG_REWRITE, Kind.KERNEL):
            reference = parts.FROM_FILE if is_own_reference else self.reference
            yield replace(self, reference=reference, tolerance=min(self.tolerance, SUBTLE))
        if is_own_reference:  # our interpreter leaves rare ops to ONNX Runtime, and so shares its fault
            yield replace(self, reference=parts.FROM_ONNX)


def write_standalone(trial: Compilation, report: Report, folder: Path, cancel: CancelToken) -> list[Path]:
    """`trial` is the reduced case in `folder`, and `report` its triage. No files, if no script shows it."""
    assert report.culprit and report.tolerance is not None
    settings, runtime = trial.settings, trial.compiler.runtime
    models, provider = [path.name for path in trial.source.paths], runtime.provider if runtime else CPU
    first = Standalone(
        models, settings.with_, report.culprit, provider, sorted(settings.disabled), report.tolerance
    )
    for each in first.variants():
        cancel.check()
        (folder / SCRIPT).write_text(each.text, "ascii")
        reads_expected = each.reference == parts.FROM_FILE
        if reads_expected:
            write_outputs(
                folder / EXPECTED, source_outputs(trial, trial.steps[0], trial.input_values(), cancel)
            )
        if _shows(each, folder / SCRIPT, str(settings.python or sys.executable)):
            return [*[folder / EXPECTED] * reads_expected, folder / SCRIPT]
    return []


def _shows(standalone: Standalone, script: Path, python: str) -> bool:
    try:
        run = subprocess.run([python, script], capture_output=True, timeout=SECONDS, stdin=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        return standalone.culprit.kind is Kind.CRASH  # a tool that hangs
    if standalone.compares:
        return b"FAILED: " in run.stderr
    return run.returncode != 0 and b"ModuleNotFoundError" not in run.stderr
