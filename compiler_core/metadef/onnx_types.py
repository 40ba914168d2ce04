"""Descriptors and attributes as ONNX writes them, and back."""

from collections.abc import Callable
from typing import Any

import onnx
from onnx import AttributeProto, TypeProto, helper, numpy_helper

from ..ir import UNKNOWN, Dim, DType, Sym, TensorDesc, Weight
from .schema import Attribute

MAP, STRING_MAP = "map", "string_map"  # containers whose keys are integers, and strings

_LIST_TYPES = {int: AttributeProto.INTS, float: AttributeProto.FLOATS, str: AttributeProto.STRINGS}


def read_type(proto: TypeProto, symbol: Callable[[str, int], Dim] = lambda *_: UNKNOWN) -> TensorDesc | None:
    """None if it names no dtype. `symbol` is given the name and the axis of each size that is no number."""
    container: list[str] = []
    while (kind := proto.WhichOneof("value")) != "tensor_type":
        if kind == "map_type":
            container.append(STRING_MAP if proto.map_type.key_type == DType.STRING.code else MAP)
            proto = proto.map_type.value_type
        elif kind in ("sequence_type", "optional_type"):
            container.append(kind.removesuffix("_type"))
            proto = getattr(proto, kind).elem_type
        else:
            return None
    tensor = proto.tensor_type
    if not tensor.elem_type:
        return None
    shape = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else symbol(size.dim_param, axis)
        for axis, size in enumerate(tensor.shape.dim)
    )
    dtype = DType.from_code(tensor.elem_type)
    return TensorDesc(dtype, shape if tensor.HasField("shape") else None, container=tuple(container))


def size_name(size: Sym) -> str | None:
    return None if size.is_anonymous else repr(size)


def write_type(desc: TensorDesc, name: Callable[[Sym], str | None] = size_name) -> TypeProto:
    shape = None if desc.shape is None else [name(x) if isinstance(x, Sym) else int(x) for x in desc.shape]
    proto = helper.make_tensor_type_proto(desc.dtype.code, shape)
    for container in reversed(desc.container):
        if container == "sequence":
            proto = helper.make_sequence_type_proto(proto)
        elif container == "optional":
            proto = helper.make_optional_type_proto(proto)
        else:
            proto = helper.make_map_type_proto(
                (DType.INT64 if container == MAP else DType.STRING).code, proto
            )
    return proto


def write_attribute(name: str, value: Any, schema: Attribute | None = None) -> AttributeProto:
    """Any attribute but a graph. Only its schema can tell the type of an empty list."""
    if value == ():
        return AttributeProto(
            name=name, type=_LIST_TYPES.get(schema.type if schema else int, AttributeProto.INTS)
        )
    return helper.make_attribute(
        name, list(map(_plain, value)) if isinstance(value, tuple) else _plain(value)
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Weight):
        return numpy_helper.from_array(value.load(keep=False))
    if isinstance(value, TensorDesc):
        return write_type(value)
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def make_node(op: str, inputs: list[str], outputs: list[str], name: str = "") -> onnx.NodeProto:
    domain, _, op_type = op.rpartition(".")
    return helper.make_node(op_type, inputs, outputs, name or None, domain=domain or None)


def ir_version_for(opset: int) -> int:
    """The oldest that has this opset and local functions with all their parts."""
    return max(10, helper.find_min_ir_version_for([helper.make_opsetid("", opset)], ignore_unknown=True))
