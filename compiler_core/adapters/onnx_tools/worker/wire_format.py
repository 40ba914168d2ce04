"""The little of protobuf that ONNX Runtime's worker needs, as the `onnx` package may be absent.

A message is a row of numbered fields. Two serialised messages merge when they are concatenated, so a model
gains outputs if a second model that has only those outputs is appended to its file.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from mmap import mmap

# The numbers of the fields in onnx.proto.
MODEL_GRAPH, MODEL_OPSET = 7, 8
GRAPH_NODE, GRAPH_NAME, GRAPH_INPUT, GRAPH_OUTPUT = 1, 2, 11, 12
NODE_INPUT, NODE_OUTPUT, NODE_OP = 1, 2, 4
VALUE_NAME, VALUE_TYPE = 1, 2

WITH_LENGTH = 2  # the wire type of strings and messages
FIXED_BYTES = {1: 8, 5: 4}  # by wire type; the remaining one is a number


def smallest_model() -> bytes:
    """y = Neg(x), for a float vector, in IR version 7 and opset 13."""
    vector = _field(VALUE_TYPE, b"\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01")
    node = _field(NODE_INPUT, b"x") + _field(NODE_OUTPUT, b"y") + _field(NODE_OP, b"Neg")
    graph = _field(GRAPH_NODE, node) + _field(GRAPH_NAME, b"g")
    graph += _field(GRAPH_INPUT, _field(VALUE_NAME, b"x") + vector)
    graph += _field(GRAPH_OUTPUT, _field(VALUE_NAME, b"y") + vector)
    return b"\x08\x07" + _field(MODEL_OPSET, b"\x10\x0d") + _field(MODEL_GRAPH, graph)


def more_outputs(model: mmap, names: Iterable[str]) -> bytes:
    """What to append to the model to make outputs of those of these tensors that its main graph computes.

    Inputs and constants are left out, as OpenVINO refuses them.
    """
    computed = {
        name
        for node in _find(model, (0, len(model)), MODEL_GRAPH, GRAPH_NODE)
        if _strings(model, node, NODE_OP) != [b"Constant"]
        for name in _strings(model, node, NODE_OUTPUT)
    }
    possible = computed - {b"", *_strings(model, (0, len(model)), MODEL_GRAPH, GRAPH_OUTPUT, VALUE_NAME)}
    new = sorted(possible.intersection(name.encode(errors="replace") for name in names))
    return _field(MODEL_GRAPH, b"".join(_field(GRAPH_OUTPUT, _field(VALUE_NAME, name)) for name in new))


def has_external_data(model: mmap) -> bool:
    """It may say yes in error, but never no."""
    return model.find(_field(1, b"location")) >= 0


def _strings(data: mmap, message: tuple[int, int], *path: int) -> list[bytes]:
    return [data[start:end] for start, end in _find(data, message, *path)]


def _find(data: mmap, message: tuple[int, int], *path: int) -> list[tuple[int, int]]:
    """Where the fields at the end of a path of nested fields start and end."""
    spans = [message]
    for number in path:
        spans = [inner for start, end in spans for inner in _spans(data, start, end, number)]
    return spans


def _spans(data: mmap, at: int, end: int, number: int) -> Iterator[tuple[int, int]]:
    while at < end:
        key, at = _read_number(data, at)
        if key & 7 in FIXED_BYTES:
            at += FIXED_BYTES[key & 7]
            continue
        value, at = _read_number(data, at)
        if key & 7 == WITH_LENGTH:
            if key >> 3 == number:
                yield at, at + value
            at += value


def _read_number(data: mmap, at: int) -> tuple[int, int]:
    """Seven bits a byte, the lowest first. The eighth bit says that more follow."""
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def _field(number: int, content: bytes) -> bytes:
    return _number(number << 3 | WITH_LENGTH) + _number(len(content)) + content


def _number(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _number(number >> 7)
