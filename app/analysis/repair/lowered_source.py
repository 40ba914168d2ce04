"""One model, rewritten by our passes and lowered as standard ONNX: the second half of a pair to repair."""

from dataclasses import replace

from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import DType, Graph
from compiler_core.onnx import export_model, import_model
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.precision.assign_precision import HALF_TYPES
from compiler_core.pipeline import IMPORT, resume
from compiler_core.support.errors import CancelToken, InvalidGraphError
from compiler_core.trace import Status
from compiler_core.triage.repair.in_half import in_half

from ...driver.compilation import Compilation
from ...loading.settings import Settings
from ...loading.sources import Source

ANY_ERROR = 1e9  # as an error budget: the repair chooses what to give back
FOR_ANY_DEVICE = "keep_slower_in_fp16"


def as_pair(compilation: Compilation, cancel: CancelToken) -> Compilation:
    """The compilation itself, if its steps are another compiler's."""
    if compilation.is_external:
        return compilation
    source, name = compilation.compiler.graph, compilation.context.options.precision
    given = compilation.source.as_given if source is compilation.source.graph else None
    stages = [ExternalStep(IMPORT, source, model=given), ExternalStep(name, _lowered(compilation, cancel))]
    kept = {
        each: getattr(compilation.settings, each) for each in ("inputs", "input_shape", "seed", "calibration")
    }
    settings = Settings(**kept, plugin=compilation.settings.plugin)
    return Compilation(
        replace(Source.of_stages(compilation.name, stages), ops=compilation.source.ops), settings
    )


def _lowered(compilation: Compilation, cancel: CancelToken) -> Graph:
    """With its sizes still open. Under int8 it is the QDQ form, from which runtimes make their kernels."""
    options = compilation.context.options
    is_int8 = options.precision == "int8"
    options = replace(options, disable=options.disable | {FOR_ANY_DEVICE}, error_budget=ANY_ERROR)
    context = replace(compilation.context, options=options, cancel=cancel)
    done = compilation.finished().steps[: compilation.trace.index(Quantize.name)]
    step = next(resume(done, compilation.passes[len(done) - 1 :], context)) if is_int8 else done[-1]
    if step.status in (Status.FAILED, Status.SKIPPED):
        raise InvalidGraphError(step.reason)
    half = (
        None if is_int8 or options.precision == "origin" else HALF_TYPES.get(options.precision, DType.FLOAT16)
    )
    graph = in_half(step.graph, half, context) if half else step.graph
    return import_model(export_model(graph, compilation.registry))
