"""What a dump says of its ops, the same for `ge_proto` and for `ge_onnx`."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from compiler_core.ir import TensorDesc

from .tensors import DumpedWeight, describe
from .text import TextMessage

CONTROL = -1  # the output index of a control edge

# `ge_onnx` lists these among the attributes. They repeat the edges, or change whenever GE sorts the graph.
_BOOKKEEPING = re.compile(
    r"id|(src|dst)_(name|index)|input_(name|i)|is_input_const|workspace(_bytes)?|_input_name_(key|value)"
)
_DESC_FIELD = re.compile(r"(input|output)_desc_(.+?)(?::(\d{1,5}))?")
_DESC_FIELDS = ("dtype", "shape", "layout", "origin_dtype", "origin_shape", "origin_layout")
_LONGEST_TEXT = 2000


@dataclass
class OpRecord:
    name: str
    type: str
    source: TextMessage
    inputs: list[tuple[str, int] | None]  # producer and output index; None: not connected
    after: list[str]  # the other ends of its control edges
    attrs: dict[str, Any] = field(default_factory=dict)
    input_descs: dict[int, TensorDesc] = field(default_factory=dict)
    output_descs: dict[int, TensorDesc] = field(default_factory=dict)
    weight: tuple[TensorDesc | None, bytes] = (None, b"")
    stream: int = 0
    subgraphs: list[str] = field(default_factory=list)
    unique_name: str = ""  # its node's name, once there is one: two subgraphs may use the same


@dataclass
class GraphRecord:
    name: str
    source: TextMessage
    ops: list[OpRecord]
    outputs: list[tuple[str, int]]


def read_records(root: TextMessage) -> list[GraphRecord]:
    """The main graph and then its subgraphs. The content tells which of the two forms it is."""
    graphs = root.messages("graph") or ([root] if "op" in root.fields else [])
    if not any("op" in graph.fields or "node" in graph.fields for graph in graphs):
        raise root.error("this is not a GE dump: it has no `graph { op { … } }` or `graph { node { … } }`")
    if "node" not in graphs[0].fields:
        return [_proto_graph(graph) for graph in graphs]
    records = []
    for graph in graphs:  # the list grows: `ge_onnx` writes each subgraph as a node
        nodes = graph.messages("node")
        holders = [node for node in nodes if node.text("op_type").removeprefix("ge:") == "subgraph"]
        graphs += [
            each.message("g") for node in holders for each in node.messages("attribute") if "g" in each.fields
        ]
        ops = [_onnx_op(node) for node in nodes if node.text("op_type").removeprefix("ge:") != "subgraph"]
        outputs = [_tensor(each.text("name")) for each in graph.messages("output")]
        records.append(GraphRecord(graph.text("name"), graph, ops, outputs))
    return records


def _tensor(text: str) -> tuple[str, int]:
    name, _, index = text.rpartition(":")
    return (name, int(index)) if name and re.fullmatch(r"-1|[0-9]{1,5}", index) else (text, 0)


def _op(source: TextMessage, type: str, edges: list[str]) -> OpRecord:
    if not source.text("name") or not type:
        raise source.error("this op has no name or no type")
    tensors = [_tensor(text) if text else None for text in edges]
    inputs = [each for each in tensors if each is None or each[1] != CONTROL]
    after = [each[0] for each in tensors if each and each[1] == CONTROL]
    return OpRecord(source.text("name"), type, source, inputs, after)


def _proto_graph(graph: TextMessage) -> GraphRecord:
    ops = [_proto_op(op) for op in graph.messages("op")]
    return GraphRecord(graph.text("name"), graph, ops, [_tensor(text) for text in graph.texts("output")])


def _proto_op(source: TextMessage) -> OpRecord:
    older = zip(source.texts("src_name"), source.integers("src_index"), strict=False)
    edges = source.texts("input") or [name and f"{name}:{index}" for name, index in older]
    op = _op(source, source.text("type"), edges)
    for key, value in _attributes(source).items():
        if key == "value" and "t" in value.fields:
            tensor = value.message("t")
            desc = _proto_desc(tensor.message("desc")) if "desc" in tensor.fields else None
            op.weight = (desc, b"".join(tensor.blobs("data")))
        if not _BOOKKEEPING.fullmatch(key):
            op.attrs[key] = _proto_value(value)
    if offsets := source.integers("output_i"):
        op.attrs["output_i"] = tuple(offsets)
    op.input_descs = dict(enumerate(map(_proto_desc, source.messages("input_desc"))))
    op.output_descs = dict(enumerate(map(_proto_desc, source.messages("output_desc"))))
    op.stream = next(iter(source.integers("stream_id")), 0)
    op.subgraphs = list(filter(None, source.texts("subgraph_name")))
    return op


def _attributes(source: TextMessage) -> dict[str, TextMessage]:
    return {each.text("key"): each.message("value") for each in source.messages("attr")}


def _proto_desc(source: TextMessage) -> TensorDesc:
    attrs = _attributes(source)
    dtype, dims, layout = (attrs.get(f"origin_{name}") for name in ("data_type", "shape", "format"))
    return describe(
        source.text("dtype", "DT_UNDEFINED"),
        source.message("shape").integers("dim"),
        source.text("layout"),
        dtype.text("s") or dtype.text("dt") if dtype else "",
        dims.message("list").integers("i") if dims else None,
        layout.text("s") if layout else "",
    )


def _proto_value(value: TextMessage) -> Any:
    if "list" in value.fields:
        return tuple(_proto_values(value.message("list")))
    return next(iter(_proto_values(value)), "")


def _proto_values(value: TextMessage) -> list[Any]:
    """An attribute and a list of attributes have the same fields."""
    fields = value.fields
    if "i" in fields or "f" in fields:
        return [*value.integers("i"), *value.floats("f")]
    if "b" in fields:
        return [word in ("true", "True", "t", "1") for word in value.words("b")]
    if "s" in fields or "dt" in fields:
        return [*map(_readable, value.blobs("s")), *value.words("dt")]
    if "bt" in fields:
        return [f"<{len(blob):,} bytes>" for blob in value.blobs("bt")]
    if "td" in fields:
        return [_proto_desc(each) for each in value.messages("td")]
    if "t" in fields:
        tensors = [
            (_proto_desc(each.message("desc")), b"".join(each.blobs("data"))) for each in value.messages("t")
        ]
        return [DumpedWeight(*each) for each in tensors]
    if "list_list_int" in fields:
        rows = value.message("list_list_int").messages("list_list_i")
        return [tuple(tuple(row.integers("list_i")) for row in rows)]
    return [f"<{name}>" for name, values in fields.items() if name != "val_type" for _ in values]


def _readable(blob: bytes) -> str:
    text = blob.decode(errors="replace")
    return text if len(text) <= _LONGEST_TEXT and "\ufffd" not in text else f"<{len(blob):,} bytes>"


def _onnx_op(source: TextMessage) -> OpRecord:
    op = _op(source, source.text("op_type").removeprefix("ge:"), source.texts("input"))
    attributes = {each.text("name"): each for each in source.messages("attribute")}
    ports: dict[tuple[str, int], dict[str, TextMessage]] = defaultdict(dict)
    for name, each in attributes.items():
        if part := _DESC_FIELD.fullmatch(name):
            if part[3] and part[2] in _DESC_FIELDS:
                ports[part[1], int(part[3])][part[2]] = each
        elif name == "stream_id":
            op.stream = next(iter(each.integers("i")), 0)
        elif name == "subgraph_name":
            op.subgraphs = list(filter(None, each.texts("strings") or each.texts("s")))
        elif name == "value_data":
            op.weight = (None, b"".join(each.blobs("s")))
        elif not _BOOKKEEPING.fullmatch(name) and (name != "output_i" or "ints" in each.fields):
            op.attrs[name] = _onnx_value(each)
    for (side, index), fields in ports.items():
        (op.input_descs if side == "input" else op.output_descs)[index] = _onnx_desc(fields)
    return op


def _onnx_desc(fields: dict[str, TextMessage]) -> TensorDesc:
    texts = {name: each.text("s") for name, each in fields.items()}
    sizes = {name: each.integers("ints") for name, each in fields.items()}
    return describe(
        texts.get("dtype") or "DT_UNDEFINED",
        sizes.get("shape", []),
        texts.get("layout", ""),
        texts.get("origin_dtype", ""),
        sizes.get("origin_shape"),
        texts.get("origin_layout", ""),
    )


def _onnx_value(attribute: TextMessage) -> Any:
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
