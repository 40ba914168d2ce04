"""One model, rewritten by our passes and lowered as standard ONNX: the second half of a pair to repair."""

from dataclasses import replace

from compiler_core.adapters.steps import ExternalStep
from compiler_core.execute.examples import Examples
from compiler_core.ir import DType, Graph
from compiler_core.onnx import export_model, import_model
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.int8.scheme import BIASES
from compiler_core.passes.int8.speed import SLOWER
from compiler_core.passes.precision.assign_precision import HALF_TYPES
from compiler_core.pipeline import IMPORT, resume
from compiler_core.support.errors import CancelToken, InvalidGraphError
from compiler_core.trace import Status
from compiler_core.triage.repair.in_half import in_half

from ...driver.compilation import Compilation
from ...loading.model_source import Source
from ...loading.settings import SIZES, Settings
from .input_sets import InputSets

ANY_ERROR = 1e9  # as an error budget: the repair chooses what to give back
OF_A_PAIR = ("inputs", *SIZES, "seed", "plugin", "python", "provider")


def as_pair(compilation: Compilation, sets: InputSets, cancel: CancelToken) -> Compilation:
    """The compilation itself, if its steps are another compiler's."""
    if compilation.is_external:
        return compilation
    name = compilation.context.options.precision
    return paired_with(compilation, ExternalStep(name, _lowered(compilation, sets, cancel)))


def source_step(compilation: Compilation) -> ExternalStep:
    """With the user's own file, unless the graph has been cut out of that."""
    source, graph = compilation.source, compilation.compiler.graph
    given = source.stages[0].model if source.stages else source.as_given
    return ExternalStep(IMPORT, graph, model=given if graph is source.graph else None)


def paired_with(compilation: Compilation, second: ExternalStep) -> Compilation:
    """Its source beside another graph, for the same inputs and runtime."""
    source = Source.of_stages(compilation.name, [source_step(compilation), second])
    settings = Settings(**{each: getattr(compilation.settings, each) for each in OF_A_PAIR})
    return Compilation(replace(source, ops=compilation.source.ops), settings)


def _lowered(compilation: Compilation, sets: InputSets, cancel: CancelToken) -> Graph:
    """With its sizes still open. Under int8 it is the QDQ form, from which runtimes make their kernels."""
    options = compilation.context.options
    is_int8 = options.precision == "int8"
    # A MatMul's corrected bias is in an Add of its own, which would be wrong once the MatMul is restored.
    has_matmul = any(node.op == "MatMul" for node in compilation.compiler.graph)
    off = {SLOWER.name, BIASES.name} if has_matmul else {SLOWER.name}  # it is for any device
    options = replace(options, disable=options.disable | off, error_budget=ANY_ERROR)
    context = replace(compilation.context, options=options, cancel=cancel)
    if sets.held_out:
        context = replace(context, examples=lambda graph: Examples(tuple(map(dict, sets.seen))))
    done = compilation.finished().steps[: compilation.trace.index(Quantize.name)]
    step = next(resume(done, compilation.passes[len(done) - 1 :], context)) if is_int8 else done[-1]
    if step.status in (Status.FAILED, Status.SKIPPED):
        raise InvalidGraphError(step.reason)
    half = (
        None if is_int8 or options.precision == "origin" else HALF_TYPES.get(options.precision, DType.FLOAT16)
    )
    graph = in_half(step.graph, half, context) if half else step.graph
    return import_model(export_model(graph, compilation.registry))
