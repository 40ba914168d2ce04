"""Fits the device files to measurements, and finds the error on each family of networks left out of the fit.

    python -m benchmarks.simulator.fit_devices KERNELS_310B4.csv KERNELS_910B.csv [--write]

A fit minimises a robust loss of log(simulated / measured), with each parameter pulled weakly towards a prior
guess. Simulating every row at every step would take hours, so the fits work on each time's slopes around the
device files' values. The errors that are printed come from the simulator itself, with the fitted values.
The slopes and the compiler's choices depend on those files, so repeat `--write` until they settle.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import device_sim
from benchmarks.workloads.measured_kernels import MeasuredCall, read_310b4, read_910b, time_calls
from benchmarks.workloads.measured_models import MeasuredModel, compile_models, relative_errors
from device_sim import Device, load_device

from .accuracy import print_errors

A310, B1, B4, P3, A910 = (f"ascend{chip}" for chip in ("310", "310b1", "310b4", "310p3", "910b"))
ALL = (A310, B1, B4, P3, A910)
COUPLED, SPLIT = (A310, P3), (B1, B4, A910)  # the two designs of core: cube and vector unit in one, or apart
WITH_NETWORKS = (A310, B1, B4, P3)
PROFILED_FAMILY = {B4: "YOLO", A910: ""}  # a table of kernels is left out with the network that it is of
PRIOR_WEIGHT = 0.25  # of a parameter's distance from its guess, as a part of its range
OUTLIER = 0.1  # a larger log error counts linearly, and not by its square
STEP = 0.06  # over which a slope is taken, as a part of the parameter's range
TABLE_WEIGHT = 10  # of a table of kernels, in rows of networks
COVERED = 0.8  # the share of the measurements that a latency's range holds


class Parameter(NamedTuple):
    key: str
    devices: tuple[str, ...]  # which share one value
    guess: float
    least: float
    most: float


def _each(key: str, groups: Sequence[tuple[str, ...]], *bounds: float) -> list[Parameter]:
    return [Parameter(key, devices, *bounds) for devices in groups]


PARAMETERS = [
    *_each("startup_cycles", [COUPLED, (B1, B4), (A910,)], 1000, 0, 5000),
    *_each("cube.startup_cycles", [COUPLED, (B1, B4)], 1000, 0, 5000),
    *_each("cube.aipp_cycles", [WITH_NETWORKS], 1, 0, 12),
    *_each("cube.vector_overlap", [COUPLED, SPLIT], 0.5, 0, 1),
    *_each("cube.memory_overlap", [COUPLED, (B1, B4), (A910,)], 0.7, 0, 1),
    *_each("vector.sigmoid_instructions", [COUPLED], 7, 7, 40),
    *_each("vector.reduction_cycles", [COUPLED, SPLIT], 5, 1, 50),
    *_each("memory.l2_usable", [COUPLED, (B1, B4)], 0.8, 0.25, 1),
    *_each("memory.l2_spill", [WITH_NETWORKS], 1, 0.1, 1),
    *_each("memory.burst_cycles", [COUPLED, SPLIT], 4, 0, 24),
    *_each("memory.l2_efficiency", [(A310,), (B1, B4), (P3,), (A910,)], 0.7, 0.2, 1),
    *_each("memory.dram_efficiency", [(A310,), (B1, B4), (P3,), (A910,)], 0.8, 0.2, 1),
]
GUESS, LEAST, MOST = np.array([each[2:] for each in PARAMETERS], float).T
SHIPPED = {name: load_device(name) for name in ALL}
START = np.array([attrgetter(each.key)(SHIPPED[each.devices[0]]) for each in PARAMETERS], float)
IS_RATE = np.array([each.key.endswith("efficiency") for each in PARAMETERS])


def devices_with(values: np.ndarray) -> dict[str, Device]:
    devices = dict(SHIPPED)
    for parameter, value in zip(PARAMETERS, values.tolist(), strict=True):
        table, _, key = parameter.key.rpartition(".")
        for name in parameter.devices:
            change = (
                {table: replace(getattr(devices[name], table), **{key: value})} if table else {key: value}
            )
            devices[name] = replace(devices[name], **change)
    return devices


def model_errors(models: Sequence[MeasuredModel], values: np.ndarray) -> np.ndarray:
    devices = devices_with(values)
    return relative_errors(np.array([each.times_us(devices[each.device])[0] for each in models]), models)


def _as_costs(values: np.ndarray) -> np.ndarray:
    """A time is about linear in a cost, and in the inverse of a rate."""
    return np.where(IS_RATE, 1 / np.maximum(values, 1e-9), values)


@dataclass(frozen=True)
class Slopes:
    """Simulated over measured time, for each network and kernel, as a linear function of the parameters."""

    ratios: np.ndarray  # with the shipped values
    slopes: np.ndarray  # by row and parameter
    weights: np.ndarray
    families: np.ndarray

    def fit(self, without: str | None = None) -> np.ndarray:
        weights = self.weights * (self.families != without)

        def residuals(values: np.ndarray) -> np.ndarray:
            ratios = self.ratios + self.slopes @ (_as_costs(values) - _as_costs(START))
            logs = np.log(np.maximum(ratios, 0.01))
            robust = np.sign(logs) * OUTLIER * np.sqrt(2 * weights * (np.hypot(1, logs / OUTLIER) - 1))
            return np.concatenate([PRIOR_WEIGHT * (values - GUESS) / (MOST - LEAST), robust])

        return least_squares(residuals, GUESS, bounds=(LEAST, MOST), x_scale=MOST - LEAST).x


def slopes_of(models: Sequence[MeasuredModel], kernels: dict[str, list[MeasuredCall]]) -> Slopes:
    known: dict[Device, np.ndarray] = {}  # most parameters change only some devices
    by_device = {name: [each for each in models if each.device == name] for name in ALL}

    def ratios(values: np.ndarray) -> np.ndarray:
        devices = devices_with(values)
        for name, device in devices.items():
            if device not in known:
                own, calls = by_device[name], kernels.get(name, [])
                times = [each.times_us(device)[0] for each in own]
                times += time_calls(calls, device)[:, 0].tolist() if calls else []
                known[device] = 1 + relative_errors(np.array(times), [*own, *calls])
        return np.concatenate([known[device] for device in devices.values()])

    steps = STEP * (MOST - LEAST) * np.where(START + STEP * (MOST - LEAST) > MOST, -1, 1)
    spans = _as_costs(START + steps) - _as_costs(START)
    slopes = np.array([ratios(START + step) - ratios(START) for step in np.diag(steps)]).T / spans
    weight_of, weights, families = _weights(models), [], []
    for name in ALL:
        calls = kernels.get(name, [])
        weights += [weight_of[each.model, name] for each in by_device[name]]
        weights += [TABLE_WEIGHT / len(calls) for _ in calls]
        families += [each.family for each in by_device[name]] + [PROFILED_FAMILY[name] for _ in calls]
    return Slopes(ratios(START), slopes, np.array(weights), np.array(families))


def _weights(models: Sequence[MeasuredModel]) -> dict[tuple[str, str], float]:
    """Of a row, by network and chip; 1 on average. Alike rows count by the root of their number."""
    rows = Counter((each.family, each.model, each.device) for each in models)
    families: Counter[str] = Counter()
    for (family, _, _), count in rows.items():
        families[family] += count**0.5
    scale = len(models) / sum(total**0.5 for total in families.values())
    return {key[1:]: scale / (count * families[key[0]]) ** 0.5 for key, count in rows.items()}


def left_out_errors(models: Sequence[MeasuredModel], slopes: Slopes) -> np.ndarray:
    errors, families = np.zeros(len(models)), np.array([each.family for each in models])
    for family in set(families.tolist()):
        own = [each for each in models if each.family == family]
        errors[families == family] = model_errors(own, slopes.fit(without=family))
    return errors


def likely_range(errors: np.ndarray) -> list[float]:
    """Of measured over simulated latency."""
    return np.quantile(1 / (1 + errors), [(1 - COVERED) / 2, (1 + COVERED) / 2]).tolist()


def write(key: str, devices: Sequence[str], value: float) -> None:
    table, _, key = key.rpartition(".")
    header = rf"\[{table}\]" if table else "format"
    number = round(value, 2) if value < 100 else int(round(value, -1))
    for name in devices:
        path = Path(device_sim.__file__).with_name("devices") / f"{name}.toml"
        pattern = rf"(?ms)(^{header}.*?^{key} = )\S+(?=  # fitted)"
        text, count = re.subn(pattern, rf"\g<1>{number}", path.read_text(encoding="utf-8"), count=1)
        assert count, f"{path} has no fitted {key}"
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("kernels_310b4", "kernels_910b"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--write", action="store_true", help="put the result into the device files")
    args = parser.parse_args()
    models = compile_models()
    slopes = slopes_of(models, {B4: read_310b4(args.kernels_310b4), A910: read_910b(args.kernels_910b)})
    values, errors = slopes.fit(), left_out_errors(models, slopes)
    for parameter, old, new in zip(PARAMETERS, START, values, strict=True):
        print(f"{parameter.key:28} {old:8.2f} → {new:8.2f}  {', '.join(parameter.devices)}")
    print_errors("Fitted", models, model_errors(models, values))
    print_errors("Each family left out", models, errors)
    low, high = likely_range(errors)
    print(f"{COVERED:.0%} of the measurements are {low:.2f} to {high:.2f} times the prediction")
    if args.write:
        for parameter, value in zip(PARAMETERS, values.tolist(), strict=True):
            write(parameter.key, parameter.devices, value)
        write("accuracy.low", WITH_NETWORKS, low)
        write("accuracy.high", WITH_NETWORKS, high)


if __name__ == "__main__":
    main()
