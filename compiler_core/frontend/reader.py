"""Reads an ONNX file, binary or text, and says what a file is when it is not one."""

import re
from contextlib import suppress
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ..errors import PasslensError
from ..ir import Array, Graph
from ..limits import LARGEST_MODEL
from ..text_files import decode_text, read_text
from .drawn_weights import draw_weights
from .importer import import_model
from .large_files import LARGE, read_apart
from .tensors import WeightReader

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")
HEAD_BYTES = 512

_FROM_TORCH = "Load the model in PyTorch and export it with torch.onnx.export."
_FROM_TENSORFLOW = "Convert it to ONNX with tf2onnx."
_ONLY_WEIGHTS = "It holds weights but no graph. Export the model with optimum-cli or torch.onnx.export."
_OTHER_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)", "an HTML or XML page", "Download the raw file."),
    (rb"PK\x03\x04.*(data\.pkl|/data/|constants\.pkl)", "a PyTorch checkpoint", _FROM_TORCH),
    (rb"PK\x03\x04", "a zip archive", f"Unpack it, unless it is a PyTorch checkpoint. If so: {_FROM_TORCH}"),
    (rb"\x1f\x8b", "a gzip archive", "Unpack it first."),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", _FROM_TORCH),
    (rb'.{4}\x00{4}\{\s*"', "a safetensors file", _ONLY_WEIGHTS),
    (rb"GGUF", "a GGUF file", _ONLY_WEIGHTS),
    (rb".{4}TFL3", "a TensorFlow Lite model", _FROM_TENSORFLOW),
    (rb".{4}ORTM", "a model in ONNX Runtime's own format", "Open the .onnx file that it was made from."),
    (rb"\x89HDF", "an HDF5 file, such as a Keras model", _FROM_TENSORFLOW),
    (
        rb"\x08\x01\x12.{1,5}\x0a.*(serve|VarHandleOp|Placeholder)",
        "a TensorFlow SavedModel",
        _FROM_TENSORFLOW,
    ),
    (rb"\x0a.{1,5}\x0a.*\x12.(Placeholder|Const|NoOp)", "a TensorFlow graph", _FROM_TENSORFLOW),
    (rb"\x93NUMPY", "a NumPy array", "Input values go with --inputs."),
    (rb"(?s)(\xef\xbb\xbf)?\s*(#[^\n]*\n\s*)*<\s*\w+\s*:", "ONNX text", "Give it the suffix .onnxtxt."),
)


def read_graph(path: Path) -> Graph:
    """The graph in a file, not yet inferred."""
    model, in_memory = _read_apart(path) or (read_model(path), {})
    return import_model(model, weights=WeightReader(path.absolute().parent, in_memory))


def _read_apart(path: Path) -> tuple[onnx.ModelProto, dict[str, Array]] | None:
    """None for a file that is small or odd, which leaves it to `read_model` to say what is wrong."""
    with suppress(OSError, ValueError, DecodeError):
        if path.suffix.lower() not in TEXT_SUFFIXES and LARGE < path.stat().st_size <= LARGEST_MODEL:
            model, in_memory = read_apart(path)
            return (model, in_memory) if _is_whole(model) else None
    return None


def _is_whole(model: onnx.ModelProto) -> bool:
    return bool((model.ir_version or model.opset_import) and (model.graph.node or model.graph.output))


def read_model(path: Path) -> onnx.ModelProto:
    """The model in a file. Weights that it keeps in other files are not read."""
    if path.suffix.lower() in TEXT_SUFFIXES and path.is_file():
        return parse_text(read_text(path), path.name)
    data = _read_bytes(path)
    if path.suffix.lower() in TEXT_SUFFIXES:  # a pipe, which can be read only once
        return parse_text(decode_text(data, path.name), path.name)
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise PasslensError(f"{path.name} {_what_is_wrong(data)}") from None
    if not _is_whole(model):
        raise PasslensError(f"{path.name} {_what_is_wrong(data)}")
    return model


def parse_text(text: str, name: str = "the text") -> onnx.ModelProto:
    """A model in ONNX's text format."""
    if not text.strip():
        raise PasslensError(f"{name} is empty")
    try:
        return draw_weights(onnx.parser.parse_model(text))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, DecodeError) as error:
        raise PasslensError(_syntax_error(error, text, name)) from None


def _syntax_error(error: Exception, text: str, name: str) -> str:
    said = error.args[0] if error.args else ""
    said = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
    place = re.search(r"line: (\d+) column: (\d+)", said)
    if place is None:
        return f"{name} is not valid ONNX text: {said}"
    line = "".join(text.split("\n")[int(place[1]) - 1 :][:1]).strip()[:120]
    problem = said.strip().splitlines()[-1].rstrip(".")
    return f"{name}, line {place[1]}, column {place[2]}: {problem}" + (f", in `{line}`" if line else "")


def _read_bytes(path: Path) -> bytes:
    if path.is_dir():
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
    for signature, what, advice in _OTHER_FORMATS:
        if re.match(signature, data[:HEAD_BYTES], re.DOTALL):
            return f"is {what}, not a binary ONNX model. {advice}"
    return None


def _what_is_wrong(data: bytes) -> str:
    if other := _other_format(data):
        return other
    if re.match(rb"\x08[\x01-\x20]([\x12\x1a\x22\x28\x32\x3a\x42]|$)", data):  # the IR version, then a field
        return f"is cut off or damaged: it starts as ONNX, but its {len(data):,} bytes hold no whole graph"
    return f"is not an ONNX model: it starts with {data[:16]!r}"
