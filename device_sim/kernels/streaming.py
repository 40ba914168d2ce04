"""Kernels off the cube stream their tensors through the Unified Buffer (UB) in tiles."""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.ir import DType, Format, TensorDesc
from compiler_core.target import SCALAR, VECTOR, OperandLayout

from ..device import KIB, Device
from ..timing import Kernel, Pipe
from .factory import KernelCall, KernelFactory, UnsuitableError, ceil_div

LEAST_SHARE = 2 * KIB  # less than this is not worth another core
LEAST_TILE = 2 * KIB  # of each tensor; below it a transfer is all latency


def vectors(elements: float, dtype: DType, device: Device) -> int:
    """How many instructions cover the elements. Bytes widen to 16 bits, and bfloat16 to 32."""
    bits = 32 if dtype is DType.BFLOAT16 else max(dtype.bits, 16)
    return ceil_div(elements * bits, 16 * device.vector.lanes)


def instructions_note(instructions: float, desc: TensorDesc) -> str:
    noun = "instruction" if instructions == 1 else "instructions"
    return f"{instructions:g} vector {noun} for each of {desc.elements:,} elements."


def vector_cycles(instructions: float, desc: TensorDesc, device: Device) -> float:
    """For so many instructions on every stored element, padding included."""
    return instructions * vectors(desc.elements, desc.dtype, device) * device.vector.instruction_cycles


def shuffle_cycles(desc: TensorDesc, device: Device) -> float:
    """To transpose a tensor in blocks of 16×16."""
    return desc.nbytes / 2 / device.vector.lanes * device.vector.shuffle_cycles


def require_room(tensors: int, device: Device) -> None:
    """Each tensor in the UB needs two tiles: one in use, and one on its way."""
    needed = 2 * tensors * LEAST_TILE // KIB
    if needed > device.vector.ub_kib:
        raise UnsuitableError(
            f"two tiles each of {tensors} tensors need {needed} KiB, and the UB has {device.vector.ub_kib}"
        )


def stream(
    call: KernelCall,
    cycles: float,
    *,
    flops: float = 0,
    reads: tuple[int, ...] | None = None,
    bursts: tuple[float, float] = (0, 0),
    rows: int | None = None,
    unit: str = VECTOR,
    note: str = "",
) -> Kernel:
    """A kernel that loads `reads`, computes for `cycles` in all, and stores its outputs.

    `bursts` counts the contiguous runs of strided loads and stores. `rows` is into how many pieces at most
    the work can be cut.
    """
    vector = call.device.vector
    reads = call.reads if reads is None else reads
    moved = sum(reads) + call.written
    cores = max(1, min(vector.cores, moved // LEAST_SHARE, rows or vector.cores))
    share = ceil_div(rows, cores) / rows if rows else 1 / cores
    tiles = max(1, ceil_div(moved * share, vector.ub_kib * KIB / 2))
    notes = [note] if note else []
    notes.append(
        f"A core's {moved * share:,.0f} B pass through half of its {vector.ub_kib} KiB UB at a time."
    )
    return Kernel(
        unit,
        cores,
        tiles,
        {Pipe.SCALAR if unit == SCALAR else Pipe.VECTOR: cycles * share},
        loaded=sum(reads) * share,
        stored=call.written * share,
        reads=reads,
        written=call.written,
        flops=flops,
        load_bursts=bursts[0] * share,
        store_bursts=bursts[1] * share,
        notes=tuple(notes),
    )


def single_buffered(kernel: Kernel) -> Kernel:
    """For a kernel that rearranges a tile from one half of the UB into the other."""
    return replace(kernel, double_buffered=False)


class VectorKernel(KernelFactory):
    """Reads each input once, and spends `instructions` on each element of its largest tensor."""

    instructions: float = 1  # an Add is 1, and a Sigmoid 7
    formats: tuple[Format, ...] = ()  # what input 0 and the output may be in, besides ND

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        rank = len(call.output_shape)
        fitting = [each for each in self.formats if each.fits_rank(rank) and len(call.shape()) == rank]
        return [call.layout(), *map(call.layout, fitting)]

    def create(self, call: KernelCall) -> Kernel:
        largest = max(call.operands, key=lambda desc: desc.elements)
        return stream(
            call,
            vector_cycles(self.instructions, largest, call.device),
            flops=self.instructions * largest.origin.elements,
            note=instructions_note(self.instructions, largest),
        )
