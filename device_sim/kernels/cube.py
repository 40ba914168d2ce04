"""Tiles a matrix product over the cube cores. Convolutions, MatMul and attention all come down to one.

Sizes are in blocks of 16×C0, of which the cube multiplies one pair a cycle. The cores split the result's
rows and columns. Each cuts its part into tiles whose sums fit in L0C, and for each tile streams the whole
depth through L0A and L0B. What stays in L1 need not be loaded again for the next tile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compiler_core.ir import DType, TensorDesc
from compiler_core.ir.dtypes import HALVES
from compiler_core.ir.formats import BLOCK
from compiler_core.target import CUBE

from ..device import KIB, Device
from ..timing import Kernel, Pipe, Traffic, time_kernel
from .factory import FusedStep, KernelCall, KernelFactory, UnsuitableError, ceil_div
from .streaming import shuffle_cycles, single_buffered, stream

SUM_BYTES = BLOCK * BLOCK * 4  # a block of float32 sums
BLOCK_BYTES = BLOCK * BLOCK * 2  # a block of an operand
DEEP = 64  # blocks
DRAIN_CYCLES = 4  # to move a block of sums out of L0C
FIXPIPE_OPS = frozenset({"Relu", "LeakyRelu", "Cast", "QuantizeLinear", "DequantizeLinear"})
REFERENCE_SLOWDOWN = 4  # of a float32 product, which takes four products of halves


@dataclass(frozen=True)
class Product:
    """`count` independent products of rows×depth by depth×columns, in blocks."""

    count: int
    rows: int
    depth: int
    columns: int
    left_bytes: float  # in memory, for all of them: a convolution's image is smaller than its left matrix
    right_bytes: float
    flops: float  # without padding
    left_slowdown: float = 1  # of MTE1, as it moves a left block to L0A
    is_whole_depth: bool = False  # a tile's left blocks must all fit in L0A at once


@dataclass(frozen=True)
class _Part:
    """What the busiest core gets of a product."""

    cores: int
    count: int
    rows: int
    columns: int


class CubeKernel(KernelFactory):
    """Takes the cube's dtypes, and float32 as an uncalibrated reference, so `origin` has real layouts."""

    unit = CUBE

    def check(self, call: KernelCall) -> None:
        self.require_dtypes(call, call.device.cube.dtypes | {DType.FLOAT32})

    def is_typical(self, call: KernelCall) -> bool:
        return call.input().dtype in HALVES

    def product(self, call: KernelCall) -> Product:
        raise NotImplementedError

    def steps(self, call: KernelCall) -> list[FusedStep]:
        """The vector work that the op itself asks for, such as its activation."""
        return []

    def create(self, call: KernelCall) -> Kernel:
        return tile_product(call, self.product(call), [*self.steps(call), *call.epilogue])


def is_reference(desc: TensorDesc, device: Device) -> bool:
    return desc.dtype not in device.cube.dtypes


def tile_product(call: KernelCall, product: Product, steps: Sequence[FusedStep]) -> Kernel:
    """The fastest way to split the product over the cores."""
    if not product.count * product.rows * product.depth * product.columns:
        raise UnsuitableError("the cube does not take empty tensors")
    kernels = [_kernel(call, product, part, steps) for part in _parts(product, call.device.cube.cores)]
    best = min(kernels, key=lambda kernel: time_kernel(kernel, call.device, Traffic()).cycles)
    if is_reference(call.input(), call.device):
        note = f"A reference kernel: the real cube takes no {call.input().dtype}."
        return replace(best, name="_reference", notes=(note, *best.notes))
    return best


