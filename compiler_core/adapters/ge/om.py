"""An .om file, which is what ATC compiles a model to.

    header (256 bytes) │ table of (kind, offset, size) │ graph │ weights │ tasks │ kernel binaries

The graph is that of the Build stage, in protobuf's binary format. Every length is checked against the file's
size before anything is read, and the weights stay on the disk.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from compiler_core.support.errors import PasslensError
from compiler_core.support.file_kinds import BINARY_KINDS, HEAD_BYTES, ONNX, STAND_INS, kind_of

from ..protobuf.binary import BYTES, FLOAT, INTEGER, BinaryMessage, Schema
from .file_spans import FileSpan
from .records import GraphRecord, read_records

MAGIC, HEADER_BYTES = b"IMOD", 256
GRAPH, WEIGHTS = 0, 1  # the kinds of partition that are read
MOST_PARTITIONS = 1024
LARGEST_GRAPH = 256 << 20  # bytes, without weights; ResNet-50's takes 1 MiB

_VALUES = {"s": (2, BYTES), "i": (3, INTEGER), "f": (4, FLOAT), "b": (5, INTEGER), "bt": (7, BYTES)}
_MESSAGES = {
    "model": {"name": (1, BYTES), "graph": (7, "graph"), "attr": (11, "attribute")},
    "graph": {"name": (1, BYTES), "output": (5, BYTES), "op": (6, "op"), "attr": (11, "attribute")},
    "op": {
        "name": (1, BYTES),
        "type": (2, BYTES),
        "input": (5, BYTES),
        "attr": (10, "attribute"),
        "stream_id": (22, INTEGER),
        "output_i": (29, INTEGER),
        "workspace": (30, INTEGER),
        "workspace_bytes": (31, INTEGER),
        "input_desc": (33, "descriptor"),
        "output_desc": (34, "descriptor"),
        "subgraph_name": (35, BYTES),
    },
    "descriptor": {
        "dtype": (2, INTEGER),
        "shape": (3, "shape"),
        "layout": (4, BYTES),
        "attr": (5, "attribute"),
        "size": (10, INTEGER),
        "weight_size": (11, INTEGER),
        "reuse_input": (12, INTEGER),
        "data_offset": (18, INTEGER),
    },
    "shape": {"dim": (1, INTEGER)},
    "tensor": {"desc": (1, "descriptor"), "data": (2, BYTES)},
    "attribute": {"key": (1, BYTES), "value": (2, "value")},
    "value": {
        **_VALUES,
        "list": (1, "list"),
        "func": (10, "group"),
        "td": (11, "descriptor"),
        "t": (12, "tensor"),
        "list_list_int": (14, "rows"),
        "dt": (15, INTEGER),
    },
    "list": {
        **_VALUES,
        "td": (8, "descriptor"),
        "t": (9, "tensor"),
        "na": (11, "group"),
        "dt": (12, INTEGER),
    },
    "group": {"attr": (2, "attribute")},
    "rows": {"list_list_i": (1, "row")},
    "row": {"list_i": (1, INTEGER)},
}
_SCHEMA = Schema(_MESSAGES)


def read_om(path: Path) -> list[GraphRecord]:
    """The main graph and then its subgraphs."""
    partitions = _partitions(FileSpan.whole(path))
    if GRAPH not in partitions:
        raise PasslensError(f"{path} holds no graph")
    if partitions[GRAPH].size > LARGEST_GRAPH:
        raise PasslensError(f"the graph in {path} is above {LARGEST_GRAPH >> 20} MiB, the limit")
    model = _expanded(BinaryMessage(_SCHEMA, "model", partitions[GRAPH].read(), str(path)))
    if not any("op" in graph.fields for graph in model.messages("graph")):
        raise model.error("its graph has no ops")
    return read_records(model, partitions.get(WEIGHTS))


def _partitions(file: FileSpan) -> dict[int, FileSpan]:
    """By kind. A model with dynamic shapes is followed by its static parts, which repeat its subgraphs."""
    body = _body(file)
    count = int.from_bytes(body.part(0, 4, "its table of partitions").read(), "little")
    if not 0 < count <= MOST_PARTITIONS:
        raise PasslensError(f"{file.path} is corrupted, or encrypted: it claims {count:,} partitions")
    start, entry = (8, struct.Struct("<I4xQQ")) if _has_wide_table(body) else (4, struct.Struct("<III"))
    table = body.part(start, count * entry.size, "its table of partitions")
    data = body.after(start + table.size)
    found: dict[int, FileSpan] = {}
    for kind, offset, size in entry.iter_unpack(table.read()):
        found.setdefault(kind, data.part(offset, size, f"its partition of kind {kind}"))
    return found


def _body(file: FileSpan) -> FileSpan:
    head = file.part(0, min(file.size, HEAD_BYTES), "its header").read()
    if not head.startswith(MAGIC):
        kind = kind_of(head, *STAND_INS, *BINARY_KINDS, ONNX)
        what = kind.in_place_of("an .om model") if kind else "is not an .om model, which starts with IMOD"
        raise PasslensError(f"{file.path} {what if head else 'is empty'}")
    header = file.part(0, HEADER_BYTES, "its header").read()
    if header[80]:
        raise PasslensError(f"{file.path} is encrypted; convert the model again without encryption")
    [length], [long_length] = struct.unpack_from("<I", header, 76), struct.unpack_from("<Q", header, 184)
    # Newer files have the longer field. In older ones its bytes may hold anything.
    is_long = not length or long_length == file.size - HEADER_BYTES
    return file.part(HEADER_BYTES, long_length if is_long else length, "the model")


def _has_wide_table(body: FileSpan) -> bool:
    """The version does not tell. But the first partition has the offset 0 and a size, so these bytes do.

    narrow:  count │ kind │ offset = 0 │ size ≠ 0 │ …
    wide:    count │ pad  │ kind       │ pad      │ offset = 0, in 8 bytes
    """
    words = struct.unpack("<6I", body.part(0, 24, "its table of partitions").read())
    return words[4:] == (0, 0)


@dataclass(frozen=True)
class _Dictionary:
    """ATC stores the names of attributes, and the values that are text, once each in the model's own."""

    names: list[bytes]
    has_text_value: list[bool]
    values: list[bytes]


