"""Ops that move data and compute nothing. Their cost is the bytes, and how short the contiguous runs are."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from compiler_core.backend.kv_cache import APPENDS
from compiler_core.ir import Format, TensorDesc
from compiler_core.ir.formats import BLOCK, c0_of
from compiler_core.metadef import Trait
from compiler_core.target import SCALAR, OperandLayout

from ..timing import Kernel
from .factory import FusedStep, KernelCall, KernelFactory, UnsuitableError
from .streaming import shuffle_cycles, single_buffered, stream, vector_cycles

DMA_BLOCK = 32  # bytes; a shorter run needs the vector unit to put it in place


class _Movement(KernelFactory):
    def check(self, call: KernelCall) -> None:
        """A transfer takes any dtype of whole bytes, but a half float only where kernels can use it."""
        dtype = call.output.dtype
        if dtype.bits < 8 or (dtype.is_float and dtype not in call.device.vector.dtypes):
            raise UnsuitableError(f"{call.device.name} does not take {dtype}")


def _strided(
    call: KernelCall, run: int, reads: tuple[int, ...] | None = None, on_store: bool = False
) -> Kernel:
    """Copies the result in runs of so many bytes."""
    run = max(run, 1)
    cycles = shuffle_cycles(call.output, call.device) if run < DMA_BLOCK else 0
    bursts = call.written / max(run, DMA_BLOCK)
    note = f"It copies {call.written:,} B in runs of {run:,} B."
    return stream(call, cycles, reads=reads, bursts=(0, bursts) if on_store else (bursts, 0), note=note)


def common_run(a: TensorDesc, b: TensorDesc) -> int:
    """The bytes that are contiguous in both tensors, where one is a part of the other."""
    elements = 1
    for size, other in zip(reversed(a.sizes), reversed(b.sizes), strict=False):
        elements *= min(size, other)
        if size != other:
            break
    return elements * a.dtype.bits // 8


def _read_at_most(call: KernelCall, nbytes: int) -> tuple[int, ...]:
    return (min(call.reads[0], nbytes), *call.reads[1:])


class Copy(_Movement):
    """Slices, pads, broadcasts and the like: the result is a part of the input, or the input a part of it."""

    name = "copy"
    ops = ("Slice", "Pad", "Expand", "Tile", "Trilu", "Scatter", "ScatterND", "ScatterElements")
    trait = Trait.MOVES_DATA | Trait.VIEW

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        shape, result = call.shape(), call.output_shape
        if call.node.op in ("Slice", "Pad") and len(shape) == 4:
            c0 = c0_of(call.output.dtype)
            if shape[1] == result[1] or shape[1] % c0 == result[1] % c0 == 0:
                return [call.layout(), call.layout(Format.NC1HWC0)]
        return [call.layout()]

    def is_typical(self, call: KernelCall) -> bool:
        return call.node.op == "Slice"

    def create(self, call: KernelCall) -> Kernel:
        x = call.input()
        if call[APPENDS]:  # a scatter into a cache, the rest of which stays where it is
            return stream(replace(call, written=call.reads[2]), 0, reads=(0, *call.reads[1:]))
        run = x.nbytes if x.elements == call.output.elements else common_run(x, call.output)
        return _strided(call, run, _read_at_most(call, call.written))


class Concat(_Movement):
    """Packed tensors join and part only at the borders of blocks, but for a few narrow, equal pieces."""

    name = "concat"
    ops = ("Concat", "Split")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        rank, c0 = len(call.output_shape), c0_of(call.output.dtype)
        axis = call["axis"] % rank
        sizes = [desc.origin.sizes[axis] for desc in self._pieces(call)[:-1]]
        found = [call.layout()]
        for format, blocks in (
            (Format.NC1HWC0, {1: c0}),
            (Format.FRACTAL_NZ, {rank - 2: BLOCK, rank - 1: c0}),
        ):
            is_aligned = all(size % blocks.get(axis, 1) == 0 for size in sizes)
            if format.fits_rank(rank) and (
                is_aligned or (format is Format.NC1HWC0 and self._share_blocks(call))
            ):
                found.append(call.layout(*[format] * (len(call.inputs) if call.node.op == "Concat" else 1)))
        return found

    def create(self, call: KernelCall) -> Kernel:
        joins = call.node.op == "Concat"
        whole, pieces = call.output if joins else call.input(), self._pieces(call)
        if whole.format is Format.NC1HWC0 and self._share_blocks(call):
            cycles = sum(shuffle_cycles(desc, call.device) for desc in (whole, *pieces))
            return stream(call, cycles, note="The pieces share blocks, so each tile is turned over twice.")
        runs = sum(piece.nbytes / max(common_run(piece, whole), 1) for piece in pieces)
        return _strided(call, int(whole.nbytes / max(runs, 1)), on_store=joins)

    def _share_blocks(self, call: KernelCall) -> bool:
        """Whether the pieces are channels of 16-bit images, so few that several fill one block."""
        if len(call.output_shape) != 4 or call["axis"] % 4 != 1 or call.output.dtype.bits != 16:
            return False
        return {desc.origin.sizes[1] for desc in self._pieces(call)} in ({2}, {4}, {8})

    def _pieces(self, call: KernelCall) -> list[TensorDesc]:
        return [
            desc for desc in (call.inputs if call.node.op == "Concat" else call.node.outputs or ()) if desc
        ]


class Transpose(_Movement):
    """If the last axis stays last, transfers do it all. If not, the vector unit turns each tile over."""

    name = "transpose"
    ops = ("Transpose", "DepthToSpace", "SpaceToDepth")

    def create(self, call: KernelCall) -> Kernel:
        x = call.input()
        order = call["perm"] or range(x.rank)[::-1]
        order = [axis for axis in order if x.sizes[axis] != 1]
        kept = []
        for axis in sorted(order, reverse=True):
            if order[-1] != axis:
                break
            kept.append(order.pop())
        run = prod(x.sizes[axis] for axis in kept) * x.dtype.bits // 8
        if not order or run >= DMA_BLOCK:
            return _strided(call, run)
        bursts = x.nbytes / DMA_BLOCK
        note = "The last axis changes, so tiles are gathered in 32 B runs, turned over, and scattered."
        cycles = 2 * shuffle_cycles(x, call.device)
        return single_buffered(stream(call, cycles, bursts=(bursts, bursts), note=note))


class TransData(_Movement):
    """NC1HWC0 and NHWC turn channels into the last axis. FRACTAL_NZ only moves runs of C0 elements."""

    name = "trans_data"
    ops = ("TransData",)

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        source, result = (Format.ND if each.format.is_plain else each.format for each in call.operands)
        return [OperandLayout((source,), result)]

    def step(self, call: KernelCall) -> FusedStep:
        larger = max(call.operands, key=lambda desc: desc.elements)
        packed = [desc for desc in call.operands if not desc.format.is_plain]
        only_runs = all(desc.format is Format.FRACTAL_NZ for desc in packed)
        cycles = vector_cycles(1, larger, call.device) if only_runs else shuffle_cycles(larger, call.device)
        return FusedStep("TransData", cycles * len(packed))

    def create(self, call: KernelCall) -> Kernel:
        note = f"Each tile is rearranged from {call.input().format} to {call.output.format} inside the UB."
        return single_buffered(stream(call, self.step(call).cycles, note=note))


class Gather(_Movement):
    """The scalar unit reads each index, of any width, and starts a transfer for it."""

    name = "gather"
    ops = ("Gather", "GatherND", "GatherElements")

    def create(self, call: KernelCall) -> Kernel:
        shape, indices = call.shape(), call.shape(1)
        if call.node.op == "Gather":
            slice_ = shape[call["axis"] % len(shape) + 1 :]
        else:
            slice_ = shape[call["batch_dims"] + indices[-1] :] if call.node.op == "GatherND" else ()
        runs = call.output.elements // max(prod(slice_), 1)
        return stream(
            call,
            runs * call.device.vector.scalar_cycles,
            reads=_read_at_most(call, call.written),
            bursts=(runs, 0),
            unit=SCALAR,
            note=f"It looks up {runs:,} runs of {prod(slice_):,} elements.",
        )


class Resize(KernelFactory):
    """In NC1HWC0 a pixel is a whole run of channels. In a plain layout each element must be gathered."""

    name = "resize"
    ops = ("Resize", "Upsample")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        only_pixels = len(call.shape()) == 4 and call.shape()[:2] == call.output_shape[:2]
        return [call.layout(), *([call.layout(Format.NC1HWC0)] if only_pixels else [])]

    def is_typical(self, call: KernelCall) -> bool:
        return call["mode"] == "nearest" and not call.input().format.is_plain

    def create(self, call: KernelCall) -> Kernel:
        count = {"nearest": 1, "linear": 12}.get(call["mode"], 48)  # 4 or 16 taps, in float32
        cycles = vector_cycles(count, call.output, call.device)
        if call.input().format.is_plain:
            cycles += 2 * shuffle_cycles(call.output, call.device)
        flops = (count - 1) * call.output.origin.elements
        return stream(call, cycles, flops=flops, note=f"{count} instructions for each element of the result.")


class Fill(_Movement):
    """Writes a result that depends on no large input."""

    name = "fill"
    ops = ("ConstantOfShape", "Range", "EyeLike", "OneHot", "Shape", "Size")

    def create(self, call: KernelCall) -> Kernel:
        cycles = vector_cycles(1, call.output, call.device)
        return stream(call, cycles, reads=_read_at_most(call, call.written))
