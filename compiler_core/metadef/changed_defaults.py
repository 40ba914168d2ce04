"""Attributes whose default changed between two versions of an op.

    opset 11:  y = Softmax(x)      axis is 1
    opset 13:  y = Softmax(x)      axis is −1

The node is the same text in both. So whatever raises the model's opset and leaves the node alone changes
the results, and no check fails. ONNX's changes are read from `onnx.defs`, and a plug-in's from
`Attribute.before`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ..ir import Node, TensorDesc
from ..ir.printer import format_attribute
from .diagnostics import Code, Diagnostic, Severity
from .onnx_defs import find_definition, read_schema
from .schema import Attribute, Schema

NEWEST = 2**31 - 1
RENAMED_VALUES = {("bilinear", "linear")}  # a new word for the same thing, which the definitions do not tell


class DefaultChange(NamedTuple):
    version: int  # the first that has the new default
    attribute: str
    new: Any


def schema_at(attributes: Mapping[str, Attribute], opset: int | None) -> Schema:
    """The version and attributes of a plug-in's op, in a model that imports its domain at `opset`."""
    opset = opset or NEWEST
    versions = [version for each in attributes.values() for version in each.before if version <= opset]
    return Schema(max(versions, default=1), {name: _at(each, opset) for name, each in attributes.items()}, {})


def _at(attribute: Attribute, opset: int) -> Attribute:
    later = [version for version in attribute.before if version > opset]
    return replace(attribute, default=attribute.before[min(later)]) if later else attribute


def outdated_defaults(node: Node, schema: Schema) -> dict[str, Any]:
    """What a plug-in's node must set explicitly, so as to mean the same in the newest version of its op."""
    changed = (
        name for name, each in schema.attributes.items() if max(each.before, default=0) > schema.version
    )
    defaults = {name: schema.attributes[name].default for name in changed if name not in node.attrs}
    return {name: value for name, value in defaults.items() if value is not None}


def check_defaults(
    node: Node, schema: Schema, declared: Mapping[str, Attribute], inputs: Sequence[TensorDesc | None]
) -> Iterator[Diagnostic]:
    """Warns of each default that the node relies on, and that is another one today.

    `declared` are the attributes that the op's class states, if it is none of ONNX's.
    """
    if node.opset is None:
        return
    for change in (
        _own_changes(node, schema, declared) if declared else _changes_in_onnx(node.op, schema.version)
    ):
        name, old = change.attribute, schema.attributes[change.attribute].default
        if name in node.attrs or _mean_the_same(name, old, change.new, inputs):
            continue
        was, now = format_attribute(old), format_attribute(change.new)
        yield Diagnostic(
            Code.CHANGED_DEFAULT,
            f"{node.op} relies on the default of {name}, which is {was} in the model's opset {node.opset}"
            f" but {now} from opset {change.version} on",
            node.name,
            node.id,
            where=name,
            hint=f"It stays {was} here, but not if a tool only raises the opset. Give {name} in the model.",
            severity=Severity.WARNING,
        )


def have_other_defaults(a: Node, b: Node) -> bool:
    """Whether a default of one standard op differs between these two nodes' opsets."""
    one, other = (find_definition(each.op, each.opset or NEWEST) for each in (a, b))
    if one is None or other is None or one.since_version == other.since_version:
        return False
    return _changes_in_onnx(a.op, one.since_version) != _changes_in_onnx(b.op, other.since_version)


def _own_changes(node: Node, schema: Schema, declared: Mapping[str, Attribute]) -> list[DefaultChange]:
    return [
        DefaultChange(max(declared[x].before), x, declared[x].default)
        for x in outdated_defaults(node, schema)
    ]


@cache
def _changes_in_onnx(op: str, version: int) -> tuple[DefaultChange, ...]:
    """Walks back from the newest version, to find since when each of today's defaults holds."""
    own, later = find_definition(op, version), find_definition(op, NEWEST)
    if own is None or later is None or own.since_version == later.since_version:
        return ()
    old, newest = _defaults(own), _defaults(later)
    changed = {name: new for name, new in newest.items() if old.get(name, new) != new}
    since: dict[str, int] = {}
    while changed and later and later.since_version > own.since_version:
        since |= {name: later.since_version for name, x in _defaults(later).items() if x == changed.get(name)}
        later = find_definition(op, later.since_version - 1)
    return tuple(DefaultChange(since[name], name, new) for name, new in changed.items())


def _defaults(definition: Any) -> dict[str, Any]:
    attributes = read_schema(definition).attributes
    return {name: each.default for name, each in attributes.items() if each.default is not None}


def _mean_the_same(name: str, old: Any, new: Any, inputs: Sequence[TensorDesc | None]) -> bool:
    """Of a matrix, the axes 1 and −1 are the same one."""
    shape = inputs[0].shape if inputs and inputs[0] else None
    if name == "axis" and shape and isinstance(old, int) and isinstance(new, int):
        return (old - new) % len(shape) == 0
    return old == new or (old, new) in RENAMED_VALUES
