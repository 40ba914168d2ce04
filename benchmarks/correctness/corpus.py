"""Compares each step of real models with ONNX Runtime, and counts their operators beside other optimisers.

    python -m benchmarks.correctness.corpus [--peers] [--precision MODE] MODEL.onnx ...

Each model needs its inputs beside it, as MODEL.npz. benchmarks/make_corpus.py writes six such pairs.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import passlens
from tests.helpers.support import changed_steps, distance, run_onnxruntime


def error_of(actual, expected):
    return max(
        distance(actual[name], x) if actual[name].shape == x.shape else np.inf for name, x in expected.items()
    )


def operators(model):
    return sum(node.op_type != "Constant" for node in model.graph.node)


def by_onnxruntime(path, folder):
    """At its extended level: the highest one that does not depend on the processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.log_severity_level = 4
    onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath, load_external_data=False)


def by_onnxslim(path, folder):
    import onnxslim

    return onnxslim.slim(onnx.load(path))


def by_onnxscript(path, folder):
    import onnxscript.optimizer

    return onnxscript.optimizer.optimize(onnx.load(path))


def report(path, precision, peers):
    with np.load(path.with_suffix(".npz")) as arrays:
        inputs = dict(arrays)
    expected = run_onnxruntime(path, inputs)
    compilation = passlens.compile(path, precision=precision, inputs=inputs)
    errors = {
        step.name: error_of(compilation.run(after=step.name), expected) for step in changed_steps(compilation)
    }
    worst = max(errors, key=errors.get)
    counts = [f"{compilation.trace[name].nodes:,}" for name in ("import", "fuse_ops")]
    line = f"{path.stem}: {' → '.join(counts)} operators; worst step {errors[worst]:.1e} ({worst})"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compilation.export(folder / "exported.onnx")
        onnx.checker.check_model(folder / "exported.onnx", full_check=True)
        line += f"; exported {error_of(run_onnxruntime(folder / 'exported.onnx', inputs), expected):.1e}"
        for peer in (by_onnxruntime, by_onnxslim, by_onnxscript) if peers else ():
            line += f"; {peer.__name__.removeprefix('by_')} {operators(peer(path, folder)):,}"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--precision", default="origin")
    parser.add_argument("--peers", action="store_true", help="needs onnxslim and onnxscript")
    arguments = parser.parse_args()
    for path in arguments.models:
        try:
            print(report(path, arguments.precision, arguments.peers), flush=True)
        except passlens.PasslensError as error:
            print(f"{path.stem}: {error}", flush=True)


if __name__ == "__main__":
    main()
