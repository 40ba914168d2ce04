"""Sets the simulator, and a plain roofline, beside measurements of real chips.

    python -m benchmarks.simulator.accuracy [--models CSV] [--kernels-310b4 CSV] [--kernels-910b CSV]

The held-out networks always run. docs/benchmarks.md says where the three fitted tables come from.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.workloads.measured_kernels import read_310b4, read_910b, time_calls
from benchmarks.workloads.measured_models import compile_models, relative_errors
from benchmarks.workloads.networks import NETWORKS
from benchmarks.workloads.other_networks import OTHER_NETWORKS
from device_sim import load_device

HELD_OUT = Path(__file__).with_name("held_out_latencies.csv")


def report_models(title: str, path: Path) -> None:
    models = compile_models(path, NETWORKS | OTHER_NETWORKS)
    errors = relative_errors(np.array([each.times_us(load_device(each.device)) for each in models]), models)
    print(f"{title:16} {'device':12} batch  measured µs  simulator  roofline")
    for each, (ours, roofline) in zip(models, errors, strict=True):
        row = f"{each.model:16} {each.device:12} {each.batch:5} {each.measured_us:12,.0f}"
        print(f"{row} {ours:+10.0%} {roofline:+9.0%}")
    ours, roofline = abs(errors).mean(axis=0)
    print(f"{title}, {len(models)} rows: mean error {ours:.1%}; roofline {roofline:.1%}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--models", "--kernels-310b4", "--kernels-910b"):
        parser.add_argument(name, type=Path, metavar="CSV")
    args = parser.parse_args()
    if args.models:
        report_models("Fitted", args.models)
    report_models("Held out", HELD_OUT)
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
