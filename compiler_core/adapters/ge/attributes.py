"""The values of GE's attributes, as the inspector shows them."""

import re
from typing import Any

from compiler_core.ir import TensorDesc

from ..protobuf.message import Message
from .enums import ATTRIBUTE_DTYPES, dtype_name, format_name
from .tensors import DumpedWeight, describe, dtype_named

_LONGEST_TEXT = 2000
_DEEPEST = 8  # of groups of attributes inside each other

# These are plain integers in `ge_onnx`, and some of them in `ge_proto` too.
_DTYPE_ATTRIBUTE = re.compile(r"T|T[a-z]+|(Src|Dst)T|Index|dtype|(data|dst|out|output)_type")
_FORMAT_ATTRIBUTE = re.compile(r"(input|output)_format")


def attributes_of(source: Message) -> dict[str, Message]:
    return {each.text("key"): each.message("value") for each in source.messages("attr")}


def with_named_numbers(name: str, value: Any) -> Any:
    if type(value) is int and _DTYPE_ATTRIBUTE.fullmatch(name):
        return _dtype(str(value))
    return format_name(value) if type(value) is int and _FORMAT_ATTRIBUTE.fullmatch(name) else value


def _dtype(word: str) -> str:
    is_number = re.fullmatch("-?[0-9]{1,9}", word)
    return str(dtype_named(dtype_name(int(word), ATTRIBUTE_DTYPES) if is_number else word))


def proto_desc(source: Message) -> TensorDesc:
    attrs = attributes_of(source)
    dtype, dims, layout = (attrs.get(f"origin_{name}") for name in ("data_type", "shape", "format"))
    return describe(
        source.word("dtype", "DT_UNDEFINED"),
        source.message("shape").integers("dim"),
        source.text("layout"),
        dtype.text("s") or "".join(map(_dtype, dtype.words("dt"))) if dtype else "",
        dims.message("list").integers("i") if dims else None,
        layout.text("s") if layout else "",
    )


def proto_value(value: Message, depth: int = 0) -> Any:
    if "list" in value.fields:
        return tuple(_proto_values(value.message("list"), depth))
    return next(iter(_proto_values(value, depth)), "")


def _proto_values(value: Message, depth: int) -> list[Any]:
    """An attribute and a list of attributes have the same fields."""
    fields = value.fields
    if "i" in fields or "f" in fields:
        return [*value.integers("i"), *value.floats("f")]
    if "b" in fields:
        return value.flags("b")
    if "s" in fields or "dt" in fields:
        return [*map(_readable, value.blobs("s")), *map(_dtype, value.words("dt"))]
    if "bt" in fields:
        return [f"<{len(blob):,} bytes>" for blob in value.blobs("bt")]
    if "td" in fields:
        return [proto_desc(each) for each in value.messages("td")]
    if "t" in fields:
        tensors = value.messages("t")
        return [DumpedWeight(proto_desc(x.message("desc")), b"".join(x.blobs("data"))) for x in tensors]
    if "list_list_int" in fields:
        rows = value.message("list_list_int").messages("list_list_i")
        return [tuple(tuple(row.integers("list_i")) for row in rows)]
    if depth < _DEEPEST and (groups := [*value.messages("func"), *value.messages("na")]):
        return [_group(each, depth + 1) for each in groups]
    return [f"<{name}>" for name, values in fields.items() if name != "val_type" for _ in values]


def _group(group: Message, depth: int) -> tuple[str, ...]:
    """Attributes inside an attribute, such as Aipp's settings."""
    inner = sorted(attributes_of(group).items())
    return tuple(f"{key}={proto_value(value, depth)}" for key, value in inner)


def _readable(blob: bytes) -> str:
    text = blob.decode(errors="replace")
    return text if len(text) <= _LONGEST_TEXT and "\ufffd" not in text else f"<{len(blob):,} bytes>"


def onnx_value(attribute: Message) -> Any:
    """A writer may leave out a value that is zero or empty, and then only the type tells what it was."""
    one = [*attribute.integers("i"), *attribute.floats("f"), *map(_readable, attribute.blobs("s"))]
    if one:
        return one[0]
    many = (
        *attribute.integers("ints"),
        *attribute.floats("floats"),
        *map(_readable, attribute.blobs("strings")),
    )
    kind = attribute.text("type")
    return many or {"INT": 0, "FLOAT": 0.0, "STRING": "", "TENSOR": "<t>", "GRAPH": "<g>"}.get(kind, ())
