"""Checks a converted model against the framework that it came from, before any pass has a part in it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from compiler_core.adapters.protocols import Original, RunError
from compiler_core.adapters.steps import steps_of
from compiler_core.metadef import Value
from compiler_core.passes.graph.validate import Validate
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import CancelToken
from compiler_core.trace import Status, Step
from compiler_core.triage.engine import Engine
from compiler_core.triage.outputs import usual_tolerance
from compiler_core.triage.record_checks import RECORDING_RUNTIME
from compiler_core.triage.regions.values import TriageContext
from compiler_core.triage.report import INTERPRETER, Kind, Report, Unchecked
from compiler_core.triage.request import Abilities, TriageRequest

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

ADVICE = "The conversion is wrong, and none of the passes. Change these ops in the model, and report it."


def check_conversion(
    compilation: Compilation,
    original: Original,
    inputs: Mapping[str, Value],
    tolerance: float | None,
    cancel: CancelToken,
) -> Report:
    """At the source's own tolerance, which is finer than that of a compilation in half precision."""
    if (step := _checkable(compilation, inputs, cancel)) is None:
        return Report.of(None, (Unchecked(IMPORT, "the conversion, as its graph cannot be run"),))
    limit = usual_tolerance([step.graph]) if tolerance is None else tolerance
    context = TriageContext(compilation.registry, compilation.settings.seed, cancel, limit)
    request = TriageRequest(lambda: inputs, is_strict=tolerance is not None)

    def report_for(**given: Mapping[str, Value]) -> Report:
        return Engine([step], context, replace(request, **given), Abilities()).report()  # type: ignore[arg-type]

    names = [node.attrs["name"] for node in step.graph.output_nodes]
    try:
        outputs = original.run(inputs, cancel)
    except RunError as error:
        return Report.of(None, (Unchecked(IMPORT, f"the conversion, as the original does not run: {error}"),))
    expected = {name: outputs[name] for name in names if name in outputs}
    report, inner = report_for(expected=expected), None
    # The inner tensors say where it goes wrong, and also show what a saturated output hides.
    with suppress(RunError):
        records = {**original.record(step.graph, inputs, cancel), **(expected if report.culprit else {})}
        inner = report_for(recorded=records).culprit if records else None
    if culprit := inner or report.culprit:
        message = f"compared with {original.engine}, {(report.culprit or culprit).message}"
        message = message.replace(RECORDING_RUNTIME, "the original")
        culprit = replace(culprit, kind=Kind.UNEXPECTED_OUTPUT, message=message, advice=ADVICE)
        return Report.of(
            culprit, report.unchecked, tolerance=limit, engine=f"{INTERPRETER}, beside {original.engine}"
        )
    unchecked = report.unchecked
    if missing := [name for name in names if name not in outputs]:
        unchecked += (Unchecked(IMPORT, f"the conversion, as the original has no output {missing[0]}"),)
    notes = [each.replace("the outputs", "the converted model's outputs") for each in report.notes]
    notes = [each.replace("the expected ones", f"those of {original.engine}") for each in notes]
    return Report.of(None, unchecked, notes=tuple(notes))


def _checkable(compilation: Compilation, inputs: Mapping[str, Value], cancel: CancelToken) -> Step | None:
    """The whole model if it can run, as the original has no outputs where `--outputs` cuts it."""
    for graph in (compilation.source.graph, compilation.compiler.graph):
        [step] = steps_of([(IMPORT, graph)], compilation.registry, cancel)
        is_fed = all(node.attrs["name"] in inputs for node in graph.input_nodes)
        if is_fed and step.status is not Status.FAILED and all(node.outputs for node in step.graph.operators):
            return step
    return None


def after_conversion(conversion: Report, report: Report) -> Report:
    """The triage of the passes, with what the check of the conversion has to add."""
    unchecked = tuple(dict.fromkeys((*conversion.unchecked, *report.unchecked)))
    notes = tuple(dict.fromkeys((*conversion.notes, *report.notes)))
    if (culprit := report.culprit) and (culprit.step, culprit.kind) == (Validate.name, Kind.INVALID_GRAPH):
        report = replace(report, culprit=replace(culprit, step=IMPORT, advice=ADVICE))
    return replace(
        report, verdict=Report.of(report.culprit, unchecked).verdict, unchecked=unchecked, notes=notes
    )
