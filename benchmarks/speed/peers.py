"""Sets passlens beside its peers, and prints the tables of docs/benchmarks.md.

    python -m benchmarks.speed.peers CORPUS [--only compiling|running|scaling] [--repeat N]

CORPUS is a folder of models, each with its inputs as an .npz file; benchmarks/make_corpus.py writes one.
Everything runs in a process of its own, and the tools take turns. A time is the least of its repeats.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).parents[2]
SHAPES, SIZES = ("deep", "wide", "dense", "branches"), (5_000, 50_000)
MB = 1e6


def whole_process(*words):
    """Its seconds from start to end, its peak memory, and what it printed."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE, cwd=ROOT)
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(map(str, words))}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak, printed


def probe(name, *arguments):
    return json.loads(whole_process("-m", "benchmarks.speed.probes", name, *arguments)[2])


def least(runs):
    return {key: min(run[key] for run in runs) for key in runs[0]}


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def head(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def compiled_once(path):
    ours, peak, _ = whole_process("-m", "passlens", "compile", path)
    found = {"ours": ours, "peak": peak, **probe("stages", path)}
    for peer in ("onnxscript", "onnxruntime"):
        found[peer], _, printed = whole_process("-m", "benchmarks.speed.probes", f"by_{peer}", path)
        found[f"{peer} alone"] = json.loads(printed)
    return found


def compiling(models, repeat):
    peers = "onnxscript", "onnxruntime"
    head("Model", "passlens", "onnxscript", "Ratio", "ONNX Runtime", "Ratio", "Simulating", "Peak", "Allowed")
    runs = []
    for path in models:
        runs.append(run := least([compiled_once(path) for _ in range(repeat)]))
        cells = [f"{run['ours']:.1f} s ({run['compile']:.2f})"]
        for peer in peers:
            cells += f"{run[peer]:.1f} s ({run[f'{peer} alone']:.2f})", f"{run['ours'] / run[peer]:.2f}"
        memory = run["peak"] / MB, 2.2 * path.stat().st_size / MB + 250
        row(path.stem, *cells, f"{run['simulate']:.2f} s", *(f"{each:,.0f} MB" for each in memory))
    means = [f"{geometric_mean(run['ours'] / run[peer] for run in runs):.2f}" for peer in peers]
    alone = [
        f"({geometric_mean(run['compile'] / run[f'{peer} alone'] for run in runs):.2f})" for peer in peers
    ]
    row("Geometric mean", "", alone[0], means[0], alone[1], means[1], "", "", "")


def running(models, repeat):
    head("Model", "Interpreter", "ONNX Runtime", "Ratio", "Distance")
    for path in models:
        run = probe("interpreter", path)
        times = (f"{1000 * run[each]:,.0f} ms" for each in ("ours", "theirs"))
        row(path.stem, *times, f"{run['ours'] / run['theirs']:.1f}", f"{run['distance']:.0e}")


def scaling(models, repeat):
    head("Graph", "Compiling", "Its memory", "Simulating", "Its memory")
    units = {
        "compile": (1, "s"),
        "compile bytes": (MB, "MB"),
        "simulate": (1, "s"),
        "simulate bytes": (MB, "MB"),
    }
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            paths = [probe("write_graph", shape, size, folder) for size in SIZES]
            turns = [[probe("stages", path) for path in paths] for _ in range(repeat)]
        small, large = map(least, zip(*turns, strict=True))
        cells = (
            f"{small[key] / unit:.3g} → {large[key] / unit:.4g} {name}, ×{large[key] / small[key]:.1f}"
            for key, (unit, name) in units.items()
        )
        row(shape, *cells)


def main():
    parts = {each.__name__: each for each in (compiling, running, scaling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    models = sorted(arguments.corpus.absolute().glob("*.onnx"), key=lambda path: path.stat().st_size)
    if not models:
        parser.error(f"{arguments.corpus} holds no .onnx file")
    for package in ("app", "compiler_core", "device_sim"):  # as installing does, and has done for the peers
        compileall.compile_dir(ROOT / package, quiet=1)
    for name in [arguments.only] if arguments.only else parts:
        parts[name](models, arguments.repeat)


if __name__ == "__main__":
    main()
