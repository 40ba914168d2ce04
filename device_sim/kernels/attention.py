"""Attention in one kernel: two products with a softmax between them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from compiler_core.ir import Format
from compiler_core.ir.formats import BLOCK
from compiler_core.target import OperandLayout

from ..device import KIB
from ..timing import Kernel
from .cube import CubeKernel, Product, tile_product, with_repacking
from .factory import FusedStep, KernelCall, ceil_div
from .rows import SOFTMAX_INSTRUCTIONS, softmax_cycles
from .streaming import vector_cycles

MASK, PAST_KEY = 3, 4


class _Sizes(NamedTuple):
    heads: int  # of the whole batch
    queries: int
    keys: int
    key_size: int
    value_size: int


def _sizes(call: KernelCall) -> _Sizes:
    q, past = call.shape(), call.optional(PAST_KEY)
    keys = call.shape(1)[-2] + (past.origin.sizes[-2] if past else 0)
    if len(q) == 4:
        return _Sizes(q[0] * q[1], q[2], keys, q[3], call.output_shape[3])
    heads = call["heads"] or call["q_num_heads"]  # they lie side by side in the last axis
    return _Sizes(q[0] * heads, q[1], keys, q[2] // heads, call.output_shape[2] // heads)


class Attention(CubeKernel):
    """Each core keeps a tile of scores in a workspace that stays in L2, so the scores never reach DRAM."""

    name = "attention"
    ops = ("FusedAttention", "Attention")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout(), call.layout(*[Format.FRACTAL_NZ] * 3)]

    def create(self, call: KernelCall) -> Kernel:
        sizes, device = _sizes(call), call.device
        if call["is_causal"] and sizes.queries == sizes.keys:  # tiles above the diagonal are skipped
            sizes = sizes._replace(keys=min(sizes.keys, sizes.keys // 2 + 4 * BLOCK))
        first, second = self._scores(call, sizes), self._weighted_values(call, sizes)
        kernel = replace(
            first,
            compute={pipe: cycles + second.compute[pipe] for pipe, cycles in first.compute.items()},
            loaded=first.loaded + second.loaded,
            stored=first.stored + second.stored,
            reads=call.reads,
            written=call.written,
            flops=first.flops + second.flops,
            workspace_bytes=min(first.written, first.cores * device.cube.l0c_kib * KIB),
            notes=("Scores, then their softmax:", *first.notes, "Weighted values:", *second.notes),
        )
        is_ready = not call.input().format.is_plain or device.cube.packs_on_load
        return kernel if is_ready else with_repacking(kernel, call)

    def _scores(self, call: KernelCall, sizes: _Sizes) -> Kernel:
        q, mask = call.input(), call.optional(MASK)
        scores = q.with_shape((sizes.heads, sizes.queries, sizes.keys))
        cycles = softmax_cycles(sizes.heads * sizes.queries, sizes.keys, q.dtype, call.device)
        cycles += vector_cycles(2 if mask else 1, scores, call.device)  # the scale and the mask
        # Heads that share keys or a mask in memory still each load them.
        keys = q.with_shape((sizes.heads, sizes.keys, sizes.key_size))
        mask_bytes = scores.nbytes if mask and mask.sizes[-2:-1] == (sizes.queries,) else 0
        return tile_product(
            replace(call, reads=(q.nbytes, keys.nbytes, mask_bytes), written=scores.nbytes),
            _product(sizes.heads, sizes.queries, sizes.key_size, sizes.keys, q.nbytes, keys.nbytes),
            [FusedStep("Softmax", cycles, SOFTMAX_INSTRUCTIONS * scores.elements)],
        )

    def _weighted_values(self, call: KernelCall, sizes: _Sizes) -> Kernel:
        scores = call.input().with_shape((sizes.heads, sizes.queries, sizes.keys))
        values = call.input().with_shape((sizes.heads, sizes.keys, sizes.value_size))
        return tile_product(
            replace(call, reads=(scores.nbytes, values.nbytes)),
            _product(sizes.heads, sizes.queries, sizes.keys, sizes.value_size, scores.nbytes, values.nbytes),
            call.epilogue,
        )


def _product(count: int, rows: int, depth: int, columns: int, left_bytes: int, right_bytes: int) -> Product:
    rows_, depth_, columns_ = (ceil_div(size, BLOCK) for size in (rows, depth, columns))
    return Product(
        count, rows_, depth_, columns_, left_bytes, right_bytes, 2 * count * rows * depth * columns
    )
