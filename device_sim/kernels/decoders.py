"""The kernels of a language model. With one token at a time, their cost is the bytes that they read."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from compiler_core.backend.kv_cache import APPENDS
from compiler_core.ir import Format, TensorDesc
from compiler_core.ir.formats import BLOCK
from compiler_core.target import SCALAR, OperandLayout

from ..timing import Kernel
from .attention import Attention, AttentionSizes
from .cube import CubeKernel, Product, with_repacking
from .factory import FusedStep, KernelCall, KernelFactory, ceil_div
from .rows import LayerNorm, RmsNorm, Rotary
from .streaming import stream, vector_cycles

N_BITS = ("com.microsoft.MatMulNBits",)
WEIGHT, SCALES, ZERO_POINTS = 1, 2, 3
DEQUANTIZE_INSTRUCTIONS = 2  # widen and scale; the zero point is taken off the sums


def _dequantize(call: KernelCall, weights: int) -> FusedStep:
    cycles = vector_cycles(DEQUANTIZE_INSTRUCTIONS, TensorDesc(call.output.dtype, (weights,)), call.device)
    return FusedStep("DequantizeLinear", cycles, weights)


class CubeMatMulNBits(CubeKernel):
    """The vector unit widens each tile of weights on its way to the cube, so DRAM sends only the codes."""

    name = "matmul_nbits"
    ops = N_BITS

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout(), *([call.layout(Format.FRACTAL_NZ)] if len(call.shape()) > 1 else [])]

    def weights(self, call: KernelCall) -> Sequence[int]:
        return [index for index in (WEIGHT, SCALES, ZERO_POINTS) if call.optional(index)]

    def product(self, call: KernelCall) -> Product:
        shape = (1, *call.shape())
        return Product(
            count=1,
            rows=prod(shape[:-2]) * ceil_div(shape[-2], BLOCK),
            depth=ceil_div(call["K"], BLOCK),
            columns=ceil_div(call["N"], BLOCK),
            left_bytes=call.input().nbytes,
            right_bytes=sum(call.input(index).nbytes for index in self.weights(call)),
            flops=2 * prod(shape) * call["N"],
        )

    def steps(self, call: KernelCall) -> list[FusedStep]:
        return [_dequantize(call, call["K"] * call["N"])]

    def create(self, call: KernelCall) -> Kernel:
        kernel = super().create(call)
        is_ready = not call.input().format.is_plain or call.device.cube.packs_on_load
        return kernel if is_ready else with_repacking(kernel, call, [call.input(), call.output])


class VectorMatMulNBits(KernelFactory):
    """For a token or two, which would leave the cube's blocks of 16 rows all but empty."""

    name = "matmul_nbits_vector"
    ops = N_BITS
    weights = CubeMatMulNBits.weights

    def create(self, call: KernelCall) -> Kernel:
        products = call.input().with_shape((prod(call.shape()) * call["N"],))
        steps = [_dequantize(call, call["K"] * call["N"]), *call.epilogue]
        return stream(
            call,
            vector_cycles(2, products, call.device) + sum(step.cycles for step in steps),
            flops=2 * products.elements + sum(step.flops for step in steps),
            note=f"Each weight is widened, and then multiplied by {prod(call.shape()[:-1]):,} rows.",
        )


class GatherBlockQuantized(KernelFactory):
    name = "gather_block_quantized"
    ops = ("com.microsoft.GatherBlockQuantized",)

    def computed_on(self, call: KernelCall) -> Sequence[TensorDesc]:
        return [call.output]

    def create(self, call: KernelCall) -> Kernel:
        rows, table = call.input(1).elements, max(call.shape()[0], 1)
        reads = [nbytes * min(rows, table) // table for nbytes in call.reads]
        return stream(
            call,
            rows * call.device.vector.scalar_cycles + _dequantize(call, call.output.elements).cycles,
            reads=(reads[0], call.reads[1], *reads[2:]),
            bursts=(2 * rows, 0),
            unit=SCALAR,
            note=f"It looks up {rows:,} rows and their scales.",
        )


class AppendToCache(KernelFactory):
    name = "append_to_cache"
    ops = ("AppendToCache",)

    def create(self, call: KernelCall) -> Kernel:
        runs = prod(call.output_shape[: call["axis"]])
        note = f"It writes the new tokens behind the {call.shape()[call['axis']]:,} cached ones, which stay."
        return stream(
            replace(call, written=call.reads[1]), 0, reads=(0, call.reads[1]), bursts=(0, runs), note=note
        )


class MultiHeadAttention(Attention):
    name = "multi_head_attention"
    ops = ("com.microsoft.MultiHeadAttention",)

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout()]

    def sizes(self, call: KernelCall) -> AttentionSizes:
        (batch, queries, hidden), heads, past = call.shape(), call["num_heads"], call.optional(6)
        keys = call.shape(1)[-2] + (past.sizes[2] if past else 0)
        is_causal, values = bool(call["unidirectional"]), call.output_shape[2] // heads
        return AttentionSizes(
            batch * heads, queries, keys, hidden // heads, values, is_causal, call.optional(5)
        )


class GroupQueryAttention(MultiHeadAttention):
    """The heads of a group are rows of one product, so the keys that they share are loaded once."""

    name = "group_query_attention"
    ops = ("com.microsoft.GroupQueryAttention",)

    def sizes(self, call: KernelCall) -> AttentionSizes:
        (batch, tokens, hidden), heads, shared = call.output_shape, call["num_heads"], call["kv_num_heads"]
        total, window, size = call.input(6).integers, call["local_window_size"], hidden // heads
        keys = total[0] if total and isinstance(total[0], int) else call.shape(3)[2] + tokens
        keys = min(keys, window + tokens) if window >= 0 else keys
        sizes = AttentionSizes(batch * shared, tokens, keys, size, size, True, call.optional(10))
        return sizes.without_hidden_tiles()._replace(queries=tokens * heads // shared, is_causal=False)

    def create(self, call: KernelCall) -> Kernel:
        tokens, past = call.output_shape[1], call.optional(3)
        if call[APPENDS] and past and call.node.outputs and call.node.outputs[1:2] == (past,):
            room = max(past.sizes[2], 1)  # it does not grow, so its new tokens are still to be counted
            call = replace(call, written=call.written + 2 * past.nbytes * min(tokens, room) // room)
        return super().create(replace(call, reads=_rows_of_tables(call, tokens, (7, 8))))


class ContribRotary(Rotary):
    name = "rotary_by_position"
    ops = ("com.microsoft.RotaryEmbedding",)

    def create(self, call: KernelCall) -> Kernel:
        x = call.input()
        return stream(
            call,
            vector_cycles(self.instructions, x, call.device),
            flops=self.instructions * x.elements,
            reads=_rows_of_tables(call, call.shape()[-2], (2, 3)),
        )


def _rows_of_tables(call: KernelCall, tokens: int, tables: tuple[int, int]) -> tuple[int, ...]:
    """The reads, where of a table of angles only the row of each token is loaded."""
    return tuple(
        nbytes * tokens // call.shape(index)[0] if nbytes and index in tables else nbytes
        for index, nbytes in enumerate(call.reads)
    )


class SkipLayerNorm(LayerNorm):
    name = "skip_layer_norm"
    ops = ("com.microsoft.SkipLayerNormalization",)
    instructions = LayerNorm.instructions + 1


class SkipRmsNorm(RmsNorm):
    name = "skip_rms_norm"
    ops = ("com.microsoft.SkipSimplifiedLayerNormalization",)
    instructions = RmsNorm.instructions + 1
