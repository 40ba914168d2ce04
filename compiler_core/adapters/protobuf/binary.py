"""Protobuf's binary format, read with a table of field numbers in the place of a .proto file.

Protobuf's own parser does the decoding, one level at a time: a nested message stays bytes until it is asked
for. So a file that nests deeply, or lies about a length, costs no more than the level at which it is refused.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import MOST_NODES

from .message import Message

BYTES, INTEGER, FLOAT = "bytes", "int64", "float"  # any other type is the name of a message


class Schema:
    """For each kind of message, its fields' numbers and types by name. Fields that it lacks are skipped."""

    def __init__(self, messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> None:
        self.messages = messages

    @cached_property
    def classes(self) -> dict[str, Any]:
        field = descriptor_pb2.FieldDescriptorProto
        types = {INTEGER: field.TYPE_INT64, FLOAT: field.TYPE_FLOAT}
        file = descriptor_pb2.FileDescriptorProto(name="schema", syntax="proto3")
        for kind, fields in self.messages.items():
            declared = file.message_type.add(name=kind).field
            for name, (number, type) in fields.items():
                type = types.get(type, field.TYPE_BYTES)
                declared.add(name=name, number=number, type=type, label=field.LABEL_REPEATED)
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        return {x: message_factory.GetMessageClass(pool.FindMessageTypeByName(x)) for x in self.messages}


class BinaryMessage(Message):
    __slots__ = ("fields", "file", "kind", "schema")

    def __init__(self, schema: Schema, kind: str, data: bytes, file: str) -> None:
        self.schema, self.kind, self.file = schema, kind, file
        try:
            parsed = schema.classes[kind].FromString(data)
        except DecodeError:
            raise self.error(f"it is corrupted: its {kind} is not a valid protobuf message") from None
        self.fields: dict[str, Sequence[Any]] = {field.name: values for field, values in parsed.ListFields()}

    def error(self, problem: str) -> PasslensError:
        return PasslensError(f"{self.file}: {problem}")

    def messages(self, name: str) -> list[Self]:
        return [self._inner(name, data) for data in self._all(name)]

    def message(self, name: str) -> Self:
        return self._inner(name, b"".join(self._all(name)))  # protobuf merges the parts of a message

    def blobs(self, name: str) -> list[bytes]:
        return self._all(name)

    def integers(self, name: str) -> list[int]:
        return self._all(name)

    def floats(self, name: str) -> list[float]:
        return [float(f"{number:.7g}") for number in self._all(name)]  # 0.001, as the text form has it

    def words(self, name: str) -> list[str]:
        return list(map(str, self._all(name)))

    def _inner(self, name: str, data: bytes) -> Self:
        return type(self)(self.schema, self.schema.messages[self.kind][name][1], data, self.file)

    def _all(self, name: str) -> list[Any]:
        values = self.fields.get(name, ())
        if len(values) > MOST_NODES:
            raise self.error(f"its {self.kind} has {len(values):,} of `{name}`; the limit is {MOST_NODES:,}")
        return list(values)
