"""Why a lowered region loses as much as it does."""

import ml_dtypes
import numpy as np

from compiler_core.execute.distances import distance, floats
from compiler_core.ir import Array
from compiler_core.metadef import Value

from ..localise.outcomes import Region
from ..regions.quantization import is_quantized, moved_by_a_step
from ..regions.terms import Check, Term, TermOutput
from ..regions.values import Read, run_region
from ..report import Kind
from .survey import Survey

OUTLIER = 8  # times the peak of a typical channel
ROUNDING_OF_A_STEP = 12**-0.5  # the root mean square of an error that is even between −½ and ½


@np.errstate(all="ignore")
def reason_for(region: Region, survey: Survey) -> str:
    check, read = region.check, survey.values.read
    if region.kind:
        return region.kind.value if region.kind in (Kind.OVERFLOW, Kind.UNDERFLOW) else "wrong rewrite"
    if not is_quantized(check):
        return "rounding"
    if any(_clips(term, read) for term in check.new if term.node.op == "QuantizeLinear"):
        return "clipping"
    if _error_of_weights(check, survey) > region.error / 2**0.5:
        return "coarse weights"
    values = [read(leaf) for leaf in check.leaves(old=False) if not leaf.term.is_fixed]
    return "outlier channel" if any(map(_has_outlier_channel, values)) else "coarse activations"


def _clips(quantizer: Term, read: Read) -> bool:
    """Whether what lies beyond its range loses more than all the rest does by rounding."""
    values, scale, *zero = (floats(read(each)) for each in quantizer.reads)
    dtype = quantizer.node.desc().dtype
    if scale.size > 1 or not dtype.is_integer:
        return False
    info, steps = ml_dtypes.iinfo(dtype.numpy), values / scale + sum(zero)
    # A range that starts at 0 is meant to cut off what a Relu did.
    least = -np.inf if sum(zero) == info.min else info.min
    lost = steps - np.clip(steps, least, info.max)
    return bool(np.sqrt(np.mean(np.square(lost))) > ROUNDING_OF_A_STEP)


def _error_of_weights(check: Check, survey: Survey) -> float:
    """Estimated from how far the result moves if each weight moves by a whole step."""

    def moved(value: Value, tensor: TermOutput) -> Value:
        return moved_by_a_step(value, tensor) if tensor.is_constant and np.ndim(value) > 1 else value

    interpreter, read = survey.judge.context.interpreter, survey.values.read
    own, other = (run_region(interpreter(), *check.side(old=False), read, *x)[0] for x in ((), (moved,)))
    is_packed = any("NBits" in term.node.op or "Bnb4" in term.node.op for term in check.new)
    return np.inf if is_packed else ROUNDING_OF_A_STEP * distance(other, own)


def _has_outlier_channel(value: Array) -> bool:
    """One scale must then span a few channels that are far larger than the others."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or value.ndim < 2 or not value.size:
        return False
    axis = 1 if value.ndim > 3 else -1
    peaks = np.abs(np.moveaxis(value, axis, 0)).reshape(value.shape[axis], -1).max(1)
    return bool(peaks.max() > OUTLIER * np.median(peaks))
