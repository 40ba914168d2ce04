"""The six checks, in order: op known, input count, input descriptors, attributes, inference, edges.

Validation collects every independent failure and never raises. A node that fails has no descriptors,
and the nodes after it are "not inferred": they are checked as far as they can be, and not blamed.
"""

from collections.abc import Sequence

from ..ir import CONSTANT, Graph, Node, TensorDesc
from ..ir.graph import input_descs
from ..ir.handles import IN_PLACE, opened
from ..support.copying import replace
from ..support.errors import CancelledError, CancelToken, UnsupportedError
from ..support.source_lines import describe_exception
from . import checks
from .changed_defaults import check_defaults
from .diagnostics import Code, Diagnostic, Severity
from .inference import Outputs, infer
from .memo import can_remember, current_memo, is_shareable, signature
from .op import BodyFailedError, InferenceError
from .registry import MetaDef, Registry


def validate_graph(
    graph: Graph, registry: Registry, cancel: CancelToken | None = None
) -> tuple[Graph, list[Diagnostic]]:
    """The graph with its descriptors inferred, and what is wrong with it."""
    nodes: dict[int, Node] = {}
    diagnostics: list[Diagnostic] = []
    for node in graph:
        if cancel:
            cancel.check()
        nodes[node.id], found = validate_node(node, input_descs(node, nodes), registry)
        diagnostics += found
    return replace(graph, nodes=nodes), diagnostics


def validate_node(
    node: Node, inputs: Sequence[TensorDesc | None], registry: Registry
) -> tuple[Node, list[Diagnostic]]:
    """The node with its outputs inferred (the same object if nothing is new), and what is wrong with it."""
    metadef = registry.find(node.op, node.opset)
    if metadef is None:
        return replace(node, outputs=None), [checks.unknown_op(node, registry)]
    memo = current_memo()
    if memo is None or not can_remember(node, metadef, inputs):
        return _validate(node, metadef, inputs, registry)
    if node.op == CONSTANT:
        outputs: Outputs | None = (node.weight.desc,)
    elif (outputs := memo.get(key := signature(node, metadef, inputs))) is None:
        node, found = _validate(node, metadef, inputs, registry)
        if not found and node.outputs is not None and is_shareable(node, inputs, node.outputs):
            memo[key] = node.outputs
        return node, found
    if node.outputs is not outputs and not same_outputs(node.outputs, outputs):
        node = replace(node, outputs=outputs)
    return node, list(checks.check_edges(node, inputs)) if node.declared else []


def _validate(
    node: Node, metadef: MetaDef, inputs: Sequence[TensorDesc | None], registry: Registry
) -> tuple[Node, list[Diagnostic]]:
    found = list(checks.check_counts(node, metadef))
    if not found:
        seen = [opened(desc) for desc in inputs] if IN_PLACE in node.attrs else inputs
        found += checks.check_inputs(node, metadef, seen)
    found += checks.check_attributes(node, metadef)
    if found or any(ref and desc is None for ref, desc in zip(node.inputs, inputs, strict=True)):
        node = replace(node, outputs=None)
    else:
        node, found = _infer(node, metadef, inputs, registry)
        if node.declared:
            found += checks.check_edges(node, inputs)
    found += check_defaults(node, metadef.schema, metadef.op.attributes, inputs)
    return node, [*found, *checks.check_deprecations(node, metadef)]


def _infer(
    node: Node, metadef: MetaDef, inputs: Sequence[TensorDesc | None], registry: Registry
) -> tuple[Node, list[Diagnostic]]:
    bodies: dict[str, tuple[Graph, list[Diagnostic]]] = {}

    def infer_body(name: str, inputs: Sequence[TensorDesc]) -> list[TensorDesc]:
        body, inner = bodies[name] = validate_graph(_bind(node.attrs[name], name, inputs), registry)
        if failure := next((each for each in inner if each.is_error), None):
            raise BodyFailedError(f"{failure.node}: {failure.message}")
        return [body.desc(ref) for ref in body.results]

    def warn(message: str) -> None:
        found.append(checks.problem(Code.RUNTIME_RISK, node, message, severity=Severity.WARNING))

    found: list[Diagnostic] = []
    site = metadef.site(node, inputs)
    site.infer_body, site.warn = infer_body, warn
    outputs = None
    try:
        outputs = infer(metadef, site, registry)
    except BodyFailedError:
        pass
    except CancelledError:
        raise
    except Exception as error:
        found.append(_inference_failure(node, inputs, error))
    if bodies:
        node = node.with_attrs(**{name: body for name, (body, _) in bodies.items()})
        found += [each for _, inner in bodies.values() for each in inner]
    return (node if same_outputs(node.outputs, outputs) else replace(node, outputs=outputs)), found


def _bind(body: Graph, name: str, inputs: Sequence[TensorDesc]) -> Graph:
    if len(inputs) != len(body.inputs):
        message = f"{name} takes {len(body.inputs)} inputs but is given {len(inputs)}"
        raise InferenceError(message, where=name, expected=len(inputs), actual=len(body.inputs))
    bound = {id: body[id].with_attrs(desc=desc) for id, desc in zip(body.inputs, inputs, strict=True)}
    return replace(body, nodes={**body.nodes, **bound})


def _inference_failure(node: Node, inputs: Sequence[TensorDesc | None], error: Exception) -> Diagnostic:
    given = f"Its inputs are {', '.join(str(desc) for desc in inputs if desc) or 'none'}."
    if not isinstance(error, InferenceError):
        message = f"the inferer of {node.op} raised {describe_exception(error)}"
        message = str(error) if isinstance(error, UnsupportedError) else message
        return checks.problem(Code.INFERENCE_FAILED, node, message, hint=given)
    details = {"where": error.where, "expected": error.expected, "actual": error.actual}
    return checks.problem(
        Code.INFERENCE_FAILED, node, f"{node.op}: {error}", hint=error.hint or given, **details
    )


def same_outputs(a: Sequence[TensorDesc | None] | None, b: Sequence[TensorDesc | None] | None) -> bool:
    """Equality that also compares known values, which `==` on descriptors leaves out."""
    if a is None or b is None or a != b:
        return a == b
    return all(x is None or y is None or _same_value(x, y) for x, y in zip(a, b, strict=True))


def _same_value(a: TensorDesc, b: TensorDesc) -> bool:
    if a.value is b.value or a.value is None or b.value is None:
        return a.value is b.value
    if a.constant is None or b.constant is None:
        return a.integers == b.integers
    return a.constant.tobytes() == b.constant.tobytes()
