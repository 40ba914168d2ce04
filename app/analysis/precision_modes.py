"""One model under each precision, for the plot of latency against error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_core.ir import DType
from compiler_core.passes.int8.fuse_int8 import FuseInt8
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.target import CUBE, VECTOR, Target

from .advisor.trials import TrialRunner

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

NEEDS = {"fp16": DType.FLOAT16, "mixed": DType.FLOAT16, "bf16": DType.BFLOAT16, "int8": DType.INT8}


class PrecisionMode(NamedTuple):
    precision: str
    score_weights: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


class ModeResult(NamedTuple):
    latency_us: float
    error: float


def _has(target: Target, dtype: DType) -> bool:
    return bool(target.rate(CUBE, dtype) or (dtype.is_float and target.rate(VECTOR, dtype)))


def why_not_lowered(compilation: Compilation) -> str:
    """Empty unless the mode names a dtype that no node got. Its error then says nothing about that dtype."""
    dtype, target = NEEDS.get(compilation.context.options.precision), compilation.target
    steps = (Quantize.name, FuseInt8.name) if dtype is DType.INT8 else (AssignPrecision.name,)
    if dtype is None or any(compilation.trace[name].rewrites for name in steps):
        return ""
    why = "" if _has(target, dtype) else f", as {target.name} has no such type"
    return f"nothing was lowered to {dtype}{why}"


def modes_of(compilation: Compilation) -> list[PrecisionMode]:
    """The score with its present weights, and the fixed modes that the device has the dtypes for."""
    fixed = [name for name, dtype in NEEDS.items() if _has(compilation.target, dtype)]
    if compilation.context.options.precision == "auto" and "mixed" in fixed:
        fixed.append("auto")
    return [
        PrecisionMode("score", str(compilation.settings.score)),
        PrecisionMode("origin"),
        *map(PrecisionMode, fixed),
    ]


def measure_modes(
    compilation: Compilation, known: Mapping[PrecisionMode, object], cancel: CancelToken, progress: Progress
) -> Iterator[tuple[PrecisionMode, ModeResult | str]]:
    """Those that are not known yet. A string says why one cannot be measured."""
    runner, options = TrialRunner(compilation, cancel), compilation.context.options
    waiting = [mode for mode in modes_of(compilation) if mode not in known]
    for done, mode in enumerate(waiting):
        progress(done / len(waiting), f"Compiling {mode.precision}")
        try:
            is_this = mode.precision == options.precision
            other = compilation if is_this else runner.compiled(mode.settings, lambda activity: None)
            latency_us = other.simulate().latency_us
            progress((done + 0.5) / len(waiting), f"Running {mode.precision}")
            yield mode, why_not_lowered(other) or ModeResult(latency_us, runner.error(other))
        except PasslensError as error:
            yield mode, str(error)
