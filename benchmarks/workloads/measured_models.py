"""Compiles the networks of a table of published latencies, so that they can be simulated."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import passlens
from compiler_core.ops import builtin_registry
from compiler_core.program import Program
from device_sim import Device, DeviceTarget, builtin_kernels, simulate

from .measured_kernels import read_rows, roofline_us
from .networks import Network


@dataclass(frozen=True)
class MeasuredModel:
    model: str
    device: str
    batch: int
    measured_us: float
    program: Program

    def times_us(self, device: Device) -> tuple[float, float]:
        """By the simulator, and by a plain roofline over the same kernels."""
        profile = simulate(self.program, DeviceTarget(device, builtin_registry(), builtin_kernels()))
        return profile.latency_us, sum(
            roofline_us(run.flops, run.nbytes, run.unit, device) for run in profile.kernels
        )


def compile_models(path: Path, networks: Mapping[str, Network]) -> list[MeasuredModel]:
    """The table's columns are model, chip, batch, latency_ms and note; a note may say AIPP."""
    models = []
    for row in read_rows(path):
        batch, device = int(row["batch"]), "ascend" + row["chip"].lower()
        graph = networks[row["model"]](batch)
        last = passlens.compile(graph, device=device, precision="fp16", aipp="AIPP" in row["note"]).steps[-1]
        if last.program is None or last.program.memory is None:
            raise RuntimeError(f"{row['model']} did not compile: {last.reason}")
        models.append(
            MeasuredModel(row["model"], device, batch, 1000 * float(row["latency_ms"]), last.program)
        )
    return models


def relative_errors(predicted: np.ndarray, measured: list) -> np.ndarray:
    return (predicted.T / [each.measured_us for each in measured]).T - 1
