"""Checks a node against its primitive and schema. Each check yields all that it finds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..ir import OUTPUT, Node, TensorDesc
from ..ir.dims import shapes_conflict
from ..ir.handles import is_buffer
from ..ir.printer import format_attribute
from ..support.text_files import closest
from .diagnostics import Code, Diagnostic, Severity
from .onnx_defs import CURRENT_OPSET, find_definition
from .registry import MetaDef, Registry
from .schema import Attribute, ElementType, Port

Inputs = Sequence[TensorDesc | None]


def problem(code: Code, node: Node, message: str, **details: Any) -> Diagnostic:
    return Diagnostic(code, message, node.name, node.id, **details)


def unknown_op(node: Node, registry: Registry) -> Diagnostic:
    if find_definition(node.op, CURRENT_OPSET):
        hint = f"ONNX defines {node.op} only after opset {node.opset}. Export the model at a newer opset."
    else:
        hint = _suggestion(node.op, registry.native)
        hint += "Define the op with --plugin, or stop before it with --outputs."
    message = f"{node.op} is not a known op"
    return problem(Code.UNKNOWN_OP, node, message, expected="a registered op", actual=node.op, hint=hint)


def check_counts(node: Node, metadef: MetaDef) -> Iterator[Diagnostic]:
    inputs = node.inputs[: len(node.inputs) - node.captures]
    primitive = metadef.primitive
    yield from _check_count(node, Code.INPUT_COUNT, "input", primitive.inputs, inputs)
    yield from _check_count(node, Code.OUTPUT_COUNT, "output", primitive.outputs, node.tensor_names)


def _check_count(
    node: Node, code: Code, noun: str, ports: Sequence[Port], given: Sequence[object]
) -> Iterator[Diagnostic]:
    missing = [
        port for i, port in enumerate(ports) if not port.optional and not (i < len(given) and given[i])
    ]
    variadic = bool(ports) and ports[-1].variadic
    if not missing and (variadic or len(given) <= len(ports)):
        return
    least = sum(not port.optional for port in ports)
    expected = (
        f"at least {least}" if variadic else f"{least} to {len(ports)}" if least < len(ports) else str(least)
    )
    actual = sum(map(bool, given)) if missing else len(given)
    lacks = f"; {missing[0].name} is missing" if missing else ""
    yield problem(
        code,
        node,
        f"{node.op} takes {expected} {noun}{'' if expected.endswith(' 1') or expected == '1' else 's'}"
        f" but has {actual}{lacks}",
        where=missing[0].name if missing else "",
        expected=expected,
        actual=str(actual),
        hint=f"Its {noun}s are {', '.join(port.name for port in ports) or 'none'}.",
    )


def check_inputs(node: Node, metadef: MetaDef, inputs: Inputs) -> Iterator[Diagnostic]:
    bound: dict[str, tuple[Port, TensorDesc]] = {}
    for index, desc in enumerate(inputs[: len(inputs) - node.captures]):
        port = metadef.primitive.input_port(index)
        if desc is None or port is None:
            continue
        allowed = metadef.schema.types.get(port.type)
        if allowed is not None and (desc.container, desc.dtype) not in allowed:
            yield _wrong_dtype(node, port, desc, ", ".join(sorted(map(_type_name, allowed))), "")
        elif not port.mixed:
            first, other = bound.setdefault(port.type, (port, desc))
            if other.dtype is not desc.dtype:
                yield _wrong_dtype(node, port, desc, str(other.dtype), f", as {first.name} is")
        if not desc.format.is_plain and desc.format not in metadef.schema.formats.get(port.name, ()):
            expected = ", ".join(["ND", *metadef.schema.formats.get(port.name, ())])
            message = f"input {port.name} of {node.op} cannot be in {desc.format}"
            details = {"where": port.name, "expected": expected, "actual": str(desc.format)}
            yield problem(Code.INPUT_FORMAT, node, message, hint="Put a TransData before it.", **details)


def _type_name(element: ElementType) -> str:
    container, dtype = element
    return " of ".join([*container, str(dtype)])


def _wrong_dtype(node: Node, port: Port, desc: TensorDesc, expected: str, because: str) -> Diagnostic:
    actual = _type_name((desc.container, desc.dtype))
    hint = "Cast the input, or store it in the right dtype."
    if is_buffer(desc):
        actual, expected, because, hint = "a buffer", "a tensor", "", "Load it with ops.buffer_load."
    message = f"input {port.name} of {node.op} is {actual} but must be {expected}{because}"
    return problem(
        Code.INPUT_DTYPE, node, message, where=port.name, expected=expected, actual=actual, hint=hint
    )


def check_attributes(node: Node, metadef: MetaDef) -> Iterator[Diagnostic]:
    attributes = metadef.schema.attributes
    for name, attribute in attributes.items():
        if name in node.attrs:
            yield from _check_attribute(node, name, attribute)
        elif attribute.required:
            message = f"{node.op} needs the attribute {name}"
            details = {"where": name, "expected": attribute.type_name, "actual": "nothing"}
            yield problem(Code.ATTRIBUTE_MISSING, node, message, hint="It has no default.", **details)
    for name in node.attrs:
        if name not in attributes and not name.startswith("_"):  # tools keep their own notes under "_"
            known = ", ".join(attributes) or "none"
            hint = _suggestion(name, attributes) + f"This version of {node.op} has: {known}."
            severity = Severity.WARNING if metadef.schema.is_open else Severity.ERROR
            details = {"where": name, "expected": known, "actual": name, "severity": severity}
            yield problem(
                Code.ATTRIBUTE_UNKNOWN, node, f"{node.op} has no attribute {name}", hint=hint, **details
            )


def _check_attribute(node: Node, name: str, attribute: Attribute) -> Iterator[Diagnostic]:
    value = node.attrs[name]
    elements = value if isinstance(value, tuple) else (value,)

    def wrong(code: Code, expected: str) -> Diagnostic:
        actual = format_attribute(value)
        if code is Code.ATTRIBUTE_TYPE and not isinstance(value, tuple):
            actual = f"the {type(value).__name__} {actual}"
        message = f"attribute {name} of {node.op} is {actual} but must be {expected}"
        hint = f"Correct {name} in the model, or in the code that exported it."
        return problem(code, node, message, where=name, expected=expected, actual=actual, hint=hint)

    if isinstance(value, tuple) != attribute.is_list or not all(
        isinstance(x, attribute.type) for x in elements
    ):
        yield wrong(Code.ATTRIBUTE_TYPE, f"of type {attribute.type_name}")
    elif attribute.range and not all(map(attribute.range.allows, elements)):
        yield wrong(Code.ATTRIBUTE_RANGE, attribute.range.text)


def check_deprecations(node: Node, metadef: MetaDef) -> Iterator[Diagnostic]:
    if advice := metadef.schema.deprecated:
        yield problem(
            Code.DEPRECATED_OP, node, f"{node.op} is deprecated", hint=advice, severity=Severity.WARNING
        )
    for name in node.attrs:
        attribute = metadef.schema.attributes.get(name)
        if attribute and attribute.deprecated:
            message = f"attribute {name} of {node.op} is deprecated"
            details = {"where": name, "hint": attribute.deprecated, "severity": Severity.WARNING}
            yield problem(Code.DEPRECATED_ATTRIBUTE, node, message, **details)


def check_edges(node: Node, inputs: Inputs) -> Iterator[Diagnostic]:
    """Compares what the file declares of a tensor with what its producer gives."""
    is_output = node.op == OUTPUT
    if is_output and inputs[0] and inputs[0].lowered_from:
        message = f"the output {node.attrs['name']} must keep the source's dtype and format"
        details = {"expected": str(inputs[0].origin), "actual": str(inputs[0])}
        yield problem(Code.INPUT_FORMAT, node, message, hint="Convert it back first.", **details)
        return
    names, descs = ([node.attrs["name"]], inputs) if is_output else (node.tensor_names, node.outputs or ())
    for name, declared, desc in zip(names, node.declared, descs, strict=False):
        if declared is None or desc is None:
            continue
        wrong_type = (declared.dtype, declared.container) != (desc.dtype, desc.container)
        if wrong_type or shapes_conflict(declared.shape, desc.shape):
            yield problem(
                Code.EDGE_MISMATCH,
                node,
                f"{name} is declared as {declared} but is computed as {desc}",
                where=name,
                expected=str(declared),
                actual=str(desc),
                hint="If the model was edited, the declaration may be stale: correct it or remove it.",
                # Runtimes ignore stale shapes of inner tensors, and many working models have some.
                severity=Severity.ERROR if wrong_type or is_output else Severity.WARNING,
            )


def _suggestion(word: str, known: Iterable[str]) -> str:
    return f"Did you mean {name}? " if (name := closest(word, known)) else ""
