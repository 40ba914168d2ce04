"""Reads an ONNX file, binary or text, and says what a file is when it is not one."""

import os
import re
from contextlib import suppress
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ..ir import Graph
from ..support.errors import PasslensError
from ..support.file_kinds import (
    BINARY_KINDS,
    HEAD_BYTES,
    ONNX,
    STAND_INS,
    TEXT_KINDS,
    TEXT_START,
    FileKind,
    kind_by_suffix,
    kind_of,
)
from ..support.limits import LARGEST_MODEL
from ..support.text_files import decode_text, read_text
from .importer import import_model
from .large_files import LARGE, Span, read_apart, reading_meanwhile
from .random_weights import fill_random_weights
from .syntax_errors import Mistake, find_mistake
from .tensors import WeightReader

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")

_SAVE_AS_BINARY = "Convert it with onnx.load and onnx.save."
_TEXT_KINDS = (
    FileKind(TEXT_START + rb"<\s*\w+\s*:", "ONNX text", "Give it the suffix .onnxtxt."),
    FileKind(rb"\xff\xfe|\xfe\xff", "UTF-16 text", "If it is ONNX text, give it the suffix .onnxtxt."),
    *TEXT_KINDS,
    FileKind(TEXT_START + rb'(\{\s*")?ir_?[vV]ersion', "ONNX as JSON or protobuf text", _SAVE_AS_BINARY),
)
# A type before its shape or its tensor's name. Strings are matched too, so that they are passed over.
_TYPE = re.compile(
    rf'"(?:\\.|[^"\\])*"|\b({"|".join(onnx.TensorProto.DataType.keys())})\b(?=\s*\[|[ \t]+\w)', re.IGNORECASE
)


def read_graph(path: Path) -> Graph:
    """The graph in a file, not yet inferred."""
    model, spans = _read_apart(path) or (read_model(path), {})
    with reading_meanwhile(path, spans) as in_memory:
        return import_model(model, weights=WeightReader.beside(path, in_memory))


def read_outline(path: Path) -> onnx.ModelProto:
    """The model in a file, in which large initializers are external data that has not been read."""
    found = _read_apart(path)
    return found[0] if found else read_model(path)


def _read_apart(path: Path) -> tuple[onnx.ModelProto, dict[str, Span]] | None:
    """None for a file that is small or odd, which leaves it to `read_model` to say what is wrong."""
    with suppress(OSError, ValueError, DecodeError):
        if path.suffix.lower() not in TEXT_SUFFIXES and LARGE < path.stat().st_size <= LARGEST_MODEL:
            model, spans = read_apart(path)
            return (model, spans) if _is_whole(model) else None
    return None


def _is_whole(model: onnx.ModelProto) -> bool:
    return bool((model.ir_version or model.opset_import) and (model.graph.node or model.graph.output))


def read_model(path: Path) -> onnx.ModelProto:
    """The model in a file. Weights that it keeps in other files are not read."""
    if path.suffix.lower() in TEXT_SUFFIXES and os.path.isfile(path):
        return parse_text(read_text(path), path.name)
    data = _read_bytes(path)
    if path.suffix.lower() in TEXT_SUFFIXES:  # a pipe, which can be read only once
        return parse_text(decode_text(data, path.name), path.name)
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise PasslensError(f"{path.name} {_what_is_wrong(data, path)}") from None
    if not _is_whole(model):
        raise PasslensError(f"{path.name} {_what_is_wrong(data, path)}")
    return model


def parse_text(text: str, name: str = "the text") -> onnx.ModelProto:
    """A model in ONNX's text format."""
    if not text.strip():
        raise PasslensError(f"{name} is empty")
    try:
        return fill_random_weights(_parsed(text))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, DecodeError) as error:
        raise PasslensError(_syntax_error(error, text, name)) from None


def _parsed(text: str) -> onnx.ModelProto:
    """ONNX's parser knows its types only in lower case."""
    try:
        return onnx.parser.parse_model(text)
    except onnx.parser.ParseError:
        return onnx.parser.parse_model(_TYPE.sub(lambda match: (match[1] or "").lower() or match[0], text))


def _syntax_error(error: Exception, text: str, name: str) -> str:
    said = error.args[0] if error.args else ""
    said = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
    place = re.search(r"line: (\d+) column: (\d+)", said)
    if place is None:
        return f"{name} is not valid ONNX text: {said}"
    lines, number = text.split("\n"), int(place[1])
    start = (
        "".join(lines[number - 1 : number]).encode()[: int(place[2]) - 1].decode(errors="ignore")
    )  # in bytes
    offset = sum(len(line) + 1 for line in lines[: number - 1]) + len(start)
    offset, problem = find_mistake(text, Mistake(offset, said.strip().splitlines()[-1].rstrip(".")))
    number, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    line = lines[number - 1].strip()[:120]
    return f"{name}, line {number}, column {column}: {problem}" + (f", in `{line}`" if line else "")


def _read_bytes(path: Path) -> bytes:
    if os.path.isdir(path):
        raise PasslensError(f"{path} is a folder. Name the .onnx file in it.")
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > LARGEST_MODEL or path.is_char_device()
            data = file.read(HEAD_BYTES if too_large else -1)
    except FileNotFoundError:
        raise PasslensError(f"{path} does not exist") from None
    except OSError as error:
        raise PasslensError(f"{path} cannot be read: {error.strerror}") from None
    if too_large:
        cause = _other_format(data) or "is above 2 GB, ONNX's limit. Save its weights as external data."
        raise PasslensError(f"{path.name} {cause}")
    if not data:
        raise PasslensError(f"{path.name} is empty")
    return data


def _other_format(data: bytes) -> str | None:
    kind = kind_of(data, *STAND_INS, *BINARY_KINDS, *_TEXT_KINDS)
    return kind.in_place_of(ONNX.name) if kind else None


def _what_is_wrong(data: bytes, path: Path) -> str:
    if not kind_of(data, *STAND_INS) and (kind := kind_by_suffix(path.suffix)):
        return kind.in_place_of(ONNX.name)
    if other := _other_format(data):
        return other
    if ONNX.fits(data):
        return f"is cut off or corrupted: it starts as ONNX, but its {len(data):,} bytes hold no whole graph"
    return f"is not an ONNX model: it starts with {data[:16]!r}"