def _parts(product: Product, cores: int) -> Iterator[_Part]:
    """Whole products go to different cores first; the cores left over split the columns and rows."""
    splits = [each for each in range(1, cores + 1) if cores % each == 0]
    counts = {1, *[each for each in splits if each <= product.count][-1:], min(product.count, cores)}
    for count_cores in sorted(counts):
        spare = cores // count_cores
        for column_cores in sorted({min(each, product.columns) for each in splits if each <= spare}):
            count = ceil_div(product.count, count_cores)
            rows = ceil_div(product.rows, spare // column_cores)
            columns = ceil_div(product.columns, column_cores)
            used = ceil_div(product.count, count) * ceil_div(product.rows, rows)
            yield _Part(used * ceil_div(product.columns, columns), count, rows, columns)


def _kernel(call: KernelCall, product: Product, part: _Part, steps: Sequence[FusedStep]) -> Kernel:
    cube = call.device.cube
    row_tiles, column_tiles = _tile_counts(part, product, call.device)
    blocks = part.count * part.rows * part.columns
    share = blocks / (product.count * product.rows * product.columns)
    slowdown = REFERENCE_SLOWDOWN if is_reference(call.input(), call.device) else 1
    operand_bytes = part.count * product.depth * BLOCK_BYTES * max(1, call.input().dtype.bits // 16)
    compute = {
        Pipe.MTE1: operand_bytes * part.rows * column_tiles * product.left_slowdown / cube.l0a_bytes_per_cycle
        + operand_bytes * part.columns * row_tiles / cube.l0b_bytes_per_cycle,
        Pipe.CUBE: blocks * product.depth * slowdown / cube.efficiency,
        **_drain(blocks, share, steps, call.device),
    }
    left = product.left_bytes / product.count * part.rows / product.rows
    right = product.right_bytes / product.count * part.columns / product.columns
    others = max(sum(call.reads) - product.left_bytes - product.right_bytes, 0)
    loaded = part.count * _loaded(left, right, row_tiles, column_tiles, call.device) + others * share
    rows, columns = ceil_div(part.rows, row_tiles), ceil_div(part.columns, column_tiles)
    slices = min(
        product.depth, ceil_div(max(rows, columns) * product.depth * BLOCK_BYTES, cube.l0_kib * KIB / 2)
    )
    notes = (
        f"Blocks: {product.count} × ({product.rows}×{product.depth} by {product.depth}×{product.columns}): "
        f"{product.count * product.rows * product.depth * product.columns:,} cube cycles at best.",
        f"A core takes {part.count} × {part.rows}×{part.columns} result blocks, {rows}×{columns} at a time.",
        f"For L0A and L0B to hold it, the depth is cut into {slices}; each slice counts as a tile.",
    )
    return Kernel(
        CUBE,
        part.cores,
        part.count * row_tiles * column_tiles * slices,
        compute,
        loaded,
        call.written * share,
        call.reads,
        call.written,
        product.flops + sum(step.flops for step in steps),
        notes=notes,
    )


def _tile_counts(part: _Part, product: Product, device: Device) -> tuple[int, int]:
    """Tiles are as square as the part allows, which reloads the operands least.

    One fills half of L0C while the other half drains. A deep product drains so rarely that it takes both.
    """
    room = max(1, device.cube.l0c_kib * KIB // SUM_BYTES // (1 if product.depth >= DEEP else 2))
    columns = min(part.columns, max(int(room**0.5), room // part.rows))
    column_tiles = ceil_div(part.columns, columns)
    rows = max(1, room // ceil_div(part.columns, column_tiles))
    if product.is_whole_depth:
        rows = max(1, min(rows, device.cube.l0_kib * KIB // 2 // (product.depth * BLOCK_BYTES)))
    return ceil_div(part.rows, rows), column_tiles


def _loaded(left: float, right: float, row_tiles: int, column_tiles: int, device: Device) -> float:
    """Half of L1 keeps a panel of one operand, if a tile's worth fits, while the other streams past it."""
    panel = device.cube.l1_kib * KIB / 2
    ways = [left * column_tiles + right * row_tiles]
    if left / row_tiles <= panel:
        ways.append(left + right * ceil_div(left, panel))
    if right / column_tiles <= panel:
        ways.append(right + left * ceil_div(right, panel))
    return min(ways)


def _drain(blocks: int, share: float, steps: Sequence[FusedStep], device: Device) -> dict[Pipe, float]:
    """The cycles that take the sums out of L0C and through the epilogue."""
    if not device.cube.fixpipe:  # the vector unit moves them, and can apply a Relu as it does
        rest = steps[1:] if steps and steps[0].op == "Relu" else steps
        return {Pipe.VECTOR: blocks * DRAIN_CYCLES + share * sum(step.cycles for step in rest)}
    cycles = share * sum(step.cycles for step in steps if step.op not in FIXPIPE_OPS)
    return {Pipe.FIXPIPE: blocks * DRAIN_CYCLES, Pipe.VECTOR: cycles / device.vectors_per_cube}


def with_repacking(kernel: Kernel, call: KernelCall, only: Sequence[TensorDesc] = ()) -> Kernel:
    """For plain operands. Each is packed or unpacked in a pass of its own, through a workspace."""
    device, cycles = call.device, 0.0
    operands = [desc for desc in only or call.operands if desc.rank > 1]
    for desc in operands:
        copy = replace(call, reads=(desc.nbytes,), written=desc.nbytes)
        packing = single_buffered(stream(copy, shuffle_cycles(desc, device)))
        # All cores wait for the end of a pass, which costs as much as a launch.
        cycles += time_kernel(packing, device, Traffic()).cycles + device.launch_us * device.clock_mhz
    return replace(
        kernel,
        serial_cycles=kernel.serial_cycles + cycles,
        workspace_bytes=kernel.workspace_bytes + sum(desc.nbytes for desc in operands),
        calibrated=False,
        notes=(
            *kernel.notes,
            f"Packing and unpacking its plain operands takes {cycles:,.0f} cycles to set up.",
        ),
    )
