"""Figures from a step's graph, its rewrites, its refusals and its diagnostics."""

from dataclasses import fields
from typing import Any

from compiler_core.ir import Node, Placement, TensorDesc
from compiler_core.ir.dims import format_shape
from compiler_core.ir.printer import format_attribute
from compiler_core.metadef import Code, Diagnostic
from compiler_core.metadef.onnx_defs import CURRENT_OPSET
from compiler_core.rewrite import Refusal
from compiler_core.support.errors import PasslensError

from ..drawing.labels import title_of
from .amounts import whole
from .calls import AbsentError, one_of
from .compilation_cache import nodes_by_name
from .figures import FigureContext, lesson_function


@lesson_function
def nodes(at: FigureContext) -> int:
    return at.step.nodes


@lesson_function
def count(at: FigureContext, op: str) -> int:
    known = {*at.compilation.registry.native, *(each.op for each in nodes_by_name(at.compilation).values())}
    if op not in known and not at.compilation.registry.find(op, CURRENT_OPSET):
        one_of(op, known, "op")
    return sum(node.op == op for node in at.step.graph.walk())


@lesson_function
def status(at: FigureContext) -> str:
    return str(at.step.status)


@lesson_function
def rewrites(at: FigureContext, rule: str = "") -> int:
    if not rule:
        return len(at.step.rewrites)
    _check_rule(at, rule)
    return sum(each.rule == rule for step in at.steps for each in step.rewrites)


def _check_rule(at: FigureContext, rule: str) -> None:
    """A reader's compilation may lack the rule that they are asked to write."""
    steps = at.compilation.steps
    if at.attempted is None:
        known = {each.name for one in at.compilation.passes for each in one.all_rules}
        one_of(rule, known | {each.rule for step in steps for each in step.rewrites}, "rule")


def _refusals(at: FigureContext, rule: str, node: str) -> list[Refusal]:
    _check_rule(at, rule)
    found = [(step, each) for step in at.steps for each in step.refusals if each.rule == rule]
    return [x for step, x in found if not node or at.node(node, step).id in (x.root, x.at, *x.nodes)]


@lesson_function
def refusals(at: FigureContext, rule: str, node: str = "") -> int:
    return len(_refusals(at, rule, node))


@lesson_function
def refusal(at: FigureContext, rule: str, node: str = "", *, field: str = "message") -> str:
    found = _refusals(at, rule, node)
    if not found:
        raise AbsentError(f"{rule} refused nothing" + (f" at {node}" if node else ""))
    return str(getattr(found[0], one_of(field, ("message", "reason"), "field")))


@lesson_function
def op(at: FigureContext, node: str) -> str:
    return title_of(at.node(node))


@lesson_function
def origins(at: FigureContext, node: str) -> tuple[str, ...]:
    return at.node(node).origins


@lesson_function
def attribute(at: FigureContext, node: str, name: str) -> str:
    attrs = at.node(node).attrs
    return format_attribute(attrs[one_of(name, attrs, f"attribute of {node} called")])


def _desc(at: FigureContext, name: str, input: object, output: object) -> TensorDesc:
    node = at.node(name)
    if input is None and not node.tensor_names:  # a graph's output has only what it reads
        input = 0
    descs = node.outputs or () if input is None else _input_descs(at, node)
    index = whole(output if input is None else input)
    if index >= len(descs) or (desc := descs[index]) is None:
        port = "output" if input is None else "input"
        raise PasslensError(f"{port} {index} of {name} is absent or not inferred in {at.step.name}")
    return desc


def _input_descs(at: FigureContext, node: Node) -> list[TensorDesc | None]:
    graphs = [at.step.graph, *(body for each in at.step.graph.walk() for body in each.bodies.values())]
    return next(graph for graph in graphs if node.id in graph.nodes).input_descs(node)


def _tensor_function(name: str, read: Any) -> None:
    def figure(at: FigureContext, node: str, *, input: object = None, output: object = 0) -> Any:
        try:
            return read(_desc(at, node, input, output))
        except ValueError as error:
            raise PasslensError(f"{node} has no {name} in {at.step.name}: {error}") from None

    figure.__name__ = name
    lesson_function(figure)


def _value(desc: TensorDesc) -> Any:
    if desc.value is None:
        raise ValueError("it is not a small constant")
    return desc.value.item() if desc.value.size == 1 else desc.value.ravel().tolist()


_tensor_function("desc", str)
_tensor_function("shape", lambda desc: format_shape(desc.shape))
_tensor_function("dtype", lambda desc: str(desc.dtype))
_tensor_function("format", lambda desc: str(desc.format))
_tensor_function("elements", lambda desc: desc.elements)
_tensor_function("bytes", lambda desc: desc.nbytes)
_tensor_function("padding", lambda desc: desc.padding_bytes)
_tensor_function("value", _value)


@lesson_function
def placement(at: FigureContext, node: str, field: str = "unit") -> Any:
    placed = at.node(node).placement
    if placed is None:
        raise PasslensError(f"{node} has no placement in {at.step.name}; name a later step=")
    return getattr(placed, one_of(field, [each.name for each in fields(Placement)], "field"))


def _diagnostics(at: FigureContext, code: str = "") -> list[Diagnostic]:
    if code:
        one_of(code, list(Code), "diagnostic code")
    return [each for step in at.steps for each in step.diagnostics if code in ("", each.code)]


@lesson_function
def errors(at: FigureContext) -> int:
    return sum(each.is_error for each in _diagnostics(at))


@lesson_function
def warnings(at: FigureContext) -> int:
    return sum(not each.is_error for each in _diagnostics(at))


@lesson_function
def diagnostics(at: FigureContext, code: str) -> int:
    return len(_diagnostics(at, code))


@lesson_function
def diagnostic(at: FigureContext, code: str = "", *, field: str = "message", node: str = "") -> Any:
    found = [each for each in _diagnostics(at, code) if node in ("", each.node)]
    if not found:
        raise AbsentError(f"there is no diagnostic {code}".strip() + (f" at {node}" if node else ""))
    return getattr(found[0], one_of(field, [each.name for each in fields(Diagnostic)], "field"))


@lesson_function
def setting(at: FigureContext, name: str) -> Any:
    settings = at.compilation.settings
    if name == "device":
        return at.compilation.target.name
    if name == "plugin":
        return [path.name for path in settings.plugins]
    if name == "disable":
        return sorted(settings.disabled)
    return getattr(settings, one_of(name, [each.name for each in fields(settings)], "setting"))
