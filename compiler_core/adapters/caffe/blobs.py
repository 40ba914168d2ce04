"""A .caffemodel file: the trained blobs of each layer. All else that it holds is the .prototxt's to say."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from compiler_core.ir import Array
from compiler_core.ir.dims import format_shape
from compiler_core.support.errors import PasslensError
from compiler_core.support.file_kinds import BINARY_KINDS, ONNX, STAND_INS, kind_of
from compiler_core.support.limits import LARGEST_MODEL, MOST_AXES

from ..protobuf.binary import BYTES, INTEGER, BinaryMessage, Schema

OLD_SIZES = ("num", "channels", "height", "width")
# Packed numbers are taken as bytes, which NumPy reads without a copy.
SCHEMA = Schema(
    {
        "network": {"layer": (100, "layer"), "layers": (2, "old_layer")},
        "layer": {"name": (1, BYTES), "blobs": (7, "blob")},
        "old_layer": {"name": (4, BYTES), "blobs": (6, "blob"), "layer": (1, "oldest_layer")},
        "oldest_layer": {"name": (1, BYTES), "blobs": (50, "blob")},
        "blob": {"shape": (7, "shape"), "data": (5, BYTES), "double_data": (8, BYTES)}
        | {name: (number, INTEGER) for number, name in enumerate(OLD_SIZES, 1)},
        "shape": {"dim": (1, INTEGER)},
    }
)


@dataclass(frozen=True)
class Blobs:
    file: str
    of_layer: dict[str, list[Array]]


def read_blobs(path: Path) -> Blobs:
    try:
        if path.stat().st_size > LARGEST_MODEL:
            raise PasslensError(f"{path.name} is above 2 GB, protobuf's limit")
        data = path.read_bytes()
    except OSError as error:
        raise PasslensError(f"{path} cannot be read: {error.strerror}") from None
    try:
        net = BinaryMessage(SCHEMA, "network", data, path.name)
        layers = [*net.messages("layer"), *map(_unwrapped, net.messages("layers"))]
        found = {x.text("name"): [*map(_array, x.messages("blobs"))] for x in layers if "blobs" in x.fields}
        if not layers:
            raise PasslensError(f"{path.name} is not a Caffe model: it holds no layers")
    except PasslensError:
        if kind := kind_of(data, *STAND_INS, *BINARY_KINDS, ONNX):
            raise PasslensError(f"{path.name} {kind.in_place_of('a Caffe model')}") from None
        raise
    return Blobs(path.name, found)


def _unwrapped(layer: BinaryMessage) -> BinaryMessage:
    return layer.message("layer") if "layer" in layer.fields else layer


def _array(blob: BinaryMessage) -> Array:
    is_old = any(name in blob.fields for name in OLD_SIZES)
    shape = tuple(map(blob.integer, OLD_SIZES) if is_old else blob.message("shape").integers("dim"))
    field, dtype = ("double_data", "<f8") if "double_data" in blob.fields else ("data", "<f4")
    data = b"".join(blob.blobs(field))
    is_shape = len(shape) <= MOST_AXES and min(shape, default=1) > 0
    if not is_shape or len(data) != prod(shape) * np.dtype(dtype).itemsize:
        raise blob.error(f"it is corrupted: a blob of {format_shape(shape[:8])} has {len(data):,} bytes")
    with np.errstate(all="ignore"):
        return np.frombuffer(data, dtype).astype(np.float32, copy=False).reshape(shape)
