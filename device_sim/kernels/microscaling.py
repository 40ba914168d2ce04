"""Kernels that convert to and from the MX formats."""

from collections.abc import Sequence

from compiler_core.ir import TensorDesc
from compiler_core.ops.microscaling import BLOCK

from ..device import Device
from ..timing import Kernel
from .factory import KernelCall, KernelFactory
from .rows import fold_cycles
from .streaming import VectorKernel, stream, vector_cycles

QUANTIZE_INSTRUCTIONS = 4  # take the magnitude, scale, clamp and round


def quantize_cycles(x: TensorDesc, device: Device) -> float:
    peaks = fold_cycles(x.elements // BLOCK, BLOCK, x.dtype, device)
    return peaks + vector_cycles(QUANTIZE_INSTRUCTIONS, x, device)


class QuantizeMx(KernelFactory):
    name = "quantize_mx"
    ops = ("QuantizeMX",)

    def create(self, call: KernelCall) -> Kernel:
        x = call.input()
        note = f"Each block of {BLOCK} is folded into its largest magnitude, then scaled and rounded."
        return stream(
            call, quantize_cycles(x, call.device), flops=QUANTIZE_INSTRUCTIONS * x.elements, note=note
        )


class DequantizeMx(VectorKernel):
    name = "dequantize_mx"
    ops = ("DequantizeMX",)
    instructions = 2  # widen and scale

    def computed_on(self, call: KernelCall) -> Sequence[TensorDesc]:
        return [call.output]
