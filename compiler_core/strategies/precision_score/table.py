"""A node's table: for each dtype that it could take, four terms from 0 to 1 and their weighted sum.

speed       1 less the time that it loses against the fastest dtype, as a share of the slowest's
accuracy    1 where its own error is a thousandth of the error budget or less, down to 0 at the budget
headroom    1 where its values could double or halve eight times and still fit, down to 0 at the limit
hardware    the rate of its unit in this dtype, as a share of that in the best of them
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import ml_dtypes

from compiler_core.backend.variants import NodeVariant, can_be_view, fastest_kernel
from compiler_core.context import Context
from compiler_core.execute.metrics import number_text
from compiler_core.ir import DType
from compiler_core.passes.precision.node_errors import Reading
from compiler_core.target import HOST, VIEW, KernelChoice

from .weights import ScoreWeights

FULL = DType.FLOAT32
DIGITS, DOUBLINGS = 3, 8  # of room, for full marks in accuracy and in headroom
MARGIN = 2  # other inputs give other values, so a half type must hold twice what was seen


@dataclass(frozen=True)
class Row:
    dtype: DType
    unit: str
    time_us: float  # of its kernel alone, in its best layout
    reading: Reading
    terms: tuple[float, ...]  # in the order of `ScoreWeights`
    score: float
    veto: str = ""  # why it cannot be chosen, whatever its score


Table = Mapping[DType, Row]  # float32 first


def table_of(
    variants: Mapping[DType, NodeVariant],
    readings: Mapping[DType, Reading],
    doubt: str,
    budget: float,
    weights: ScoreWeights,
    context: Context,
) -> Table:
    """`doubt` is a reason against the half types that no measurement can overrule."""
    some = next(iter(readings.values()))
    readings = {FULL: Reading(0, some.peak, some.faintest), **readings}
    kernels = {dtype: fastest(variants[dtype], context) for dtype in readings}
    times = [each.time_us for each in kernels.values()]
    rates = {dtype: context.target.rate(kernel.unit, dtype) for dtype, kernel in kernels.items()}
    rows = {}
    for dtype, reading in readings.items():
        unit, time_us = kernels[dtype].unit, kernels[dtype].time_us
        terms = (
            1 - (time_us - min(times)) / (max(times) or 1),
            _accuracy(reading.error, budget),
            _headroom(reading, dtype),
            rates[dtype] / max(rates.values()) if any(rates.values()) else 1,
        )
        score = sum(weight * term for weight, term in zip(weights.shares, terms, strict=True))
        veto = "" if dtype is FULL else _veto(reading, dtype, budget) or doubt
        rows[dtype] = Row(dtype, unit, time_us, reading, terms, score, veto)
    return rows


def fastest(variant: NodeVariant, context: Context) -> KernelChoice:
    node, inputs = variant.node, variant.inputs
    if can_be_view(node, inputs, context):
        return KernelChoice(VIEW, VIEW, 0)
    kernel = fastest_kernel(node, inputs, context)
    return kernel or KernelChoice(HOST, HOST, context.target.host_time_us(node, inputs))


def _accuracy(error: float, budget: float) -> float:
    if not error:
        return 1
    return min(math.log10(budget / error) / DIGITS, 1) if error < budget else 0


def _headroom(reading: Reading, dtype: DType) -> float:
    limits = ml_dtypes.finfo(dtype.numpy)
    above = float(limits.max) / reading.peak if reading.peak else math.inf
    below = reading.faintest / float(limits.smallest_normal)
    return min(max(math.log2(min(above, below)) / DOUBLINGS, 0), 1)


def _veto(reading: Reading, dtype: DType, budget: float) -> str:
    largest = float(ml_dtypes.finfo(dtype.numpy).max)
    if reading.peak * MARGIN > largest:
        return f"its values reach {number_text(reading.peak)}, and {dtype} ends at {number_text(largest)}"
    if reading.error > budget:
        error = number_text(reading.error)
        return f"its own error in {dtype} is {error}, above the budget of {number_text(budget)}"
    return ""
