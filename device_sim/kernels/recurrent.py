"""Recurrent layers: one small product for each step in time, and no step can start before the last ends."""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.ir.formats import BLOCK

from ..timing import Kernel
from .cube import CubeKernel, Product, tile_product
from .elementwise import INSTRUCTIONS
from .factory import FusedStep, KernelCall, UnsuitableError, ceil_div
from .streaming import vector_cycles

TRANSFERS_BETWEEN_STEPS = 4  # the state is stored, all cores meet through memory, and it is loaded again


class Recurrent(CubeKernel):
    name = "recurrent"
    ops = ("RNN", "GRU", "LSTM")

    def weights(self, call: KernelCall) -> Sequence[int]:
        return [1, 2]

    def create(self, call: KernelCall) -> Kernel:
        length, batch = call.shape()[1::-1] if call["layout"] else call.shape()[:2]
        directions, gates, hidden = call.shape(2)
        steps, depth, device = length * directions, call.shape()[2] + hidden, call.device
        if not steps:
            raise UnsuitableError("the cube does not take empty tensors")
        state, matrix = (call.input().with_shape((rows, depth)).nbytes for rows in (batch, gates))
        rows, depth_blocks, columns = (ceil_div(size, BLOCK) for size in (batch, depth, gates))
        gating = vector_cycles(INSTRUCTIONS["Tanh"] + 2, call.input().with_shape((batch, gates)), device)
        one = tile_product(
            replace(call, reads=(state, matrix), written=call.written // steps),
            Product(1, rows, depth_blocks, columns, state, matrix, 2 * batch * depth * gates),
            [FusedStep("gates", gating), *call.epilogue],
        )
        return replace(
            one,
            tiles=one.tiles * steps,
            compute={pipe: cycles * steps for pipe, cycles in one.compute.items()},
            loaded=one.loaded * steps,
            stored=one.stored * steps,
            reads=call.reads,
            written=call.written,
            flops=one.flops * steps,
            serial_cycles=steps * TRANSFERS_BETWEEN_STEPS * device.memory.latency_cycles,
            notes=(f"Each of {steps:,} steps:", *one.notes),
        )
