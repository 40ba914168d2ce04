"""Attention in one kernel: two products with a softmax between them."""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.backend.target import Layout
from compiler_core.ir import Format
from compiler_core.ir.formats import BLOCK

from ..device import KIB
from ..timing import Kernel, Pipe
from .cube import CubeKernel, Product, repacking_step, tile_product
from .factory import Call, Step, ceil_div
from .rows import softmax_cycles
from .streaming import vector_cycles

MASK = 3


class Attention(CubeKernel):
    """Each core keeps a tile of scores in a workspace that stays in L2, so the scores never reach DRAM."""

    name = "attention"
    ops = ("FusedAttention",)
    calibrated = True

    def layouts(self, call: Call) -> Sequence[Layout]:
        return [call.layout(), call.layout(*[Format.FRACTAL_NZ] * 3)]

    def create(self, call: Call) -> Kernel:
        q, device = call.input(), call.device
        batch, queries, keys = call.shape()[0], call.shape()[-2], call.shape(1)[-2]
        # In the form of rank 3, the heads lie side by side in the last axis.
        joined = call["heads"] if len(call.shape()) == 3 else 1
        heads = joined if len(call.shape()) == 3 else call.shape()[1]
        size, value_size = call.shape()[-1] // joined, call.output_shape[-1] // joined
        count, rows = batch * heads, ceil_div(queries, BLOCK)
        scores = q.with_shape((count, queries, keys))
        flops = 2 * scores.elements
        key_blocks = ceil_div(keys, BLOCK)
        softmax = softmax_cycles(count * queries, keys, q.dtype, device)
        scale_and_mask = vector_cycles(2 if call.optional(MASK) else 1, scores, device)
        steps = [Step("Softmax", softmax + scale_and_mask, 10 * scores.elements)]
        if q.format.is_plain and not device.cube.packs_on_load:
            steps.append(repacking_step(call))

        # Grouped heads share keys and values in memory, but each loads them.
        key_bytes, value_bytes = (call.input(i).nbytes * (call["group"] or 1) for i in (1, 2))
        mask_bytes = scores.nbytes if call.optional(MASK) and call.shape(MASK)[-2:-1] == (queries,) else 0
        first = tile_product(
            replace(call, reads=(q.nbytes, int(key_bytes), mask_bytes), written=scores.nbytes),
            Product(count, rows, ceil_div(size, BLOCK), key_blocks, q.nbytes, key_bytes, flops * size),
            steps,
        )
        columns = ceil_div(value_size, BLOCK)
        second = tile_product(
            replace(call, reads=(scores.nbytes, int(value_bytes))),
            Product(count, rows, key_blocks, columns, scores.nbytes, value_bytes, flops * value_size),
            call.epilogue,
        )
        return replace(
            first,
            compute={
                pipe: first.compute[pipe] + second.compute[pipe] for pipe in Pipe if pipe in first.compute
            },
            loaded=first.loaded + second.loaded,
            stored=first.stored + second.stored,
            reads=call.reads,
            written=call.written,
            flops=first.flops + second.flops,
            workspace_bytes=min(scores.nbytes, first.cores * device.cube.l0c_kib * KIB),
            notes=("Scores, then their softmax:", *first.notes, "Weighted values:", *second.notes),
        )
