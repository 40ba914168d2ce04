"""Reads primitives and schemas from ONNX's own definitions, or from ONNX Runtime's, which look alike."""

import re
from functools import cache
from typing import Any

import onnx
import onnx.defs

from ..ir import DType, Graph, TensorDesc, Weight
from .onnx_types import MAP, STRING_MAP
from .schema import Attribute, ElementType, Port, Primitive, Schema

CURRENT_OPSET = 29  # the version that native ops implement

_ATTRIBUTE_TYPES = {
    "FLOAT": float,
    "INT": int,
    "STRING": str,
    "TENSOR": Weight,
    "SPARSE_TENSOR": Weight,
    "GRAPH": Graph,
    "TYPE_PROTO": TensorDesc,
}
_DTYPES = {onnx.TensorProto.DataType.Name(dtype.code).lower(): dtype for dtype in DType}
_CONTAINERS = {"seq": "sequence", "optional": "optional", MAP: MAP, STRING_MAP: STRING_MAP}


def find_definition(op: str, opset: int) -> onnx.defs.OpSchema | None:
    domain, _, name = op.rpartition(".")
    try:
        return onnx.defs.get_schema(name, opset, domain)
    except onnx.defs.SchemaError:
        return None


def read_primitive(name: str, definition: Any) -> Primitive:
    inputs, outputs = tuple(map(_port, definition.inputs)), tuple(map(_port, definition.outputs))
    return Primitive(name, inputs, outputs, tuple(sorted(definition.attributes)))


def read_schema(definition: Any) -> Schema:
    allowed = {each.type_param_str: each.allowed_type_strs for each in definition.type_constraints}
    for port in (*definition.inputs, *definition.outputs):
        allowed.setdefault(_type_of(port), [_type_of(port)])  # a port may name a type and no variable
    return Schema(
        version=definition.since_version,
        attributes={name: _attribute(each) for name, each in sorted(definition.attributes.items())},
        types={variable: frozenset(map(_element_type, names)) for variable, names in allowed.items()},
        deprecated="ONNX has deprecated it" if definition.deprecated else "",
    )


def _type_of(parameter: Any) -> str:
    return str(parameter.type_str if hasattr(parameter, "type_str") else parameter.typeStr)


def _port(parameter: Any) -> Port:
    variadic = parameter.option.name == "Variadic"
    optional = parameter.option.name == "Optional" or (variadic and getattr(parameter, "min_arity", 0) == 0)
    mixed = variadic and not getattr(parameter, "is_homogeneous", False)
    return Port(parameter.name, _type_of(parameter), optional, variadic, mixed)


@cache
def _element_type(text: str) -> ElementType:
    """Reads `optional(seq(tensor(float)))`. A map is described by its values."""
    *outer, element = re.findall(r"\w+", text.replace("map(string", STRING_MAP))
    return tuple(_CONTAINERS[word] for word in outer if word in _CONTAINERS), _DTYPES[element]


def _attribute(attribute: Any) -> Attribute:
    kind = attribute.type.name
    is_list = kind not in _ATTRIBUTE_TYPES
    element = _ATTRIBUTE_TYPES[kind[:-1] if is_list else kind]
    return Attribute(element, _default(attribute), is_list, attribute.required)


def _default(attribute: Any) -> Any:
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if proto.type == onnx.AttributeProto.UNDEFINED:
        return None
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, list):
        return tuple(each.decode() if isinstance(each, bytes) else each for each in value)
    return value.decode() if isinstance(value, bytes) else value
