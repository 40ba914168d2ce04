"""Convolutions, as products of image patches (pixels × Cin·kernel) and filters (Cin·kernel × Cout)."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import ClassVar

from compiler_core.ir import Format
from compiler_core.ir.formats import BLOCK, c0_of, merged_groups
from compiler_core.target import OperandLayout

from ..timing import Kernel, Pipe
from .cube import CubeKernel, Product, with_repacking
from .epilogue import own_steps
from .factory import FusedStep, KernelCall, UnsuitableError, ceil_div

SMALL_C0 = 4
STRIDED_SLOWDOWN = 2  # MTE1 also passes over the pixels that it skips, as a 310B4 profile shows for stride 2
RESIDUAL = 3  # FusedConv's input Z


def _filter_input(call: KernelCall) -> int:
    return 3 if call.node.op == "QLinearConv" else 1


def _filter(call: KernelCall) -> tuple[int, ...]:
    return call.shape(_filter_input(call))


def _groups(call: KernelCall) -> int:
    return int(call["group"] or 1)


def _is_depthwise(call: KernelCall) -> bool:
    return _groups(call) > 1 and _filter(call)[1] == 1 and call.node.op != "ConvTranspose"


def _is_pointwise(call: KernelCall) -> bool:
    return _groups(call) == 1 and prod(_filter(call)[2:]) == 1 and call.shape()[2:] == call.output_shape[2:]


class _Convolution(CubeKernel):
    ops: ClassVar[tuple[str, ...]] = ("Conv", "FusedConv", "Int8Conv")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        if len(call.shape()) != 4:
            return []
        formats = [Format.NC1HWC0, Format.ND, Format.ND, Format.ND]
        formats[_filter_input(call)] = Format.FRACTAL_Z
        if self._has_residual(call) and call.shape(RESIDUAL) == call.output_shape:
            formats[RESIDUAL] = Format.NC1HWC0
        return [call.layout(*formats)]

    def product(self, call: KernelCall) -> Product:
        """Groups too narrow to fill a block share one, on its diagonal, as FRACTAL_Z packs them."""
        groups, c0 = _groups(call), c0_of(call.input().dtype)
        inputs, outputs = call.shape()[1] // groups, call.output_shape[1] // groups
        merged = merged_groups(groups, inputs, outputs, c0)
        window = prod(_filter(call)[2:])
        batch, pixels = call.shape()[0], prod(call.output_shape[2:])
        # A transposed convolution applies its filter at each input pixel, and the other kind at each output.
        applied = prod(call.shape()[2:]) if call.node.op == "ConvTranspose" else pixels
        return Product(
            count=ceil_div(groups, merged),
            rows=batch * ceil_div(pixels, BLOCK),
            depth=ceil_div(merged * inputs, c0) * window,
            columns=ceil_div(merged * outputs, BLOCK),
            left_bytes=self.image_bytes(call),
            right_bytes=call.input(_filter_input(call)).nbytes,
            flops=2 * batch * applied * groups * outputs * inputs * window,
            left_slowdown=STRIDED_SLOWDOWN if max(call["strides"] or (1,)) > 1 else 1,
            is_whole_depth=_is_depthwise(call),
        )

    def create(self, call: KernelCall) -> Kernel:
        reads = list(call.reads)
        if call.input().nbytes in reads:  # a fused kernel has its inputs in another order
            reads[reads.index(call.input().nbytes)] = self.image_bytes(call)
        kernel = super().create(replace(call, reads=tuple(reads)))
        if not call["_aipp"]:
            return kernel
        pixels = call.shape()[0] * prod(call.shape()[2:])
        cycles = pixels * call.device.cube.aipp_cycles / kernel.cores
        note = f"The preprocessor converts {pixels:,} pixels as they load, in {cycles:,.0f} cycles a core."
        return replace(kernel, compute={**kernel.compute, Pipe.MTE2: cycles}, notes=(*kernel.notes, note))

    def image_bytes(self, call: KernelCall) -> int:
        """A filter that is lower than its stride skips whole rows."""
        touched = call.output_shape[2] * _filter(call)[2]
        return call.input().nbytes * min(touched, call.shape()[2]) // max(call.shape()[2], 1)

    def steps(self, call: KernelCall) -> list[FusedStep]:
        return own_steps(call, self._has_residual(call))

    def weights(self, call: KernelCall) -> Sequence[int]:
        return [_filter_input(call)]

    def _has_residual(self, call: KernelCall) -> bool:
        return call.node.op in ("FusedConv", "Int8Conv") and call.optional(RESIDUAL) is not None


class GeneralConvolution(_Convolution):
    """MTE1 unfolds the image into patches on its way from L1 to L0A."""

    name = "conv_general"
    ops = ("Conv", "FusedConv", "Int8Conv", "ConvTranspose", "ConvInteger", "QLinearConv")

    def check(self, call: KernelCall) -> None:
        super().check(call)
        if _is_depthwise(call) and call.node.op in DepthwiseConvolution.ops:
            raise UnsuitableError("a depthwise convolution has a kernel of its own")

    def is_typical(self, call: KernelCall) -> bool:
        return super().is_typical(call) and call.node.op != "ConvTranspose" and _groups(call) == 1


class PointwiseConvolution(_Convolution):
    """A 1×1 filter needs no patches, so the pixels of a whole batch form one matrix, padded only once."""

    name = "conv_1x1"

    def check(self, call: KernelCall) -> None:
        super().check(call)
        if not _is_pointwise(call):
            raise UnsuitableError("it is not 1×1 with stride 1 and one group")

    def product(self, call: KernelCall) -> Product:
        pixels = call.shape()[0] * prod(call.output_shape[2:])
        return replace(super().product(call), rows=ceil_div(pixels, BLOCK))


class DepthwiseConvolution(_Convolution):
    """Sixteen channels share a block, on its diagonal, so the cube multiplies mostly zeros.

    A tile holds all the taps of its pixels in L0A, and the filter goes to L0B again for each tile. A larger
    window therefore costs more than its taps: 7 blocks of pixels share one load at 3×3, and only 1 at 7×7.
    """

    name = "conv_depthwise"

    def check(self, call: KernelCall) -> None:
        super().check(call)
        if not _is_depthwise(call):
            raise UnsuitableError("a group has more than one input channel")


class SmallChannelConvolution(_Convolution):
    """The preprocessor hands over an image with C0 = 4, so four filter taps fill a block where one would."""

    name = "conv_small_channel"

    def check(self, call: KernelCall) -> None:
        super().check(call)
        if not call["_aipp"] or call.shape()[1] > SMALL_C0 or _groups(call) > 1:
            raise UnsuitableError("its input is not an image from the preprocessor")

    def product(self, call: KernelCall) -> Product:
        depth = ceil_div(SMALL_C0 * prod(_filter(call)[2:]), c0_of(call.input().dtype))
        return replace(super().product(call), depth=depth)

    def image_bytes(self, call: KernelCall) -> int:
        """One byte a channel, as the camera gave it."""
        return call.shape()[0] * prod(call.shape()[2:]) * SMALL_C0


class RepackingConvolution(_Convolution):
    """Takes plain tensors of any rank, and packs them itself."""

    name = "conv_repacking"
    ops = GeneralConvolution.ops
    is_fallback = True

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout()]

    def create(self, call: KernelCall) -> Kernel:
        return with_repacking(super().create(call), call)
