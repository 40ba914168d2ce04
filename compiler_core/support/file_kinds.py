"""Tells from its first bytes what a file is, when it is not what was asked for."""

import re
from typing import NamedTuple

HEAD_BYTES = 512

FROM_TORCH = "Load the model in PyTorch and export it with torch.onnx.export."
FROM_TENSORFLOW = "Convert it to ONNX with tf2onnx."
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

# What a download that went wrong leaves in the place of any file.
LFS_POINTER = FileKind(
    _BOM + rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."
)
WEB_PAGE = FileKind(
    rb"(?i)" + _BOM + rb"\s*(<!--[^>]*>\s*)*<(!doctype|html|\?xml)",
    "an HTML or XML page",
    "Download the raw file.",
)
STAND_INS = (LFS_POINTER, WEB_PAGE)

BINARY_KINDS = (
    FileKind(_ZIP + rb".*(data\.pkl|/data/|constants\.pkl)", "a PyTorch checkpoint", FROM_TORCH),
    FileKind(_ZIP + rb".{26}(metadata\.json|config\.json|model\.weights)", "a Keras model", FROM_TENSORFLOW),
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
    FileKind(rb".{4}TFL3", "a TensorFlow Lite model", FROM_TENSORFLOW),
    FileKind(
        rb".{4}ORTM", "a model in ONNX Runtime's own format", "Open the .onnx file that it was made from."
    ),
    FileKind(rb"\x89HDF", "an HDF5 file, such as a Keras model", FROM_TENSORFLOW),
    FileKind(
        rb"\x08\x01\x12.{1,5}\x0a.*(serve|VarHandleOp|Placeholder)",
        "a TensorFlow SavedModel",
        FROM_TENSORFLOW,
    ),
    FileKind(rb"\x0a.{1,5}\x0a.*\x12.(Placeholder|Const|NoOp)", "a TensorFlow graph", FROM_TENSORFLOW),
    FileKind(rb"\x93NUMPY", "a NumPy array", "Input values go with --inputs."),
)

# The start of a binary ONNX model: the IR version, then another field.
ONNX = FileKind(
    rb"\x08[\x01-\x20]([\x12\x1a\x22\x28\x32\x3a\x42]|$)",
    "a binary ONNX model",
    "Open it as a source, under the suffix .onnx.",
)


def kind_of(data: bytes, *kinds: FileKind) -> FileKind | None:
    """The first of the kinds that fits."""
    return next((kind for kind in kinds if kind.fits(data)), None)
