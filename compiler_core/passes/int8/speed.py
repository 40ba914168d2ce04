"""`keep_slower_in_fp16`: the layers that int8 would slow down on this device.

    x ─ Quantize ─ Int8Conv ─ y    →    x ─ Conv ─ y
         4 µs        5 µs                   6 µs

1. The graph is lowered with its layers in int8 and in float16. That gives each layer's time, and that of the
   conversions before it.
2. Layers depend on each other: those that read one tensor share its Quantize, and an int8 layer quantises its
   own result for free. So a solver chooses for all of them at once.
3. Those times leave out caches, streams and lost fusions. So the simulator has the last word between that
   choice, every layer, and none.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from compiler_core.backend.solver.choices import Option, Problem, cheapest
from compiler_core.context import Context
from compiler_core.ir import Graph, Node, Ref
from compiler_core.program import Program
from compiler_core.rewrite import Rule
from compiler_core.target import VIEW

from .fuse_int8 import requantize
from .layers import DATA, Layer
from .lowering import program_for
from .scheme import Scheme

CONVERSIONS = ("QuantizeLinear", "TransData", "Cast")
FLOATS, INTEGERS = "floats", "integers"  # how a tensor is stored


class LayerTime(NamedTuple):
    kernel_us: float
    conversions_us: float  # of the kernels that only prepare its input


def keep_slower_in_fp16(scheme: Scheme, context: Context) -> dict[int, str]:
    """A layer stays in float16 where int8 would be slower on the device, with its conversions counted."""
    in_int8, in_fp16 = program_for(scheme, context), program_for(scheme.only(()), context)
    int8_us, fp16_us = context.target.latency_us(in_int8), context.target.latency_us(in_fp16)
    half, integer = _times(scheme, in_fp16), _integer_times(scheme, in_int8, context)
    faster = _faster_layers(scheme, half, integer)
    latencies = {frozenset[int](): fp16_us, frozenset(scheme.layers): int8_us}  # the first wins a tie
    if faster not in latencies:
        latencies[faster] = context.target.latency_us(program_for(scheme.only(faster), context))
    best = min(latencies, key=latencies.__getitem__)
    whole = (
        f"it is among the layers that gain nothing from int8 on {context.target.name}: the model takes "
        f"{latencies[best]:,.1f} µs with them in float16, and {int8_us:,.1f} µs in int8"
    )
    return {id: f"{whole}; {_own_times(half[id], integer[id])}" for id in scheme.layers if id not in best}


SLOWER = Rule.of(keep_slower_in_fp16)


def _own_times(half: LayerTime, integer: LayerTime) -> str:
    own = f"its own kernel takes {half.kernel_us:,.1f} and {integer.kernel_us:,.1f} µs"
    extra_us = round(_extra_us(half, integer), 1)
    return f"{own}, and int8 needs up to {extra_us:,} µs to convert its input" if extra_us else own


def _extra_us(half: LayerTime, integer: LayerTime) -> float:
    return max(integer.conversions_us - half.conversions_us, 0)


def _integer_times(scheme: Scheme, program: Program, context: Context) -> dict[int, LayerTime]:
    """Without `requantize`, each layer shows the conversions that it would need after a float16 one."""
    options = replace(context.options, disable=context.options.disable | {requantize.name})
    apart = _times(scheme, program_for(scheme, replace(context, options=options)))
    together = _times(scheme, program)
    return {id: LayerTime(together[id].kernel_us, apart[id].conversions_us) for id in scheme.layers}


def _times(scheme: Scheme, program: Program) -> dict[int, LayerTime]:
    graph, by_name = program.graph, dict[str, LayerTime]()
    for kernel in graph.operators:
        time = LayerTime(_time_us(kernel), sum(map(_time_us, _conversions_before(kernel, graph))))
        members = kernel.attrs["body"].operators if kernel.op == "FusedKernel" else [kernel]
        by_name |= {each.name.removesuffix("/fused"): time for each in members}
    return {id: by_name.get(layer.node.name, LayerTime(0, 0)) for id, layer in scheme.layers.items()}


def _time_us(node: Node) -> float:
    return node.placement.time_us if node.placement else 0.0


def _conversions_before(node: Node, graph: Graph) -> Iterator[Node]:
    while node.inputs and (ref := node.inputs[DATA]):
        node = graph[ref.node]
        if node.op not in CONVERSIONS and not (node.placement and node.placement.unit == VIEW):
            return
        yield node


def _faster_layers(
    scheme: Scheme, half: Mapping[int, LayerTime], integer: Mapping[int, LayerTime]
) -> frozenset[int]:
    options = {
        node.id: [_in_floats(node, half[node.id].kernel_us if node.id in half else 0)]
        for node in scheme.graph
    }
    for id, layer in scheme.layers.items():
        options[id] += _in_integers(layer, integer[id].kernel_us)
    quantize_us = {layer.data: _extra_us(half[id], integer[id]) for id, layer in scheme.layers.items()}

    def convert(ref: Ref, have: str, wanted: str) -> float:
        return quantize_us.get(ref, math.inf) if wanted == INTEGERS else math.inf

    picks = cheapest(Problem(options, convert))
    return frozenset(id for id in scheme.layers if picks[id])


def _in_floats(node: Node, time_us: float) -> Option[str]:
    results = {Ref(node.id, index): FLOATS for index in range(len(node.outputs or ()))}
    return Option(time_us, [(ref, FLOATS) for ref in node.inputs if ref], results)


def _in_integers(layer: Layer, time_us: float) -> Iterator[Option[str]]:
    """An int8 layer can store its result in either way, and read a residual branch in either."""
    residuals = [[(layer.residual, form)] for form in (FLOATS, INTEGERS)] if layer.residual else [[]]
    for result in (FLOATS, INTEGERS):
        for residual in residuals:
            yield Option(time_us, [(layer.data, INTEGERS), *residual], {Ref(layer.node.id): result})
