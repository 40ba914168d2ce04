"""MetaDefs, and the registry that a compilation looks them up in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from ..ir import Array, DType, Format, Node, TensorDesc
from ..ir.handles import IN_PLACE
from .changed_defaults import schema_at
from .onnx_defs import CURRENT_OPSET, find_definition, read_primitive, read_schema
from .op import Family, Op, Site, Trait
from .schema import Primitive, Schema

ELEMENTWISE_FORMATS = (Format.NHWC, Format.NC1HWC0, Format.FRACTAL_NZ)


class Tier(StrEnum):
    NATIVE = "native"  # our inferer and NumPy evaluation
    FALLBACK = "fallback"  # inferred and run on the host, by ONNX Runtime or onnx
    EXTERNAL = "as dumped"  # another compiler's op: shown, but neither inferred nor run


@dataclass(frozen=True)
class MetaDef:
    """One version of one op: its primitive, its schema, and the `Op` that infers and evaluates it."""

    primitive: Primitive
    schema: Schema
    op: Op
    tier: Tier = Tier.NATIVE
    current: MetaDef | None = field(default=None, repr=False)  # for an old version of a native op

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        """This version's defaults, and the current ones of attributes that came later."""
        own = {name: each.default for name, each in self.schema.attributes.items()}
        return {**self.current.defaults, **own} if self.current else own

    def site(self, node: Node, inputs: Sequence[TensorDesc | None] = ()) -> Site:
        return Site(node, self.defaults, inputs)

    def moved_inputs(self, node: Node, dtype: DType) -> dict[int, Array]:
        """The attributes of an old node that are inputs today, by position. Floats take `dtype`."""
        if self.current is None or not self.op.moved:
            return {}
        ports = [port.name for port in self.current.primitive.inputs]
        moved = {}
        for name, port in self.op.moved.items():
            value = self.site(node)[name]
            if name in self.schema.attributes and value is not None:
                with np.errstate(all="ignore"):
                    is_float = isinstance(value, float)
                    array = (
                        np.array(value).astype(dtype.numpy)
                        if is_float
                        else np.array(value, np.int64, ndmin=1)
                    )
                moved[ports.index(port)] = array
        return moved


FallbackLookup = Callable[[str, int], MetaDef | None]


class Registry:
    """The ops of one compilation. A plug-in extends a copy, and so never the process."""

    def __init__(self, ops: Iterable[type[Op]], find_fallback: FallbackLookup) -> None:
        self.native: dict[str, Op] = {}
        self._find_fallback = find_fallback
        self._found: dict[tuple[str, int | None], MetaDef | None] = {}
        for op in ops:
            self.native[op.name or op.__name__] = op()

    def extended(self, ops: Iterable[type[Op]]) -> Registry:
        return Registry([*map(type, self.native.values()), *ops], self._find_fallback)

    def find(self, op: str, opset: int | None = None) -> MetaDef | None:
        if (op, opset) not in self._found:
            self._found[op, opset] = self._define(op, opset)
        return self._found[op, opset]

    def of(self, node: Node) -> MetaDef:
        """The MetaDef of a node whose op is known."""
        metadef = self.find(node.op, node.opset)
        if metadef is None:
            raise KeyError(f"{node.op} is not a known op")
        return metadef

    def on_host(self, node: Node) -> MetaDef | None:
        """The fallback version of a node's op, for the cases that its native version leaves out."""
        return self._find_fallback(node.op, node.opset or CURRENT_OPSET)

    def is_outdated(self, node: Node) -> bool:
        """Whether it is a native op that `normalize` has not brought to the current version."""
        return node.opset is not None and node.op in self.native and not self.native[node.op].is_contrib

    def family(self, node: Node) -> Family:
        metadef = self.find(node.op, node.opset)
        return metadef.op.family if metadef else Family.OTHER

    def traits(self, node: Node, inputs: Sequence[TensorDesc | None] = ()) -> Trait:
        """A node's traits. Nested graphs pass on their randomness and effects; an unknown op may have any."""
        metadef = self.find(node.op, node.opset)
        if metadef is None:
            return Trait.EFFECTS
        traits = metadef.op.traits_of(metadef.site(node, inputs))
        if IN_PLACE in node.attrs:
            traits = Trait.EFFECTS  # whatever else the op claims, it now changes its operands
        for body in node.bodies.values():
            for inner in body:
                traits |= self.traits(inner, body.input_descs(inner)) & (Trait.RANDOM | Trait.EFFECTS)
        return traits

    def _define(self, name: str, opset: int | None) -> MetaDef | None:
        op = self.native.get(name)
        if op is not None and op.inputs is not None:
            return _own_metadef(name, op, opset)
        version = CURRENT_OPSET if opset is None else opset
        if op is not None and op.is_contrib and (host := self._find_fallback(name, version)):
            return MetaDef(host.primitive, _refined(host.schema, host.primitive, op), op)
        definition = find_definition(name, version)
        if op is None or definition is None or version < op.since or definition.since_version > CURRENT_OPSET:
            return self._find_fallback(name, version)
        primitive = read_primitive(name, definition)
        current = None if opset is None else self.find(name)
        return MetaDef(primitive, _refined(read_schema(definition), primitive, op), op, current=current)


def _own_metadef(name: str, op: Op, opset: int | None) -> MetaDef:
    primitive = Primitive(name, op.inputs or (), op.outputs, tuple(op.attributes))
    types = {variable: frozenset(((), dtype) for dtype in dtypes) for variable, dtypes in op.types.items()}
    schema = replace(schema_at(op.attributes, opset), types=types)
    return MetaDef(primitive, _refined(schema, primitive, op), op)


def _refined(schema: Schema, primitive: Primitive, op: Op) -> Schema:
    """Adds what an op's class says to what ONNX does."""
    attributes = {
        name: replace(
            each,
            range=op.ranges.get(name, each.range),
            deprecated=op.deprecated_attributes.get(name, each.deprecated),
        )
        for name, each in schema.attributes.items()
    }
    formats = op.formats
    if op.traits & (Trait.ELEMENTWISE | Trait.VIEW | Trait.READS_SHAPE) and not formats:
        formats = {port.name: ELEMENTWISE_FORMATS for port in primitive.inputs}
    deprecated = op.deprecated or schema.deprecated
    return replace(schema, attributes=attributes, formats=formats, deprecated=deprecated)
