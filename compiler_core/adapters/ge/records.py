"""What a dump says of its ops, the same for `ge_proto`, for `ge_onnx` and for an .om."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from compiler_core.ir import TensorDesc

from ..protobuf.message import Message
from ..protobuf.text import parse
from .attributes import attributes_of, onnx_value, proto_desc, proto_value, with_named_numbers
from .file_spans import FileSpan
from .tensors import describe

MOST_PORTS = 100_000
CONTROL = -1  # the output index of a control edge

# Fields of an op or of its output descriptors, which become attributes so that the inspector shows them.
OFFSETS, SIZES, REUSES = "output_i", "output_size", "output_reuses_input"
WORKSPACES, WORKSPACE_SIZES = "workspace", "workspace_bytes"
ORIGIN_TENSORS = "output_origin"  # for each output, the source's "node:index", or ""
_ORIGIN_NAME, _ORIGIN_INDEX = "_datadump_origin_name", "_datadump_origin_output_index"

# `ge_onnx` lists these among the attributes. They repeat the edges, or change whenever GE sorts the graph.
_BOOKKEEPING = re.compile(
    r"id|(src|dst)_(name|index)|input_(name|i)|is_input_const|_(in|out)put_name_(idx_)?(key|value)"
)
_DESC_FIELD = re.compile(r"(input|output)_desc_(.+?)(?::(\d{1,5}))?")
_DESC_FIELDS = {
    *("dtype", "shape", "layout", "origin_dtype", "origin_shape", "origin_layout"),
    *("size", "reuse_input", _ORIGIN_NAME, _ORIGIN_INDEX),
}
_JSON_DESC = re.compile(r"(input|output)_desc_([0-9]{1,5})")


@dataclass
class OpRecord:
    name: str
    type: str
    source: Message
    inputs: list[tuple[str, int] | None]  # producer and output index; None: not connected
    after: list[str]  # the other ends of its control edges
    attrs: dict[str, Any] = field(default_factory=dict)
    input_descs: dict[int, TensorDesc] = field(default_factory=dict)
    output_descs: dict[int, TensorDesc] = field(default_factory=dict)
    weight: tuple[TensorDesc | None, bytes | FileSpan] = (None, b"")
    stream: int = 0
    subgraphs: list[str] = field(default_factory=list)
    unique_name: str = ""  # its node's name, once there is one: two subgraphs may use the same


@dataclass
class GraphRecord:
    name: str
    source: Message
    ops: list[OpRecord]
    outputs: list[tuple[str, int]]
    attrs: dict[str, Any] = field(default_factory=dict)


def read_records(root: Message, weights: FileSpan | None = None) -> list[GraphRecord]:
    """The main graph and then its subgraphs. `weights` are those that an .om keeps apart."""
    graphs = root.messages("graph") or ([root] if "op" in root.fields else [])
    if not any("op" in graph.fields or "node" in graph.fields for graph in graphs):
        raise root.error("this is not a GE dump: it has no `graph { op { … } }` or `graph { node { … } }`")
    if "node" not in graphs[0].fields:
        return [_proto_graph(graph, weights) for graph in graphs]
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


def _op(source: Message, type: str, edges: list[str]) -> OpRecord:
    if not source.text("name") or not type:
        raise source.error("this op has no name or no type")
    tensors = [_tensor(text) if text else None for text in edges]
    inputs = [each for each in tensors if each is None or each[1] != CONTROL]
    after = [each[0] for each in tensors if each and each[1] == CONTROL]
    return OpRecord(source.text("name"), type, source, inputs, after)


def _proto_graph(graph: Message, weights: FileSpan | None) -> GraphRecord:
    ops = [_proto_op(op, weights) for op in graph.messages("op")]
    attrs = {key: proto_value(value) for key, value in attributes_of(graph).items()}
    return GraphRecord(graph.text("name"), graph, ops, list(map(_tensor, graph.texts("output"))), attrs)


def _proto_op(source: Message, weights: FileSpan | None) -> OpRecord:
    older = zip(source.texts("src_name"), source.integers("src_index"), strict=False)
    edges = source.texts("input") or [name and f"{name}:{index}" for name, index in older]
    op = _op(source, source.text("type"), edges)
    for key, value in attributes_of(source).items():
        if key == "value" and "t" in value.fields:
            op.weight = _weight(op.name, value.message("t"), weights)
        if not _BOOKKEEPING.fullmatch(key):
            op.attrs[key] = with_named_numbers(key, proto_value(value))
    op.attrs |= {name: tuple(source.integers(name)) for name in (OFFSETS, WORKSPACES, WORKSPACE_SIZES)}
    if max(len(source.fields.get(name, ())) for name in ("input_desc", "output_desc")) > MOST_PORTS:
        raise source.error(f"{op.name} has more than {MOST_PORTS:,} inputs or outputs, the limit")
    outputs = source.messages("output_desc")
    op.input_descs = dict(enumerate(map(proto_desc, source.messages("input_desc"))))
    op.output_descs = dict(enumerate(map(proto_desc, outputs)))
    op.stream = source.integer("stream_id")
    op.subgraphs = list(filter(None, source.texts("subgraph_name")))
    return _with_output_details(op, list(map(_proto_details, outputs)))


def _weight(
    name: str, tensor: Message, weights: FileSpan | None
) -> tuple[TensorDesc | None, bytes | FileSpan]:
    stored, data = tensor.message("desc"), b"".join(tensor.blobs("data"))
    desc = proto_desc(stored) if "desc" in tensor.fields else None
    if data or weights is None or not (size := stored.integer("weight_size")):
        return desc, data
    return desc, weights.part(stored.integer("data_offset"), size, f"the weight {name}")


def _proto_details(desc: Message) -> dict[str, Any]:
    attrs = attributes_of(desc)
    origin = {name: proto_value(attrs[name]) for name in (_ORIGIN_NAME, _ORIGIN_INDEX) if name in attrs}
    return {"size": desc.integer("size"), "reuse_input": any(desc.flags("reuse_input")), **origin}


def _with_output_details(op: OpRecord, details: list[dict[str, Any]]) -> OpRecord:
    """`details` are what each output's descriptor says beside its dtype, shape and format."""
    origins = (x.get(_ORIGIN_NAME) and f"{x[_ORIGIN_NAME]}:{x.get(_ORIGIN_INDEX) or 0}" for x in details)
    op.attrs[ORIGIN_TENSORS] = tuple(each or "" for each in origins)
    op.attrs[SIZES] = tuple(each.get("size", 0) for each in details) if op.attrs.get(OFFSETS) else ()
    op.attrs[REUSES] = tuple(bool(each.get("reuse_input")) for each in details)
    unset = [name for name in (OFFSETS, WORKSPACES) if not op.attrs.get(name)]
    unset += [name for name in (ORIGIN_TENSORS, SIZES, REUSES) if not any(op.attrs[name])]
    for name in [*unset, *[WORKSPACE_SIZES] * (WORKSPACES in unset)]:
        op.attrs.pop(name, None)
    return op