def _expanded(model: BinaryMessage) -> BinaryMessage:
    """The same model, with its attributes spelled out as they are read."""
    attrs = {each.text("key"): each.message("value") for each in model.messages("attr")}
    if "om_compress_version" not in attrs:
        return model
    lists = ("attr_name_enum", "attrs_use_string_value", "attr_value_enum")
    if not attrs.keys() >= set(lists):
        return model  # GE leaves out lists that are empty
    names, flags, values = (attrs[name].message("list") for name in lists)
    schema = _CompressedSchema(_Dictionary(names.blobs("s"), flags.flags("b"), values.blobs("s")))
    expanded = _CompressedMessage(schema, "model", b"", model.file)
    expanded.fields = model.fields
    return expanded


class _CompressedSchema(Schema):
    def __init__(self, dictionary: _Dictionary) -> None:
        super().__init__(_MESSAGES)
        self.dictionary = dictionary


class _CompressedMessage(BinaryMessage):
    schema: _CompressedSchema

    def messages(self, name: str) -> list[Self]:
        found = super().messages(name)
        for each in found if name == "attr" else ():
            each._expand()
        return found

    def _expand(self) -> None:
        """A compressed name is a zero byte, then its number in base 127, with 1 added to each digit."""
        key, dictionary = b"".join(self.blobs("key")), self.schema.dictionary
        if not key.startswith(b"\0"):
            return
        number = sum((digit - 1) * 127**place for place, digit in enumerate(key[1:9]))
        if not 0 <= number < min(len(dictionary.names), len(dictionary.has_text_value)):
            raise self.error("it is corrupted: an attribute's name is not in its dictionary")
        self.fields["key"] = [dictionary.names[number]]
        if dictionary.has_text_value[number]:
            value, classes = self.message("value"), self.schema.classes
            texts = classes["value"](s=self._texts(value))
            if "list" in value.fields:
                texts.list.append(classes["list"](s=self._texts(value.message("list"))).SerializeToString())
            self.fields["value"] = [texts.SerializeToString()]

    def _texts(self, value: BinaryMessage) -> list[bytes]:
        numbers, values = value.integers("i"), self.schema.dictionary.values
        if not all(0 <= number < len(values) for number in numbers):
            raise self.error("it is corrupted: an attribute's value is not in its dictionary")
        return [*value.blobs("s"), *(values[number] for number in numbers)]
