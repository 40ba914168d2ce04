"""One model under each precision, for the plot of latency against error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_core.ir import DType
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.target import CUBE, VECTOR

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


def modes_of(compilation: Compilation) -> list[PrecisionMode]:
    """The score with its present weights, and the fixed modes that the device has the dtypes for."""
    rate = compilation.target.rate
    fixed = [
        name for name, dtype in NEEDS.items() if rate(CUBE, dtype) or (dtype.is_float and rate(VECTOR, dtype))
    ]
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
            yield mode, ModeResult(latency_us, runner.error(other))
        except PasslensError as error:
            yield mode, str(error)
