"""Under autocast: the first tensor that leaves a half float's range, and the loss scales that avoid that.

This is no fault of the compiler, as the reference runs under autocast too. So it is held against float64.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compiler_core.adapters.protocols import TensorRange, WholeProgram
from compiler_core.execute.distances import count_non_finite, float_info, output_error

from ..regions.values import TriageContext
from ..report import Kind

KEEP_WIDER = "Compute these lines in float32, under torch.autocast(..., enabled=False), or use bf16."


class OutOfRange(NamedTuple):
    kind: Kind
    tensor: TensorRange
    message: str
    advice: str


def first_out_of_range(
    program: WholeProgram, ranges: Sequence[TensorRange], context: TriageContext
) -> OutOfRange | None:
    """Only if it does harm: a mask may overflow, and a negligible term may vanish."""
    reference, exact = program.reference(0, context.cancel), program.exact(context.cancel)
    pairs = [(reference[name], exact[name]) for name in reference if exact and name in exact]
    pairs = [pair for pair in pairs if isinstance(pair[0], np.ndarray)]
    has_overflow = any(count_non_finite(*pair) for pair in pairs) or exact is None
    is_harmed = any(output_error(*pair) > context.tolerance for pair in pairs) or exact is None
    for each in ranges:
        what = f"the gradient of {each.node}" if each.is_gradient else each.node
        advice = (
            f"Scale the loss: {loss_scales(ranges, context.tolerance)}." if each.is_gradient else KEEP_WIDER
        )
        if has_overflow and each.largest > (most := float(float_info(each.dtype).max)):
            message = f"{what} reaches {each.largest:.3g}, and {each.dtype} ends at {most:.5g}"
            return OutOfRange(Kind.OVERFLOW, each, message, advice)
        if is_harmed and each.flushed > context.tolerance:
            lost = f"{each.dtype} flushes {each.flushed:.0%} of its norm to zero"
            message = f"{what} is about {each.typical:.2g}, and {lost}"
            return OutOfRange(Kind.UNDERFLOW, each, message, advice)
    return None


def loss_scales(ranges: Sequence[TensorRange], tolerance: float) -> str:
    """Every gradient must stay finite, and be so far above the least step that it rounds within tolerance."""
    gradients = [(each, float_info(each.dtype)) for each in ranges if each.is_gradient]
    least = max(float(info.smallest_subnormal) / (max(tolerance, 1e-3) * x.typical) for x, info in gradients)
    most = min(float(info.max) / x.largest for x, info in gradients)
    low, high = math.ceil(math.log2(least)), math.floor(math.log2(most))
    if low > high:
        return f"no one loss scale fits, as the small gradients need 2**{low} and the large ones 2**{high}"
    return f"loss scales from 2**{low} to 2**{high} avoid both overflow and underflow"
