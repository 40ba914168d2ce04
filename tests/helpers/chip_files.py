"""Writes the binary files of an Ascend chip, byte by byte: an .om, and a kernel's tensor dump."""

import struct
from dataclasses import dataclass

import numpy as np

from tests.helpers.ge_writer import Desc, GeOp, input_descs, planned_size

DTYPES = {
    "DT_UNDEFINED": 0,
    "DT_FLOAT": 1,
    "DT_FLOAT16": 2,
    "DT_INT8": 3,
    "DT_UINT8": 4,
    "DT_INT32": 7,
    "DT_INT64": 8,
    "DT_BOOL": 11,
}
NUMPY_DTYPES = {
    "float32": "DT_FLOAT",
    "float16": "DT_FLOAT16",
    "int8": "DT_INT8",
    "uint8": "DT_UINT8",
    "int32": "DT_INT32",
    "int64": "DT_INT64",
    "bool": "DT_BOOL",
}
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "FRACTAL_NZ": 29, "FRACTAL_Z_3D": 33}


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number: int, *values) -> bytes:
    """Repeated once for each value."""

    def one(value) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 5) + struct.pack("<f", value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(map(one, values))


def shape(dims) -> bytes:
    return field(1, b"".join(map(varint, dims))) if len(dims) else b""


class _Graphs:
    def __init__(self, compressed: bool) -> None:
        self.compressed, self.weights = compressed, b""
        self.names: dict[tuple[str, bool], int] = {}
        self.texts: dict[str, int] = {}

    def attrs(self, number: int, attrs: dict) -> bytes:
        return field(number, *(self._attr(*each) for each in attrs.items()))

    def _attr(self, name: str, value) -> bytes:
        values = value if isinstance(value, list | tuple) else [value]
        is_text = bool(values) and isinstance(values[0], str)
        if self.compressed:
            number = self.names.setdefault((name, is_text), len(self.names))
            name = bytes([0, number % 127 + 1, *[number // 127 + 1] * (number >= 127)])
            values = [self.texts.setdefault(x, len(self.texts)) for x in values] if is_text else values
        numbers = {str: 2, int: 3, float: 4, bool: 5, bytes: 12}
        data = b"".join(
            field(10, self.attrs(2, x)) if isinstance(x, dict) else field(numbers[type(x)], x) for x in values
        )
        return field(1, name) + field(2, field(1, data) if isinstance(value, list | tuple) else data)

    def desc(self, desc: Desc) -> bytes:
        attrs = {"_datadump_origin_name": desc.source} if desc.source else {}
        if origin := desc.origin:
            attrs |= {
                "origin_shape": origin.dims,
                "origin_format": origin.layout,
                "origin_data_type": origin.dtype,
            }
        stored = field(2, DTYPES[desc.dtype]) + field(3, shape(desc.dims)) + field(4, desc.layout)
        return stored + self.attrs(5, attrs) + field(10, planned_size(desc))

    def op(self, op: GeOp, ops: list[GeOp]) -> bytes:
        attrs = dict(op.attrs)
        if op.data:
            place = field(11, len(op.data)) + field(18, len(self.weights))
            attrs["value"] = field(1, self.desc(op.outputs[0]) + place)
            self.weights += op.data
        edges = field(1, op.name) + field(2, op.type) + field(5, *op.inputs) + field(22, op.stream)
        memory = field(29, *op.offsets) + field(30, *op.workspaces) + field(31, *op.workspaces.values())
        descs = field(33, *map(self.desc, input_descs(op, ops))) + field(34, *map(self.desc, op.outputs))
        return edges + self.attrs(10, attrs) + memory + descs

    def model(self, ops: list[GeOp]) -> bytes:
        graph = field(7, field(1, "main") + field(6, *(self.op(op, ops) for op in ops)))
        dictionary = {
            "om_compress_version": 1,
            "attr_name_enum": [name for name, _ in self.names],
            "attrs_use_string_value": [is_text for _, is_text in self.names],
            "attr_value_enum": list(self.texts),
        }
        return graph + _Graphs(False).attrs(11, dictionary if self.compressed else {})


def om_bytes(ops: list[GeOp], newer: bool = False) -> bytes:
    """A newer file has 64-bit lengths and compressed attributes."""
    graphs = _Graphs(compressed=newer)
    parts = [graphs.model(ops), graphs.weights, b"tasks"]
    starts = [sum(map(len, parts[:kind])) for kind in range(3)]
    entries = (struct.pack("<I4xQQ" if newer else "<III", n, starts[n], len(parts[n])) for n in range(3))
    body = struct.pack("<Q" if newer else "<I", 3) + b"".join(entries) + b"".join(parts)
    header = bytearray(b"IMOD" + struct.pack("<II", 256, 0x20000000) + bytes(244))
    struct.pack_into(*(("<Q", header, 184) if newer else ("<I", header, 76)), len(body))
    return bytes(header) + body


@dataclass
class Stored:
    """A tensor as the chip holds it."""

    array: np.ndarray
    format: str
    source_shape: tuple[int, ...]
    source: tuple[str, int] | None = None


def dump_bytes(name: str, inputs: list[Stored], outputs: list[Stored]) -> bytes:
    def common(each: Stored) -> bytes:
        dtype = DTYPES[NUMPY_DTYPES[each.array.dtype.name]]
        return field(1, dtype) + field(2, FORMATS[each.format]) + field(3, shape(each.array.shape))

    def origin(each: Stored) -> bytes:
        return field(4, field(1, each.source[0]) + field(2, each.source[1])) if each.source else b""

    header = field(1, "2.0") + field(6, name)
    for each in outputs:
        header += field(
            3, common(each) + origin(each) + field(6, each.array.nbytes) + field(7, shape(each.source_shape))
        )
    for each in inputs:
        header += field(4, common(each) + field(5, each.array.nbytes) + field(6, shape(each.source_shape)))
    return struct.pack("<Q", len(header)) + header + b"".join(x.array.tobytes() for x in (*inputs, *outputs))
