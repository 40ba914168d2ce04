"""A tensor as bare little-endian bytes, as `ndarray.tofile`, trtexec and Ascend's tools write it."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper

from compiler_core.ir import Array, DType, TensorDesc
from compiler_core.ir.dims import format_shape
from compiler_core.support.errors import PasslensError


def read_raw(path: Path, desc: TensorDesc | None) -> Array:
    """The model gives the dtype and the shape, and the file's length gives one open size."""
    if desc is None or desc.container or desc.dtype is DType.STRING:
        raise PasslensError("raw bytes can only be a tensor of numbers of a known dtype; use .npz or .pb")
    dtype, sizes = desc.dtype, _sizes(desc, path.stat().st_size)
    if dtype.bits % 8:  # several elements share a byte
        return numpy_helper.to_array(
            TensorProto(data_type=dtype.code, dims=sizes, raw_data=path.read_bytes())
        )
    data = np.fromfile(path, np.uint8)
    if dtype is DType.BOOL and data.max(initial=0) > 1:
        raise PasslensError("it has bytes other than 0 and 1, but the model has bool here")
    return data.view(dtype.numpy).reshape(sizes)


def _sizes(desc: TensorDesc, nbytes: int) -> tuple[int, ...]:
    fixed = [size for size in desc.shape or () if isinstance(size, int)]
    wanted = f"{desc.dtype} {format_shape(desc.shape)}"
    if desc.shape is None or len(desc.shape) - len(fixed) > 1:
        raise PasslensError(
            f"raw bytes have no shape, and the model leaves it open ({wanted}); "
            "give the inputs' sizes with --input-shape, or use a .npy file"
        )
    bits = prod(fixed) * desc.dtype.bits
    open_size = max(nbytes * 8 // bits, 1) if bits else 0
    sizes = tuple(size if isinstance(size, int) else open_size for size in desc.shape)
    if replace(desc, shape=sizes).nbytes != nbytes:
        takes = f"{'' if len(fixed) == len(sizes) else 'a multiple of '}{-(-bits // 8):,}"
        raise PasslensError(
            f"it has {nbytes:,} bytes, but {wanted} takes {takes}; "
            "raw bytes must have the model's dtype and shape, which a .npy file need not"
        )
    return sizes
