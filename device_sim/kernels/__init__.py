"""The built-in kernels, one file a family, and the classes from which a plug-in derives its own.

A new kernel subclasses `KernelFactory` (factory.py) and joins the list in `builtin_kernels`.
"""

from functools import cache

from . import (
    attention,
    buffers,
    convolution,
    decoders,
    elementwise,
    matrix,
    microscaling,
    movement,
    recurrent,
    rows,
)
from .elementwise import ElementwiseKernel
from .factory import KernelCall, KernelFactory, UnsuitableError
from .registry import KernelRegistry
from .streaming import VectorKernel

__all__ = [
    "ElementwiseKernel",
    "KernelCall",
    "KernelFactory",
    "KernelRegistry",
    "UnsuitableError",
    "VectorKernel",
    "builtin_kernels",
]


@cache
def builtin_kernels() -> KernelRegistry:
    """Of two kernels that are equally fast, the earlier in this list wins."""
    return KernelRegistry(
        [
            convolution.SmallChannelConvolution,
            convolution.DepthwiseConvolution,
            convolution.PointwiseConvolution,
            convolution.GeneralConvolution,
            convolution.RepackingConvolution,
            matrix.CubeMatMul,
            matrix.RepackingMatMul,
            matrix.VectorMatMul,
            attention.Attention,
            recurrent.Recurrent,
            elementwise.Elementwise,
            elementwise.ScalarElementwise,
            elementwise.ChannelAffine,
            rows.Softmax,
            rows.LayerNorm,
            rows.AddLayerNorm,
            rows.RmsNorm,
            rows.ChannelNorm,
            rows.Reduction,
            rows.RowScan,
            rows.GlobalPool,
            rows.Pool,
            rows.Rotary,
            rows.LocalResponseNorm,
            rows.DynamicQuantize,
            rows.TopK,
            microscaling.QuantizeMx,
            microscaling.DequantizeMx,
            movement.Copy,
            movement.Concat,
            movement.Transpose,
            movement.TransData,
            movement.Gather,
            movement.Resize,
            movement.Fill,
            buffers.BufferCopy,
            decoders.CubeMatMulNBits,
            decoders.VectorMatMulNBits,
            decoders.GatherBlockQuantized,
            decoders.AppendToCache,
            decoders.MultiHeadAttention,
            decoders.GroupQueryAttention,
            decoders.ContribRotary,
            decoders.SkipLayerNorm,
            decoders.SkipRmsNorm,
        ]
    )
