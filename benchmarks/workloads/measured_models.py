"""Compiles the networks of the table of published latencies, so that they can be simulated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

import passlens
from compiler_core.ops import builtin_registry
from compiler_core.program import Program
from device_sim import Device, DeviceTarget, builtin_kernels, simulate

from .measured_kernels import read_rows, roofline_us
from .networks import FAMILY_OF, NETWORKS

LATENCIES = Path(__file__).parents[1] / "simulator" / "latencies.csv"


@dataclass(frozen=True)
class MeasuredModel:
    model: str
    device: str
    batch: int
    measured_us: float
    program: Program

    @property
    def family(self) -> str:
        return FAMILY_OF[self.model]

    def times_us(self, device: Device) -> tuple[float, float]:
        """By the simulator, and by a plain roofline over the same kernels."""
        profile = simulate(self.program, _target(device))
        return profile.latency_us, sum(
            roofline_us(run.flops, run.nbytes, run.unit, device) for run in profile.kernels
        )


@lru_cache(maxsize=8)  # a target remembers its kernels, and networks share many
def _target(device: Device) -> DeviceTarget:
    return DeviceTarget(device, builtin_registry(), builtin_kernels())


def compile_model(row: dict[str, str]) -> MeasuredModel:
    batch, device = int(row["batch"]), "ascend" + row["chip"].lower()
    graph = NETWORKS[row["model"]](batch)
    last = passlens.compile(graph, device=device, precision="fp16", aipp=row["aipp"] == "1").steps[-1]
    if last.program is None or last.program.memory is None:
        raise RuntimeError(f"{row['model']} did not compile: {last.reason}")
    return MeasuredModel(row["model"], device, batch, 1000 * float(row["latency_ms"]), last.program)


def compile_models() -> list[MeasuredModel]:
    return list(map(compile_model, read_rows(LATENCIES)))


def relative_errors(predicted: np.ndarray, measured: Sequence) -> np.ndarray:
    return (predicted.T / [each.measured_us for each in measured]).T - 1
