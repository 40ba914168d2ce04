"""One model, lowered by our own passes into standard ONNX, as the second half of a pair to repair."""

from dataclasses import replace

from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import CONSTANT, Graph, Node, Weight
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import export_model, import_model
from compiler_core.passes.graph.fold_shapes import FoldShapes
from compiler_core.passes.graph.specialize import Specialize
from compiler_core.passes.int8.fuse_int8 import FuseInt8
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.pipeline import IMPORT, run_pipeline
from compiler_core.support.errors import CancelToken, InvalidGraphError
from compiler_core.trace import Status

from ...driver.compilation import Compilation
from ...loading.settings import Settings
from ...loading.sources import Source

ANY_ERROR = 1e9  # as an error budget: the repair chooses what to give back
NOT_FOR_A_FILE = (Specialize.name, FoldShapes.name, FuseInt8.name)  # sizes stay open, and int8 stays QDQ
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
    options = compilation.context.options
    last = {"int8": Quantize.name, "origin": compilation.compiler.exported}.get(
        options.precision, AssignPrecision.name
    )
    budget = ANY_ERROR if options.precision == "int8" else options.error_budget
    options = replace(options, disable=options.disable | {FOR_ANY_DEVICE}, error_budget=budget)
    context = replace(compilation.context, options=options, cancel=cancel)
    passes = [each for each in compilation.passes if each.name not in NOT_FOR_A_FILE]
    steps = run_pipeline(compilation.compiler.graph, passes, context, ())
    step = next(each for each in steps if each.name == last or each.status is Status.FAILED)
    if step.status is Status.FAILED:
        raise InvalidGraphError(f"{step.name} failed: {step.reason}")
    graph, _ = validate_graph(_as_declared(step.graph), compilation.registry)
    return import_model(export_model(graph, compilation.registry))


def _as_declared(graph: Graph) -> Graph:
    """With each lowered type as the tensor's own, which is all that ONNX can say."""

    def plain(node: Node) -> Node:
        attrs: dict[str, object] = {name: _as_declared(body) for name, body in node.bodies.items()}
        if node.op == CONSTANT and node.weight.desc.lowered_from:
            attrs["value"] = Weight.derive(
                replace(node.weight.desc, lowered_from=None), lambda x: x, [node.weight]
            )
        return replace(node, attrs={**node.attrs, **attrs}, outputs=None, declared=())

    return replace(graph, nodes={node.id: plain(node) for node in graph})