def _onnx_op(source: Message) -> OpRecord:
    op = _op(source, source.text("op_type").removeprefix("ge:"), source.texts("input"))
    ports: dict[tuple[str, int], dict[str, Any]] = defaultdict(dict)
    for each in source.messages("attribute"):
        name = each.text("name")
        if whole := _JSON_DESC.fullmatch(name):
            ports[whole[1], int(whole[2])] = _json_desc(each)
        elif part := _DESC_FIELD.fullmatch(name):
            if part[3] and (key := part[2].removeprefix("attr_")) in _DESC_FIELDS:
                ports[part[1], int(part[3])].setdefault(key, onnx_value(each))
        elif name == "stream_id":
            op.stream = each.integer("i")
        elif name == "subgraph_name":
            op.subgraphs = list(filter(None, each.texts("strings") or each.texts("s")))
        elif name == "value_data":
            op.weight = (None, b"".join(each.blobs("s")))
        elif not _BOOKKEEPING.fullmatch(name):
            op.attrs[name] = with_named_numbers(name, onnx_value(each))
    for (side, index), fields in ports.items():
        (op.input_descs if side == "input" else op.output_descs)[index] = _onnx_desc(source, fields)
    count = max(op.output_descs, default=-1) + 1
    return _with_output_details(op, [ports.get(("output", index), {}) for index in range(count)])


def _json_desc(attribute: Message) -> dict[str, Any]:
    """An op with 20 ports or more has one JSON object for each, whose own attributes are protobuf text."""
    try:
        fields = json.loads(attribute.text("s"))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise attribute.error(f"{attribute.text('name')} should be a descriptor as a JSON object")
    for name in fields.keys() & {_ORIGIN_NAME, _ORIGIN_INDEX}:
        fields[name] = proto_value(parse(str(fields[name]), f"{attribute.text('name')} of a dump"))
    return fields


def _onnx_desc(op: Message, fields: dict[str, Any]) -> TensorDesc:
    def text(name: str) -> str:
        return str(fields.get(name) or "")

    def sizes(name: str) -> list[int] | None:
        value = fields.get(name)
        if value and not (isinstance(value, list | tuple) and all(type(each) is int for each in value)):
            raise op.error(f"a descriptor's {name} in this op is not a list of whole numbers")
        return None if value is None else list(value or ())

    return describe(
        text("dtype") or "DT_UNDEFINED",
        sizes("shape") or [],
        text("layout"),
        text("origin_dtype"),
        sizes("origin_shape"),
        text("origin_layout"),
    )
