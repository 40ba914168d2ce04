"""Accepts an output whose declared shape is the one that ONNX's own inference gives, though it never runs so.

    opset 18:  y: 4×4 = MaxPool(x: 5×5) {kernel: 2, strides: 2, pads: 1, ceil_mode: 1}

ONNX's inference counts a last window that starts in the padding, and runtimes leave it out. So `y` is 3×3,
and yet ONNX's checker demands that the file says 4×4.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..ir import UNKNOWN, Graph, Node, TensorDesc
from ..ir.dims import shapes_conflict, surely_differ
from ..metadef import Code, Diagnostic, InferenceError, Op, Registry, Severity, Site
from ..metadef.checks import check_edges
from ..metadef.validation import validate_graph
from ..ops import builtin_registry
from ..support.errors import CancelToken, UnsupportedError

_HINT = "The declaration is what ONNX's shape inference gives, which is off here. The computed shape holds."


def validate_source(graph: Graph, registry: Registry, cancel: CancelToken) -> tuple[Graph, list[Diagnostic]]:
    """`validate_graph`, with a warning for each such output. Its disputed sizes become `UNKNOWN`."""
    graph, found = validate_graph(graph, registry, cancel)
    refused = {x.node_id: x for x in found if x.code is Code.EDGE_MISMATCH and x.node_id in graph.outputs}
    if not refused:
        return graph, found
    by_onnx = validate_graph(graph, _following_onnx(registry), cancel)[0]
    excused = {x.id: _opened(x, graph) for x in graph.output_nodes if x.id in refused and _fits(x, by_onnx)}
    found = [
        replace(each, severity=Severity.WARNING, hint=_HINT) if each.node_id in excused else each
        for each in found
    ]
    return replace(graph, nodes={**graph.nodes, **excused}), found


def _fits(output: Node, graph: Graph) -> bool:
    descs = graph.input_descs(output)
    return descs[0] is not None and not any(check_edges(output, descs))


def _opened(output: Node, graph: Graph) -> Node:
    [declared], [computed] = output.declared, graph.input_descs(output)
    assert declared and computed
    pairs = zip(declared.dims, computed.dims, strict=False)
    shape = tuple(UNKNOWN if surely_differ(size, other) else size for size, other in pairs)
    return replace(output, declared=(declared.with_shape(shape if declared.rank == computed.rank else None),))


def _following_onnx(registry: Registry) -> Registry:
    """A plug-in's version of an op is left as it is: where that differs from ONNX, it is at fault."""
    builtin = {type(op) for op in builtin_registry().native.values() if op.inputs is None}
    return registry.extended(
        _with_onnx_shapes(type(op), registry) for op in registry.native.values() if type(op) in builtin
    )


def _with_onnx_shapes(native: type[Op], registry: Registry) -> type[Op]:
    class WithOnnxShapes(native):  # type: ignore[valid-type, misc]
        name = native.name or native.__name__

        def infer(self, site: Site, /, *inputs: Any) -> Sequence[TensorDesc | None]:
            result = super().infer(site, *inputs)
            ours: Sequence[TensorDesc | None] = [result] if isinstance(result, TensorDesc) else result
            if not site.node.bodies and (host := registry.on_host(site.node)):
                with suppress(InferenceError, UnsupportedError):
                    theirs: Any = host.op.infer(site, *site.inputs)
                    return list(map(_prefer_second, ours, theirs))
            return ours

    return WithOnnxShapes


def _prefer_second(ours: TensorDesc | None, theirs: TensorDesc | None) -> TensorDesc | None:
    """Only in a conflict, as ours knows more of symbolic sizes."""
    return theirs if ours and theirs and shapes_conflict(ours.shape, theirs.shape) else ours
