"""Attention in one kernel: two products with a softmax between them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from compiler_core.backend.kv_cache import APPENDS
from compiler_core.ir import Format, TensorDesc
from compiler_core.ir.formats import BLOCK
from compiler_core.target import OperandLayout

from ..device import KIB
from ..timing import Kernel
from .cube import CubeKernel, Product, tile_product, with_repacking
from .factory import FusedStep, KernelCall, ceil_div
from .rows import SOFTMAX_INSTRUCTIONS, softmax_cycles
from .streaming import vector_cycles

MASK, PAST_KEY = 3, 4


class AttentionSizes(NamedTuple):
    heads: int  # of the whole batch
    queries: int
    keys: int
    key_size: int
    value_size: int
    is_causal: bool
    mask: TensorDesc | None

    def without_hidden_tiles(self) -> "AttentionSizes":
        """Tiles above the diagonal are skipped."""
        is_square = self.is_causal and self.queries == self.keys
        return self._replace(keys=min(self.keys, self.keys // 2 + 4 * BLOCK)) if is_square else self


class Attention(CubeKernel):
    """Each core keeps a tile of scores in a workspace that stays in L2, so the scores never reach DRAM."""

    name = "attention"
    ops: ClassVar[tuple[str, ...]] = ("FusedAttention", "Attention")

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout(), call.layout(*[Format.FRACTAL_NZ] * 3)]

    def sizes(self, call: KernelCall) -> AttentionSizes:
        q, past, rest = call.shape(), call.optional(PAST_KEY), (bool(call["is_causal"]), call.optional(MASK))
        keys = call.shape(1)[-2] + (past.origin.sizes[-2] if past else 0)
        if len(q) == 4:
            return AttentionSizes(q[0] * q[1], q[2], keys, q[3], call.output_shape[3], *rest)
        heads = call["heads"] or call["q_num_heads"]  # they lie side by side in the last axis
        return AttentionSizes(q[0] * heads, q[1], keys, q[2] // heads, call.output_shape[2] // heads, *rest)

    def weights(self, call: KernelCall) -> Sequence[int]:
        """A whole run passes between two reads of a cache, so it is as cold as a weight."""
        return [port for port in call.metadef.op.caches if call.optional(port)]

    def create(self, call: KernelCall) -> Kernel:
        sizes, device = self.sizes(call).without_hidden_tiles(), call.device
        plain = call.operands
        if call[APPENDS]:  # the cache is kept packed, and only the new tokens are written
            call = replace(call, written=call.written - sum(call.reads[each] for each in self.weights(call)))
            plain = [call.input(), call.output]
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
        return kernel if is_ready else with_repacking(kernel, call, plain)

    def _scores(self, call: KernelCall, sizes: AttentionSizes) -> Kernel:
        q, mask = call.input(), sizes.mask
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

    def _weighted_values(self, call: KernelCall, sizes: AttentionSizes) -> Kernel:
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
