"""Weights of 2, 4 or 8 bits, with a scale for each block of a row: how language models are shipped.

    weight = (code − zero point) × scale

Codes are packed into bytes, the first in the lowest bits. Without zero points, the middle code is zero.
Activations stay floats, so a weight is widened on its way to the product, and never stored that way.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from ..ir import Array, DType, TensorDesc
from ..metadef import Family, Site, at_least, one_of
from ..support.errors import UnsupportedError
from .contrib import MICROSOFT, _Contrib, padded
from .operands import MATRIX_FORMATS, axis_of, require_rank_from, require_shape, same_size

AT_ONCE = 1 << 21  # weights that are widened together, so that a vocabulary's worth never is


def unpack_codes(packed: Array, bits: int) -> Array:
    """Along the last axis. Each byte is spread over a word, in whose bytes its codes then lie apart."""
    count = 8 // bits
    words = packed.astype(f"<u{count}", order="C")
    spread = reduce(np.bitwise_or, (words << place * (8 - bits) for place in range(1, count)), words)
    return np.asarray(spread.view(np.uint8) & (2**bits - 1))


def dequantize_blocks(codes: Array, scales: Array, zeros: Array | int, block: int) -> Array:
    """`scales` has one number for each block along the last axis of `codes`. The last block may be short."""
    length, blocks = codes.shape[-1], scales.shape[-1]
    if length < blocks * block:
        codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, blocks * block - length)])
    weights = codes.reshape(*scales.shape, block).astype(scales.dtype)
    weights -= np.asarray(zeros).astype(scales.dtype)[..., None]
    weights *= scales[..., None]
    return weights.reshape(*scales.shape[:-1], blocks * block)[..., :length]


def _as_int8_blocks(block: int, a: Array) -> Array:
    peaks = np.maximum.reduceat(np.abs(a.astype(np.float32)), np.arange(0, a.shape[-1], block), -1)
    steps = np.where(peaks > 0, peaks / 127, 1).repeat(block, -1)[..., : a.shape[-1]]
    return np.asarray(np.rint(a / steps) * steps, a.dtype)


def _require_elements(desc: TensorDesc | None, where: str, *sizes: int) -> None:
    """Some exporters flatten these tensors."""
    if desc and desc.is_static and desc.elements != prod(sizes):
        require_shape(desc, where, sizes)


class MatMulNBits(_Contrib):
    """A·Bᵀ + bias, where B has N rows of K block-quantised weights."""

    name = f"{MICROSOFT}MatMulNBits"
    family = Family.MATRIX
    formats = {"A": MATRIX_FORMATS}
    ranges = {"bits": one_of(2, 4, 8), "block_size": at_least(16), "K": at_least(1), "N": at_least(1)}
    most_inputs = 6
    honoured = ("K", "N", "bits", "block_size", "accuracy_level")

    def require_native(self, site: Site) -> None:
        super().require_native(site)
        if any(site.node.inputs[4:5]):
            raise UnsupportedError("MatMulNBits with g_idx")

    def permitted_rounding(self, site: Site) -> Callable[[Array], Array] | None:
        if half := {2: DType.FLOAT16, 3: DType.BFLOAT16}.get(site["accuracy_level"]):
            return lambda a: a.astype(half.numpy).astype(a.dtype)
        return partial(_as_int8_blocks, site["block_size"]) if site["accuracy_level"] == 4 else None

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc, scales: TensorDesc, *others: Any) -> TensorDesc:
        zeros, _, bias = padded(others, 3)
        rows, bits, blocks = site["N"], site["bits"], -(-site["K"] // site["block_size"])
        require_rank_from(a, "A", 1)
        same_size(site["K"], a.dims[-1], "A", "the last axis")
        _require_elements(b, "B", rows, blocks, site["block_size"] * bits // 8)
        _require_elements(scales, "scales", rows, blocks)
        is_packed = zeros and zeros.dtype is DType.UINT8
        _require_elements(zeros, "zero_points", rows, -(-blocks * bits // 8) if is_packed else blocks)
        require_shape(bias, "bias", (rows,))
        return TensorDesc(a.dtype, (*a.dims[:-1], rows))

    def evaluate(self, site: Site, a: Array, b: Array, scales: Array, *others: Any) -> Any:
        zeros, _, bias = padded(others, 3)
        rows, bits = site["N"], site["bits"]
        b, scales = b.reshape(rows, -1), scales.reshape(rows, -1)
        if zeros is None:
            zeros = np.full((rows, 1), 2 ** (bits - 1))
        elif zeros.dtype == np.uint8:
            zeros = unpack_codes(zeros.reshape(rows, -1), bits)[:, : scales.shape[1]]
        zeros, y = zeros.reshape(rows, -1), np.empty((*a.shape[:-1], rows), a.dtype)
        step = max(1, AT_ONCE // site["K"])
        for part in (slice(start, start + step) for start in range(0, rows, step)):
            weights = dequantize_blocks(
                unpack_codes(b[part], bits), scales[part], zeros[part], site["block_size"]
            )
            y[..., part] = a @ weights[:, : site["K"]].T
        return y if bias is None else y + bias


class GatherBlockQuantized(_Contrib):
    """Looks rows up in a block-quantised table, such as the embeddings of a vocabulary."""

    name = f"{MICROSOFT}GatherBlockQuantized"
    family = Family.INDEXING
    ranges = {"bits": one_of(2, 4, 8)}
    most_inputs = 4
    honoured = ("bits", "block_size", "gather_axis", "quantize_axis")

    def require_native(self, site: Site) -> None:
        super().require_native(site)
        data = site.inputs[0]
        assert data is not None
        rank = data.origin.rank
        axes = axis_of(site["gather_axis"], rank), axis_of(site["quantize_axis"], rank)
        if axes != (0, rank - 1) or rank < 2 or not data.dtype.is_integer or site["block_size"] < 1:
            raise UnsupportedError("GatherBlockQuantized other than of rows of integer blocks")

    def infer(
        self, site: Site, data: TensorDesc, at: TensorDesc, scales: TensorDesc, *zeros: Any
    ) -> TensorDesc:
        length = data.dims[-1] * (8 // site["bits"] if data.dtype is DType.UINT8 else 1)
        if isinstance(length, int):
            require_shape(scales, "scales", (*data.dims[:-1], -(-length // site["block_size"])))
        return TensorDesc(scales.dtype, (*at.dims, *data.dims[1:-1], length))

    def evaluate(
        self, site: Site, data: Array, at: Array, scales: Array, zeros: Array | None = None
    ) -> Array:
        if data.dtype != np.uint8:  # int4 and uint4, of which NumPy holds one in a byte
            return dequantize_blocks(
                data[at], scales[at], 0 if zeros is None else zeros[at], site["block_size"]
            )
        bits, blocks = site["bits"], scales.shape[-1]
        zero = 2 ** (bits - 1) if zeros is None else unpack_codes(zeros[at], bits)[..., :blocks]
        return dequantize_blocks(unpack_codes(data[at], bits), scales[at], zero, site["block_size"])
