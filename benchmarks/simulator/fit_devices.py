"""Fits the device files' latencies and efficiencies to measurements.

    python -m benchmarks.simulator.fit_devices MODELS.csv KERNELS_310B4.csv KERNELS_910B.csv
        [--write] [--leave-one-out]

It minimises a robust loss of log(simulated / measured), with each parameter pulled weakly towards a prior
guess, from which every fit starts. The compiler's choices depend on the figures, so run `--write` twice.
"""

import argparse
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import device_sim
from benchmarks.workloads.measured_kernels import MeasuredCall, read_310b4, read_910b, time_calls
from benchmarks.workloads.measured_models import MeasuredModel, compile_models, relative_errors
from benchmarks.workloads.networks import NETWORKS
from device_sim import Device, load_device

A310, B1, B4, P3, A910 = (f"ascend{chip}" for chip in ("310", "310b1", "310b4", "310p3", "910b"))
ALL = (A310, B1, B4, P3, A910)
COUPLED = (A310, P3)  # the same design of core, with cube and vector unit in one
PRIOR_WEIGHT = 0.25  # of a parameter's distance from its guess, as a part of its range
OUTLIER = 0.1  # a larger log error counts linearly, and not by its square


class Parameter(NamedTuple):
    key: str
    devices: tuple[str, ...]  # which share one value
    guess: float
    least: float
    most: float


PARAMETERS = [
    Parameter("cube.efficiency", ALL, 0.9, 0.5, 1),
    Parameter("memory.l2_usable", ALL, 0.8, 0.25, 1),
    Parameter("memory.l2_spill", COUPLED, 1, 0.5, 1),
    Parameter("memory.burst_cycles", ALL, 4, 0, 16),
    *(Parameter("cube.vector_overlap", chips, 0.5, 0, 1) for chips in (COUPLED, (B1, B4, A910))),
    *(Parameter("cube.memory_overlap", chips, 0.7, 0, 1) for chips in ((A310, B1, B4, P3), (A910,))),
    *(Parameter("vector.reduction_cycles", chips, 5, 1, 20) for chips in (COUPLED, (B1, B4, A910))),
    *(Parameter("startup_cycles", chips, 1000, 0, 5000) for chips in (COUPLED, (B1, B4), (A910,))),
    *(Parameter("memory.l2_efficiency", chips, 0.7, 0.2, 1) for chips in ((A310,), (B1, B4), (P3,), (A910,))),
    *(Parameter("memory.dram_efficiency", chips, 0.8, 0.2, 1) for chips in zip(ALL, strict=True)),
]
GUESS, LEAST, MOST = np.array([each[2:] for each in PARAMETERS], float).T
SHIPPED = {name: load_device(name) for name in ALL}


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


def model_errors(models: list[MeasuredModel], devices: dict[str, Device]) -> np.ndarray:
    return relative_errors(np.array([each.times_us(devices[each.device])[0] for each in models]), models)


def fit(models: list[MeasuredModel], kernels: dict[str, list[MeasuredCall]]) -> np.ndarray:
    # A network on one chip counts about once, at however many batch sizes; a table of kernels, eight times.
    rows = Counter((each.model, each.device) for each in models)
    weights = {
        name: [2 / rows[each.model, name] ** 0.5 for each in models if each.device == name] for name in ALL
    }
    known: dict[Device, np.ndarray] = {}  # most steps of the search change only one device

    def on_device(name: str, device: Device) -> np.ndarray:
        if device not in known:
            own, calls = [each for each in models if each.device == name], kernels.get(name, [])
            known[device] = _robust(model_errors(own, {name: device}), weights[name])
            if calls:
                errors = relative_errors(time_calls(calls, device)[:, 0], calls)
                known[device] = np.append(known[device], _robust(errors, 8 / len(calls)))
        return known[device]

    def residuals(scaled: np.ndarray) -> np.ndarray:
        values = LEAST + (scaled - 1) * (MOST - LEAST)
        prior = PRIOR_WEIGHT * (values - GUESS) / (MOST - LEAST)
        return np.concatenate([prior, *(on_device(*each) for each in devices_with(values).items())])

    # Each is searched between 1 and 2, so that the relative step of a difference is never near zero.
    start = np.clip(1 + (GUESS - LEAST) / (MOST - LEAST), 1.02, 1.98)
    found = least_squares(residuals, start, bounds=(1, 2), diff_step=0.005, ftol=1e-3, max_nfev=20)
    return LEAST + (found.x - 1) * (MOST - LEAST)


def _robust(errors: np.ndarray, weights: object) -> np.ndarray:
    logs = np.log1p(errors)
    return np.sign(logs) * OUTLIER * np.sqrt(2 * np.asarray(weights) * (np.hypot(1, logs / OUTLIER) - 1))


def write(values: np.ndarray) -> None:
    for parameter, value in zip(PARAMETERS, values, strict=True):
        key = parameter.key.rpartition(".")[2]
        number = round(value, 2) if parameter.most < 100 else int(round(value, -1))
        for name in parameter.devices:
            path = Path(device_sim.__file__).with_name("devices") / f"{name}.toml"
            text = path.read_text(encoding="utf-8")
            path.write_text(
                re.sub(rf"(?m)^{key} = \S+(?=  # fitted)", f"{key} = {number}", text), encoding="utf-8"
            )


def leave_one_out(models: list[MeasuredModel], kernels: dict[str, list[MeasuredCall]]) -> None:
    errors = {}
    for name in dict.fromkeys(each.model for each in models):
        values = fit([each for each in models if each.model != name], kernels)
        errors[name] = abs(
            model_errors([each for each in models if each.model == name], devices_with(values))
        )
        print(f"without {name:12} its mean error is {errors[name].mean():6.1%}", flush=True)
    by_row, by_model = np.concatenate(list(errors.values())), [each.mean() for each in errors.values()]
    print(f"leave one model out: {by_row.mean():.1%} over rows, {np.mean(by_model):.1%} over models")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("models", "kernels_310b4", "kernels_910b"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--write", action="store_true", help="put the result into the device files")
    parser.add_argument("--leave-one-out", action="store_true", help="predict each network from the others")
    args = parser.parse_args()
    models = compile_models(args.models, NETWORKS)
    kernels = {B4: read_310b4(args.kernels_310b4), A910: read_910b(args.kernels_910b)}
    if args.leave_one_out:
        return leave_one_out(models, kernels)
    values = fit(models, kernels)
    for parameter, value in zip(PARAMETERS, values, strict=True):
        print(f"{parameter.key:26} {value:8.2f}  {', '.join(parameter.devices)}")
    print(f"mean error on the models: {abs(model_errors(models, devices_with(values))).mean():.1%}")
    return write(values) if args.write else None


if __name__ == "__main__":
    main()
