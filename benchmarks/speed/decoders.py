"""What a decoder costs us: opening it beside ONNX Runtime, its host time, and the memory of its triage.

    python -m benchmarks.speed.decoders [MODEL.onnx ...] [--billion int4|float16|float32] [--no-triage]

--billion first writes a model of 1.1 billion seeded random parameters, with its weights beside it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import passlens
from benchmarks.triage_speed import measure
from benchmarks.workloads.decoders import BILLION, save_decoder


def host_share(path, **phase):
    runs = passlens.compile(path, **phase).simulate().kernels
    return sum(run.duration_us for run in runs if run.unit == "host") / sum(run.duration_us for run in runs)


def report(path, triages):
    gigabytes = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) / 1e9
    ours, _ = measure(sys.executable, "-m", "passlens", "compile", path)
    theirs, _ = measure(sys.executable, "-m", "benchmarks.speed.probes", "by_onnxruntime", path)
    print(f"{path} ({gigabytes:.2f} GB)")
    print(f"  compiling   {ours}; {ours.seconds / theirs.seconds:.2f} of ONNX Runtime's time")
    prefill, decode = host_share(path, prefill=128), host_share(path, decode=128)
    print(f"  on the host {prefill:.1%} of prefill, {decode:.1%} of decode")
    if triages:
        cost, printed = measure(sys.executable, "-m", "passlens", "triage", path)
        share = cost.gigabytes / (1.5 * gigabytes + 1)
        print(f"  triage      {cost}; {share:.2f} of 1.5 times the file plus 1 GB")
        print(f"              {printed.splitlines()[0]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--billion", choices=("int4", "float16", "float32"))
    parser.add_argument("--no-triage", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.billion:
            arguments.models.append(Path(folder) / f"billion_{arguments.billion}.onnx")
            save_decoder(arguments.models[-1], weights=arguments.billion, positions=2048, **BILLION)
        for path in arguments.models:
            report(path, not arguments.no_triage)


if __name__ == "__main__":
    main()
