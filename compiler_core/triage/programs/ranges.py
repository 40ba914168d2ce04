"""Under autocast: the first tensor that leaves a half float's range, and the loss scales that avoid that.

This is no fault of the compiler, as the reference runs under autocast too. So it is held against float64.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from compiler_core.adapters.protocols import RunError, TensorRange, WholeProgram
from compiler_core.execute.distances import count_non_finite, float_info, floats, output_error
from compiler_core.ir import Graph
from compiler_core.metadef import Value

from ..regions.values import TriageContext
from ..report import Kind

KEEP_WIDER = "Compute these lines in float32, under torch.autocast(..., enabled=False), or use bf16."


class OutOfRange(NamedTuple):
    kind: Kind
    node: str | None
    message: str
    advice: str
    is_gradient: bool = False


def first_out_of_range(
    program: WholeProgram, source: Graph, ranges: Sequence[TensorRange], context: TriageContext
) -> OutOfRange | None:
    """Only if it does harm: a mask may overflow, and a negligible term may vanish."""
    reference, exact = program.reference(0, context.cancel), program.exact(context.cancel)
    pairs = {name: (reference[name], exact[name]) for name in reference if exact and name in exact}
    pairs = {name: pair for name, pair in pairs.items() if isinstance(pair[0], np.ndarray)}
    overflown = next((name for name, pair in pairs.items() if count_non_finite(*pair)), None)
    is_harmed = any(output_error(*pair) > context.tolerance for pair in pairs.values()) or exact is None
    for each in ranges:
        what = f"the gradient of {each.node}" if each.is_gradient else each.node
        advice = (
            f"Scale the loss: {loss_scales(ranges, context.tolerance)}." if each.is_gradient else KEEP_WIDER
        )
        if (overflown or exact is None) and each.largest > (most := float(float_info(each.dtype).max)):
            message = f"{what} reaches {each.largest:.3g}, and {each.dtype} ends at {most:.5g}"
            return OutOfRange(Kind.OVERFLOW, each.node, message, advice, each.is_gradient)
        if is_harmed and each.flushed > context.tolerance:
            lost = f"{each.dtype} flushes {each.flushed:.0%} of its norm to zero"
            message = f"{what} is about {each.typical:.2g}, and {lost}"
            return OutOfRange(Kind.UNDERFLOW, each.node, message, advice, each.is_gradient)
    return _overflow_inside(program, source, overflown, context) if overflown else None


def _overflow_inside(program: WholeProgram, source: Graph, result: str, context: TriageContext) -> OutOfRange:
    """Each measured tensor fits, so it is one within an op, such as the scores of attention."""
    tensors: Mapping[str, Value] = {}
    with suppress(RunError):
        tensors = program.record(0, [node.id for node in source.operators], context.cancel)
    node = next((x.name for x in source.operators if _has_overflown(tensors.get(str(x.id)))), None)
    where = f"inside {node}" if node else "inside an op, or in a parameter's gradient"
    message = f"{result} is not finite, but is in float64; a value overflows {where}"
    return OutOfRange(Kind.OVERFLOW, node, message, KEEP_WIDER)


def _has_overflown(value: Value) -> bool:
    """Minus infinity is more often a mask."""
    is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fV"
    return is_float and not bool(np.all(floats(value) < math.inf))


def loss_scales(ranges: Sequence[TensorRange], tolerance: float) -> str:
    """Every gradient must stay finite, and be so far above the least step that it rounds within tolerance."""
    gradients = [(each, float_info(each.dtype)) for each in ranges if each.is_gradient]
    least = max(float(info.smallest_subnormal) / (max(tolerance, 1e-3) * x.typical) for x, info in gradients)
    most = min(float(info.max) / x.largest for x, info in gradients)
    low, high = math.ceil(math.log2(least)), math.floor(math.log2(most))
    if low > high:
        return f"no one loss scale fits, as the small gradients need 2**{low} and the large ones 2**{high}"
    return f"loss scales from 2**{low} to 2**{high} avoid both overflow and underflow"
