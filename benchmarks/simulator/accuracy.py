"""Sets the simulator as it ships, and a plain roofline, beside measurements of real chips.

    python -m benchmarks.simulator.accuracy [--kernels-310b4 CSV] [--kernels-910b CSV]

The devices were fitted to all of these. fit_devices.py gives the error on networks that a fit has not seen.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.workloads.measured_kernels import read_310b4, read_910b, time_calls
from benchmarks.workloads.measured_models import MeasuredModel, compile_models, relative_errors
from device_sim import load_device


def print_errors(title: str, models: Sequence[MeasuredModel], errors: np.ndarray) -> None:
    """A line for each network and chip, then the means."""
    print(f"\n{title}: the error at each batch size")
    lines: dict[str, str] = {}
    for each, error in zip(models, errors, strict=True):
        name = f"{each.model:18}{each.device:12}"
        lines[name] = f"{lines.get(name, name)} {each.batch:3}: {error:+4.0%}"
    print(*lines.values(), sep="\n")
    families = np.array([each.family for each in models])
    means = {name: abs(errors[families == name]).mean() for name in dict.fromkeys(families.tolist())}
    print(", ".join(f"{name} {mean:.1%}" for name, mean in means.items()))
    print(
        f"{title}: mean {abs(errors).mean():.1%} over {len(models)} rows, "
        f"{np.mean(list(means.values())):.1%} over {len(means)} families; median {np.median(abs(errors)):.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--kernels-310b4", "--kernels-910b"):
        parser.add_argument(name, type=Path, metavar="CSV")
    args = parser.parse_args()
    models = compile_models()
    errors = relative_errors(np.array([each.times_us(load_device(each.device)) for each in models]), models)
    print_errors("Fitted", models, errors[:, 0])
    print(f"Roofline: mean {abs(errors[:, 1]).mean():.1%}")
    tables = [("ascend310b4", read_310b4, args.kernels_310b4), ("ascend910b", read_910b, args.kernels_910b)]
    for name, read, path in tables:
        if path:
            calls = read(path)
            ours, roofline = np.median(
                abs(relative_errors(time_calls(calls, load_device(name)), calls)), axis=0
            )
            print(f"Kernels on {name}, {len(calls)} rows: median error {ours:.1%}; roofline {roofline:.1%}")


if __name__ == "__main__":
    main()
