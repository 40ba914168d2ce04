"""ONNX's test data: a .pb file holds one tensor, sequence, optional or map, and does not say which."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx import MapProto, OptionalProto, SequenceProto, TensorProto

from compiler_core.ir import Array, TensorDesc
from compiler_core.metadef import Value
from compiler_core.onnx.tensors import WeightReader
from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import require_room

_CONTAINERS = {"sequence": SequenceProto, "optional": OptionalProto}


def proto_name(path: Path) -> str:
    """Empty if it has none."""
    data = path.read_bytes()
    protos = (_parsed(kind, data) for kind in (TensorProto, SequenceProto, MapProto))
    names = (each.name for each in protos if each is not None)
    return next((name for name in names if name and isinstance(name, str) and name.isprintable()), "")


def read_proto(path: Path, desc: TensorDesc | None) -> Value:
    data, container = path.read_bytes(), desc.container if desc else ()
    # What an optional holds may be given without it.
    layers = container[: 2 if container[:1] == ("optional",) else 1]
    for kind in (*(_CONTAINERS.get(each, MapProto) for each in layers), TensorProto):
        if (proto := _parsed(kind, data)) is not None:
            return _value(proto)
    raise PasslensError(f"it is not a whole ONNX {container[0] if container else 'tensor'}")


def _parsed(kind: Any, data: bytes) -> Any:
    """None unless all its fields are this message's: protobuf takes almost any message for any other."""
    with suppress(Exception):  # which one depends on protobuf's implementation
        proto = kind.FromString(data)
        size = proto.ByteSize()
        proto.DiscardUnknownFields()
        if size and proto.ByteSize() == size and not (kind is TensorProto and proto.HasField("segment")):
            return proto
    return None


def _value(proto: Any) -> Value:
    if isinstance(proto, TensorProto):
        return _array(proto)
    if isinstance(proto, MapProto):
        keys = [key.decode() for key in proto.string_keys] or proto.keys
        return dict(zip(keys, _value(proto.values), strict=True))
    held = [value for field, value in proto.ListFields() if field.message_type]
    if isinstance(proto, OptionalProto):
        return _value(held[0]) if held else None
    return [_value(each) for values in held for each in values]


def _array(tensor: TensorProto) -> Array:
    if tensor.data_location == TensorProto.EXTERNAL:
        raise PasslensError("its values are in another file; save them inside the tensor")
    try:
        weight = WeightReader(None).read(tensor, "")
    except PasslensError as error:
        raise PasslensError(f"it is not a whole ONNX tensor: {error.__context__ or error}") from None
    require_room(weight.desc.nbytes, "it")
    return weight.load(keep=False).copy()
