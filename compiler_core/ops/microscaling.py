"""The microscaling (MX) formats of the Open Compute Project: MXFP8 and MXFP6.

Each block of 32 elements along the last axis shares a scale, which is a power of two stored as E8M0. It
brings the block's largest magnitude into the element type's highest binade. What then lies above that
type's largest number is clamped.
"""

import ml_dtypes
import numpy as np

from ..ir import Array, DType, TensorDesc
from ..ir.dtypes import HALVES
from ..metadef import Attribute, Family, Op, Port, Site, one_of
from .operands import divided, require_rank_from, require_shape

BLOCK = 32
SCALE, SCALE_BIAS, SCALE_NAN = DType.FLOAT8_E8M0, 127, 255
MXFP8, MXFP6 = (DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2), (DType.FLOAT6_E2M3, DType.FLOAT6_E3M2)
ELEMENT_TYPES = {str(dtype): dtype for dtype in (*MXFP8, *MXFP6)}
WIDE = HALVES | {DType.FLOAT32}


def quantized(x: TensorDesc, element: DType) -> tuple[TensorDesc, TensorDesc]:
    """The descriptors of the elements and of the scales."""
    require_rank_from(x, "X", 1)
    blocks = divided(x.dims[-1], BLOCK, "X", "the last axis")
    return TensorDesc(element, x.shape), TensorDesc(SCALE, (*x.dims[:-1], blocks))


def quantize(x: Array, element: DType) -> tuple[Array, Array]:
    """A block that holds an infinity or a NaN gets the scale NaN."""
    blocks = _in_blocks(x)
    largest = float(ml_dtypes.finfo(element.numpy).max)
    peak = np.abs(blocks).max(-1, keepdims=True)
    exponent = np.frexp(peak)[1] - np.frexp(largest)[1]
    exponent = np.where(peak > 0, np.clip(exponent, -SCALE_BIAS, SCALE_BIAS), -SCALE_BIAS)
    elements = np.where(np.isfinite(peak), np.clip(np.ldexp(blocks, -exponent), -largest, largest), 0)
    codes = np.where(np.isfinite(peak), exponent + SCALE_BIAS, SCALE_NAN).astype(np.uint8)
    return elements.reshape(x.shape).astype(element.numpy), codes[..., 0].view(SCALE.numpy)


def _in_blocks(x: Array) -> Array:
    if x.shape[-1] % BLOCK:
        raise ValueError(f"the last axis is {x.shape[-1]}, which is not a multiple of {BLOCK}")
    return x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // BLOCK, BLOCK)


class QuantizeMX(Op):
    """Rounds to MXFP8 or MXFP6: narrow floats, with a power of two as the scale of each block of 32."""

    family = Family.CONVERSION
    inputs = (Port("X"),)
    outputs = (Port("elements", "E"), Port("scales", "S"))
    attributes = {"element": Attribute(str, required=True, range=one_of(*ELEMENT_TYPES))}
    types = {"T": WIDE}

    def infer(self, site: Site, x: TensorDesc) -> tuple[TensorDesc, TensorDesc]:
        return quantized(x, ELEMENT_TYPES[site["element"]])

    def evaluate(self, site: Site, x: Array) -> tuple[Array, Array]:
        return quantize(x, ELEMENT_TYPES[site["element"]])


class DequantizeMX(Op):
    """Multiplies each block of 32 MXFP8 or MXFP6 elements by its scale, in float32."""

    family = Family.CONVERSION
    inputs = (Port("elements", "E"), Port("scales", "S"))
    types = {"E": frozenset(ELEMENT_TYPES.values()), "S": frozenset({SCALE})}

    def infer(self, site: Site, elements: TensorDesc, scales: TensorDesc) -> TensorDesc:
        require_shape(scales, "scales", quantized(elements, elements.dtype)[1].dims)
        return TensorDesc(DType.FLOAT32, elements.shape)

    def evaluate(self, site: Site, elements: Array, scales: Array) -> Array:
        return (_in_blocks(elements) * scales.astype(np.float32)[..., None]).reshape(elements.shape)
