"""Measures the device passes on real models: error, Casts, kernels, simulated time, memory, and the arena.

    python -m benchmarks.backend.device_passes FOLDER [--device NAME] [--every-step]

The folder holds NAME.onnx, each with its inputs in NAME.npz, as benchmarks/make_corpus.py writes them.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import passlens
from compiler_core.passes.sequence import DEVICE_PASSES
from compiler_core.program import TaskKind
from device_sim.arena import random_order, run_in_arena
from tests.helpers.support import distance, run_onnxruntime

ORDERS = 2  # random ones, besides the simulated order


def error(actual, expected):
    return max(distance(actual[name], value) for name, value in expected.items())


def kernels(compilation):
    return sum(task.kind is TaskKind.KERNEL for task in compilation.steps[-1].program.tasks)


def arena_agrees(compilation, inputs, expected):
    program = compilation.steps[-1].program
    values = [inputs[node.attrs["name"]] for node in program.graph.input_nodes]
    orders = [compilation.simulate().task_order, *(random_order(program, seed) for seed in range(ORDERS))]
    runs = (run_in_arena(program, compilation.registry, values, order) for order in orders)
    return all(np.array_equal(a, b) for run in runs for a, b in zip(run, expected.values(), strict=True))


def measure(path, device, every_step):
    inputs = dict(np.load(path.with_suffix(".npz")))
    expected = run_onnxruntime(path, inputs)

    def compiled(**options):
        return passlens.compile(path, inputs=inputs, device=device, **options)

    mixed, origin = compiled(precision="mixed"), compiled(precision="origin")
    outputs, strict = mixed.run(), compiled(precision="fp16").run()
    steps = [each.name for each in DEVICE_PASSES] if every_step else [None]
    unfused, memory = compiled(disable=["fuse_ops", "fuse_kernels"]), mixed.steps[-1].program.memory
    latency = mixed.simulate().latency_us
    first = next(iter(expected))
    same_class = np.array_equal(strict[first].argmax(-1), expected[first].argmax(-1))
    return {
        "error, origin": f"{max(error(origin.run(after=step), expected) for step in steps):.1e}",
        "error, mixed": f"{error(outputs, expected):.1e}",
        "error, fp16": f"{error(strict, expected):.1e}",
        "same top class, fp16": same_class if expected[first].ndim == 2 else "",
        "Casts added": sum(
            node.op == "Cast" and bool(node.note) for node in mixed.trace["place"].graph.walk()
        ),
        "kernels / unfused": f"{kernels(mixed)} / {kernels(unfused)}",
        "time over unfused": f"{latency / unfused.simulate().latency_us:.2f}",
        "time over greedy layout": f"{latency / compiled(layout='greedy').simulate().latency_us:.2f}",
        "time over ND layout": f"{latency / compiled(layout='nd').simulate().latency_us:.2f}",
        "time over no prefetch": f"{latency / compiled(disable='prefetch_weight').simulate().latency_us:.2f}",
        "peak over bound": f"{memory.peak_bytes / memory.lower_bound_bytes:.3f}",
        "peak over no reuse": f"{memory.peak_bytes / memory.no_reuse_bytes:.2f}",
        "arena equals interpreter": arena_agrees(mixed, inputs, outputs),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="ascend310p3")
    parser.add_argument("--every-step", action="store_true", help="run each device step under origin")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.onnx")) or parser.error("the folder holds no .onnx file")
    columns = {path.stem: measure(path, arguments.device, arguments.every_step) for path in paths}
    print(" " * 26 + "".join(f"{name:>14}" for name in columns))
    for row in next(iter(columns.values())):
        print(f"{row:<26}" + "".join(f"{column[row]!s:>14}" for column in columns.values()))
    return not all(column["arena equals interpreter"] for column in columns.values())


if __name__ == "__main__":
    sys.exit(main())
