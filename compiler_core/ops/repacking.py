"""From the packed formats of weight files to what DequantizeLinear takes. `fold_constants` runs these."""

import numpy as np

from ..ir import Array, DType, TensorDesc
from ..ir.dims import ceil_divide
from ..ir.dtypes import FLOATS
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, at_least, one_of
from ..support.errors import PasslensError
from .operands import FLAG, divided, require_rank, require_rank_from, require_shape

GGUF_BLOCK = 32  # weights
GGUF_BLOCK_BYTES = {"q4_0": 2 + 16, "q8_0": 2 + 32}  # a float16 scale, then the integers


class RepackGGUF(Op):
    """Takes GGUF's blocks of 32 weights apart, into signed integers and a scale for each block."""

    family = Family.CONVERSION
    inputs = (Port("blocks", "B"),)
    outputs = (Port("integers", "Q"), Port("scales", "S"))
    attributes = {"encoding": Attribute(str, required=True, range=one_of(*GGUF_BLOCK_BYTES))}
    types = {"B": frozenset({DType.UINT8})}

    def infer(self, site: Site, blocks: TensorDesc) -> list[TensorDesc]:
        require_rank_from(blocks, "blocks", 1)
        *rows, length = blocks.dims
        count = divided(length, GGUF_BLOCK_BYTES[site["encoding"]], "blocks", "the number of bytes in a row")
        dtype = DType.INT4 if site["encoding"] == "q4_0" else DType.INT8
        return [TensorDesc(dtype, (*rows, count * GGUF_BLOCK)), TensorDesc(DType.FLOAT32, (*rows, count))]

    def evaluate(self, site: Site, data: Array) -> tuple[Array, Array]:
        rows, size = data.shape[:-1], GGUF_BLOCK_BYTES[site["encoding"]]
        count = data.shape[-1] // size
        blocks = data.reshape(*rows, count, size)
        scales = np.ascontiguousarray(blocks[..., :2]).view("<f2")[..., 0]
        packed = blocks[..., 2:]
        if site["encoding"] == "q4_0":  # the low halves of the bytes are the first 16 weights, offset by 8
            integers = np.concatenate([packed & 15, packed >> 4], axis=-1).view(np.int8) - 8
        else:
            integers = packed.view(np.int8)
        return integers.reshape(*rows, count * GGUF_BLOCK), scales


class RepackGPTQ(Op):
    """Unpacks GPTQ's 4-bit weights into one row for each output, and sorts the inputs by their groups."""

    family = Family.CONVERSION
    inputs = (
        Port("qweight", "W"),
        Port("scales"),
        Port("qzeros", "W", optional=True),
        Port("g_idx", "I", optional=True),
    )
    outputs = (Port("integers", "Q"), Port("row_scales"), Port("zeros", "Q"), Port("order", "O"))
    attributes = {
        "group_size": Attribute(int, required=True, range=at_least(1)),
        "zero_offset": Attribute(int, 1, range=FLAG),  # what a stored zero point falls short by
    }
    types = {"W": frozenset({DType.INT32}), "T": FLOATS, "I": frozenset({DType.INT32, DType.INT64})}

    def infer(
        self,
        site: Site,
        qweight: TensorDesc,
        scales: TensorDesc,
        qzeros: TensorDesc | None = None,
        g_idx: TensorDesc | None = None,
    ) -> list[TensorDesc]:
        require_rank(qweight, "qweight", 2)
        inputs, outputs = 8 * qweight.dims[0], qweight.dims[1]
        groups = ceil_divide(inputs, site["group_size"])
        hint = f"{inputs} inputs make {groups} groups of {site['group_size']}."
        require_shape(scales, "scales", (groups, outputs), hint)
        require_shape(qzeros, "qzeros", (groups, ceil_divide(outputs, 8)), hint)
        require_shape(g_idx, "g_idx", (inputs,), "It names the group of each input.")
        if g_idx and g_idx.constant is not None and not _is_even(g_idx.constant, site["group_size"]):
            raise InferenceError(_UNEVEN, where="g_idx", hint=hint)
        return [
            TensorDesc(DType.UINT4, (outputs, inputs)),
            scales.with_shape((outputs, groups)),
            TensorDesc(DType.UINT4, (outputs, groups)),
            TensorDesc(DType.INT64, (inputs,)),
        ]

    def evaluate(
        self,
        site: Site,
        qweight: Array,
        scales: Array,
        qzeros: Array | None = None,
        g_idx: Array | None = None,
    ) -> tuple[Array, ...]:
        integers = _nibbles(qweight.T)
        zeros = np.full(scales.shape, 8, np.uint8)
        if qzeros is not None:
            zeros = (_nibbles(qzeros)[:, : len(integers)] + site["zero_offset"]) & 15
        if g_idx is None:
            return integers, scales.T, zeros.T, np.arange(integers.shape[1])
        if not _is_even(g_idx, site["group_size"]):
            raise PasslensError(f"{site.node.name}: {_UNEVEN}")
        order = np.argsort(g_idx, kind="stable")
        return integers[:, order], scales.T, zeros.T, order


_UNEVEN = "g_idx must put group_size inputs into each group"


def _is_even(g_idx: Array, group_size: int) -> bool:
    return np.array_equal(np.sort(g_idx), np.arange(len(g_idx)) // group_size)


def _nibbles(words: Array) -> Array:
    """Each int32 along the last axis holds eight, the first in its lowest bits."""
    packed = np.ascontiguousarray(words, "<i4").view(np.uint8)
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(words), 8 * words.shape[1])
