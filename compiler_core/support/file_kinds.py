"""Tells from its first bytes what a file is, when it is not what was asked for."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HEAD_BYTES = 512

FROM_TORCH = "Load the model in PyTorch and export it with torch.onnx.export."
FROM_KERAS = "Load it in Keras, write a SavedModel with model.export, and open that folder."
FROM_TENSORFLOW = "Open it as the only source, on the command line."
FROM_CHECKPOINT = "Export a SavedModel, and open that folder."
FROM_PADDLE = "Convert it with paddle2onnx."
FROM_XLA = "passlens reads HLO as text, which XLA writes with --xla_dump_to and --xla_dump_hlo_as_text."
FROM_ITS_SOURCE = "passlens does not read this format. Open the ONNX model that it was made from."
ONLY_WEIGHTS = "It holds weights but no graph. Export the model with optimum-cli or torch.onnx.export."


class FileKind(NamedTuple):
    signature: bytes
    name: str
    advice: str

    def fits(self, data: bytes) -> bool:
        return re.match(self.signature, data[:HEAD_BYTES], re.DOTALL) is not None

    def in_place_of(self, wanted: str) -> str:
        """The end of a sentence about the file."""
        return f"is {self.name}, not {wanted}. {self.advice}"


_BOM, _ZIP = rb"(\xef\xbb\xbf)?", rb"PK\x03\x04"
TEXT_START = _BOM + rb"\s*(#[^\n]*\n\s*)*"

# What a download that went wrong leaves in the place of any file.
LFS_POINTER = FileKind(
    _BOM + rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."
)
WEB_PAGE = FileKind(
    rb"(?i)" + _BOM + rb"\s*(<!--[^>]*>\s*)*<(!doctype|html|\?xml(?![^>]*>\s*<(net|PMML)\s))",
    "an HTML or XML page",
    "Download the raw file.",
)
STAND_INS = (LFS_POINTER, WEB_PAGE)

TFLITE = FileKind(rb".{4}TFL3", "a TensorFlow Lite model", FROM_TENSORFLOW)
TENSORFLOW_GRAPH = FileKind(
    rb"\x0a.{1,5}\x0a(.*\x12.(Placeholder|Const|NoOp)|.[\w/.-]+\x12.[A-Z]\w)",
    "a TensorFlow graph",
    FROM_TENSORFLOW,
)
TENSORFLOW_TEXT = FileKind(
    TEXT_START + rb"node\s*\{.*\bop\s*:", "a TensorFlow graph as text", "Give it the suffix .pbtxt."
)

_XML = _BOM + rb"\s*(<\?xml[^>]*>\s*)?"
# Other frameworks' models as text.
TEXT_KINDS = (
    TENSORFLOW_TEXT,
    FileKind(_XML + rb"<net\s", "an OpenVINO model", FROM_ITS_SOURCE),
    FileKind(_XML + rb"<PMML\s", "a PMML model", "passlens does not read this format."),
    FileKind(_BOM + rb"7767517\s", "an ncnn model", FROM_ITS_SOURCE),
    FileKind(TEXT_START + rb"\[net(work)?\]", "a Darknet network", "Convert it to ONNX first."),
    FileKind(rb'\s*\{\s*"nodes"\s*:\s*\[\s*\{\s*"op"', "an MXNet symbol", "Export it with mxnet.onnx."),
    FileKind(
        rb'\s*\{.*"(modelTopology|weightsManifest|graph-model|layers-model)"',
        "a TensorFlow.js model",
        "Convert it with tf2onnx.",
    ),
    FileKind(rb'\s*\{\s*"base_code"', "a PaddlePaddle model", FROM_PADDLE),
    FileKind(rb"model_checkpoint_path:", "the index of a TensorFlow checkpoint", FROM_CHECKPOINT),
    FileKind(TEXT_START + rb"(module\b[^\n]*\{|func\.func)", "MLIR, such as StableHLO", FROM_XLA),
    FileKind(TEXT_START + rb"HloModule\s", "an HLO module", "Give it the suffix .hlo."),
    FileKind(
        TEXT_START + rb"((name|input\w*)\s*:[^\n]*\s+)*(layers?|input_shape)\s*:?\s*\{",
        "a Caffe network",
        "Give it the suffix .prototxt.",
    ),
)
# Those that only their suffix gives away.
_BY_SUFFIX = {
    ".mlmodel": FileKind(b"", "a Core ML model", FROM_ITS_SOURCE),
    ".mlpackage": FileKind(b"", "a Core ML model", FROM_ITS_SOURCE),
    ".pdmodel": FileKind(b"", "a PaddlePaddle model", FROM_PADDLE),
    ".pdiparams": FileKind(b"", "a PaddlePaddle model's weights", FROM_PADDLE),
    ".mil": FileKind(b"", "a compiled Core ML model", FROM_ITS_SOURCE),
    ".mindir": FileKind(b"", "a MindSpore model", 'Export it with mindspore.export(file_format="ONNX").'),
    ".mnn": FileKind(b"", "an MNN model", FROM_ITS_SOURCE),
    ".dlc": FileKind(b"", "a Qualcomm DLC model", FROM_ITS_SOURCE),
    ".engine": FileKind(b"", "a TensorRT engine", FROM_ITS_SOURCE),
    ".meta": FileKind(b"", "a TensorFlow checkpoint's graph", FROM_CHECKPOINT),
}

BINARY_KINDS = (
    FileKind(_ZIP + rb".*(data\.pkl|/data/|constants\.pkl)", "a PyTorch checkpoint", FROM_TORCH),
    FileKind(_ZIP + rb".{26}(metadata\.json|config\.json|model\.weights)", "a Keras model", FROM_KERAS),
    FileKind(_ZIP + rb".{26}[^\0]*\.npy", "a file of NumPy arrays", "Input values go with --inputs."),
    FileKind(
        _ZIP + rb".{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)",
        "an office document",
        "Save a table as CSV.",
    ),
    FileKind(_ZIP, "a zip archive", f"Unpack it, unless it is a PyTorch checkpoint. If so: {FROM_TORCH}"),
    FileKind(rb"\x1f\x8b", "a gzip archive", "Unpack it first."),
    FileKind(rb".{257}ustar[\0 ]", "a tar archive", "Unpack it first."),
    FileKind(rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", FROM_TORCH),
    FileKind(rb'.{4}\x00{4}\{\s*"', "a safetensors file", ONLY_WEIGHTS),
    FileKind(rb"GGUF", "a GGUF file", ONLY_WEIGHTS),
    TFLITE,
    FileKind(rb".{4}ET\d\d", "an ExecuTorch program", FROM_TORCH),
    FileKind(rb"ptrt|ftrt", "a TensorRT engine", FROM_ITS_SOURCE),
    FileKind(rb"RKNN", "an RKNN model", FROM_ITS_SOURCE),
    FileKind(rb"ML\xefR", "MLIR bytecode, such as StableHLO", FROM_XLA),
    FileKind(
        rb".{4}ORTM", "a model in ONNX Runtime's own format", "Open the .onnx file that it was made from."
    ),
    FileKind(rb"\x89HDF", "an HDF5 file, such as a Keras model", FROM_KERAS),
    FileKind(
        rb"\x08\x01\x12.{1,5}\x0a.*(serve|VarHandleOp|Placeholder)",
        "a TensorFlow SavedModel",
        "Open its folder, in which it must be called saved_model.pb.",
    ),
    TENSORFLOW_GRAPH,
    FileKind(rb"\x93NUMPY", "a NumPy array", "Input values go with --inputs."),
)

# The start of a binary ONNX model: the IR version, then another field.
ONNX = FileKind(
    rb"\x08[\x01-\x20]([\x12\x1a\x22\x28\x32\x3a\x42]|$)",
    "a binary ONNX model",
    "Open it as a source, under the suffix .onnx.",
)


def kind_by_suffix(suffix: str) -> FileKind | None:
    return _BY_SUFFIX.get(suffix.lower())


def head_of(path: Path) -> bytes:
    """Empty for what is no plain file, as a pipe can be read only once."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(HEAD_BYTES)
    return b""


def kind_of(data: bytes, *kinds: FileKind) -> FileKind | None:
    """The first of the kinds that fits."""
    return next((kind for kind in kinds if kind.fits(data)), None)
