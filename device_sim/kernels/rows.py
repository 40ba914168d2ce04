"""Ops that fold rows or windows: reductions, softmax, norms and pools."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import ClassVar

from compiler_core.ir import DType, Format, TensorDesc
from compiler_core.target import OperandLayout

from ..device import KIB, Device
from ..timing import Kernel
from .factory import KernelCall, KernelFactory
from .streaming import VectorKernel, stream, vector_cycles, vectors

SOFTMAX_INSTRUCTIONS = 6  # subtract the maximum, exponentiate, scale by the sum, and widen and narrow for it
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp"


def fold_cycles(rows: int, length: int, dtype: DType, device: Device) -> float:
    """To fold each row into a number. Lanes work on one row at a time, so a short row wastes most of them."""
    return rows * vectors(length, dtype, device) * device.vector.reduction_cycles


def softmax_cycles(rows: int, length: int, dtype: DType, device: Device) -> float:
    elementwise = vector_cycles(SOFTMAX_INSTRUCTIONS, TensorDesc(dtype, (rows, length)), device)
    return elementwise + 2 * fold_cycles(rows, length, dtype, device)


class _RowKernel(KernelFactory):
    """Folds rows `folds` times, and spends `instructions` on each element."""

    instructions: float = 0
    folds = 1
    splits_rows = False  # whether cores can share one row, and merge their results

    def axes(self, call: KernelCall) -> Sequence[int]:
        return [call["axis"]]

    def create(self, call: KernelCall) -> Kernel:
        x, shape, device = call.input(), call.shape(), call.device
        axes = {axis % len(shape) for axis in self.axes(call)} if shape else set()
        length = max(1, prod(shape[axis] for axis in axes))
        rows = max(1, x.origin.elements // length)
        if self._folds_lanes(x, axes):
            fold, how = fold_cycles(rows, length, x.dtype, device), "across the lanes"
        else:
            fold, how = vector_cycles(1, x, device), "side by side"
        kernel = stream(
            call,
            self.folds * fold + vector_cycles(self.instructions, x, device),
            flops=(self.folds + self.instructions) * x.origin.elements,
            rows=None if self.splits_rows else rows,
            note=f"{rows:,} rows of {length:,} are folded {self.folds} times, {how}, "
            f"with {self.instructions:g} more instructions for each element.",
        )
        if self.splits_rows or length * x.dtype.bits / 8 <= device.vector.ub_kib * KIB / 4:
            return kernel
        note = "A row does not fit in the UB, so it is loaded again after it has been folded."
        return replace(kernel, loaded=2 * kernel.loaded, notes=(*kernel.notes, note))

    def _folds_lanes(self, x: TensorDesc, axes: set[int]) -> bool:
        shape = x.origin.sizes
        if x.format is Format.NC1HWC0:
            return 1 in axes
        return bool(axes) and prod(shape[max(axes) + 1 :]) == 1


class _LastAxisKernel(_RowKernel):
    """It also runs on FRACTAL_NZ, if it folds nothing but the last axis."""

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        shape = call.shape()
        if len(shape) < 2 or [axis % len(shape) for axis in self.axes(call)] != [len(shape) - 1]:
            return [call.layout()]
        formats = [
            Format.FRACTAL_NZ if desc and desc.origin.shape == shape else Format.ND for desc in call.inputs
        ]
        return [call.layout(), call.layout(*formats)]


class Softmax(_LastAxisKernel):
    name = "softmax"
    ops = ("Softmax", "LogSoftmax", "Hardmax")
    instructions, folds = SOFTMAX_INSTRUCTIONS, 2


class LayerNorm(_LastAxisKernel):
    name = "layer_norm"
    ops: ClassVar[tuple[str, ...]] = ("LayerNormalization",)
    instructions, folds = 8, 2  # centre, square, scale twice and shift; the variance is in float32

    def axes(self, call: KernelCall) -> Sequence[int]:
        rank = len(call.shape())
        return range((-1 if call["axis"] is None else call["axis"]) % max(rank, 1), rank)


class AddLayerNorm(LayerNorm):
    name = "add_layer_norm"
    ops = ("AddLayerNormalization",)
    instructions = LayerNorm.instructions + 1


class RmsNorm(LayerNorm):
    name = "rms_norm"
    ops: ClassVar[tuple[str, ...]] = ("RMSNormalization", "SimplifiedLayerNormalization")
    instructions, folds = 5, 1


class ChannelNorm(_RowKernel):
    name = "channel_norm"
    ops = ("InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization")
    instructions, folds = LayerNorm.instructions, 2

    def axes(self, call: KernelCall) -> Sequence[int]:
        return range(2, len(call.shape()))

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return _also_in_channel_blocks(call)


class Reduction(_RowKernel):
    name = "reduce"
    ops = tuple(f"Reduce{kind}" for kind in REDUCTIONS.split())
    splits_rows = True

    def axes(self, call: KernelCall) -> Sequence[int]:
        given = call.optional(1)
        axes = given.constant.ravel().tolist() if given and given.constant is not None else call["axes"]
        return axes or range(len(call.shape()))

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        if len(call.shape()) != 4 or 1 in [axis % 4 for axis in self.axes(call)]:
            return [call.layout()]
        return _also_in_channel_blocks(call)


class RowScan(_RowKernel):
    """Ops that carry a position or a running value along the row."""

    name = "scan"
    ops = ("ArgMax", "ArgMin", "CumSum", "CumProd", "LpNormalization")
    instructions, folds = 2, 2

    def axes(self, call: KernelCall) -> Sequence[int]:
        return [-1 if call["axis"] is None else call["axis"]]


class GlobalPool(_RowKernel):
    name = "global_pool"
    ops = ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    instructions = 2  # the sum is in float32
    splits_rows = True

    def axes(self, call: KernelCall) -> Sequence[int]:
        return range(2, len(call.shape()))

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return _also_in_channel_blocks(call)


class Pool(KernelFactory):
    """One instruction for each tap of the window. In a plain layout the taps must first be gathered."""

    name = "pool"
    ops = ("MaxPool", "AveragePool", "LpPool")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return _also_in_channel_blocks(call)

    def is_typical(self, call: KernelCall) -> bool:
        return call.node.op == "MaxPool" and call.input().format is Format.NC1HWC0

    def create(self, call: KernelCall) -> Kernel:
        window, device = call["kernel_shape"], call.device
        # Overlapping windows share work, if they are folded along one axis and then along the next.
        separately = sum(size - 1 for size in window) * max(call["strides"] or (1,))
        taps = max(min(prod(window) - 1, separately), 1) + (call.node.op != "MaxPool")
        cycles = vector_cycles(taps, call.output, device)
        if call.input().format.is_plain:
            cycles *= device.vector.shuffle_cycles
        flops = prod(window) * call.output.origin.elements
        return stream(call, cycles, flops=flops, note=f"{taps} instructions for each element of the result.")


class Rotary(VectorKernel):
    name = "rotary"
    ops: ClassVar[tuple[str, ...]] = ("Rotary", "RotaryEmbedding")
    instructions = 5  # swap the halves, negate one, two products and a sum


class LocalResponseNorm(VectorKernel):
    name = "lrn"
    ops = ("LRN",)
    instructions = 14  # square, sum some five channels, and a power


class DynamicQuantize(VectorKernel):
    name = "dynamic_quantize"
    ops = ("DynamicQuantizeLinear",)
    instructions = 6  # the least, the greatest, and a QuantizeLinear


class TopK(VectorKernel):
    name = "top_k"
    ops = ("TopK",)
    instructions = 40  # a merge sort of values with their positions


def _also_in_channel_blocks(call: KernelCall) -> list[OperandLayout]:
    results = [desc for desc in call.node.outputs or () if desc]
    fits = len(call.shape()) == len(call.output_shape) == 4 and len(results) == 1
    return [call.layout(), *([call.layout(Format.NC1HWC0)] if fits else [])]
