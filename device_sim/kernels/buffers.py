"""Copies between a buffer and the arena."""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.target import OperandLayout

from ..timing import Kernel
from .factory import KernelCall, KernelFactory, UnsuitableError
from .movement import DMA_BLOCK, common_run
from .streaming import stream


class BufferCopy(KernelFactory):
    """A load copies the whole buffer. A store moves only what it is given, however large the buffer is."""

    name = "buffer_copy"
    ops = ("BufferLoad", "BufferStore", "BufferStoreSlice")

    def check(self, call: KernelCall) -> None:
        """It computes nothing, so any dtype of whole bytes will do."""
        if call.input().dtype.bits < 8:
            raise UnsuitableError(f"{call.device.name} does not take {call.input().dtype}")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout()]

    def create(self, call: KernelCall) -> Kernel:
        if call.node.op == "BufferLoad":
            return stream(call, 0, note=f"It copies {call.written:,} B out of the buffer.")
        buffer, x = call.input(), call.input(1)
        run = max(common_run(buffer, x), DMA_BLOCK)
        call = replace(call, reads=(0, *call.reads[1:]), written=x.nbytes)
        return stream(call, 0, bursts=(0, x.nbytes / run), note=f"It copies {x.nbytes:,} B into the buffer.")
