"""Holds int8 against fp16 and against ONNX Runtime's static quantiser, and the estimate against measurement.

    python -m benchmarks.int8 [--ranges METHOD] [--error-budget E] [--estimate] [--no-peer] MODEL.onnx ...

Each model needs its inputs beside it, as MODEL.npz. Both quantisers calibrate on those. The held-out inputs
are drawn like them. ONNX Runtime gets its best of three range methods, with a scale for each channel.
"""

import argparse
import contextlib
import io
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
from onnxruntime import quantization
from scipy.stats import spearmanr

import passlens
from compiler_core.int8.evidence import evidence_in
from compiler_core.int8.sensitivity import output_error, run_with_one
from tests.support import distance, run_onnxruntime

HELD_OUT = 3


def held_out(inputs, seed):
    """Other noise for an image and other tokens for a text. Masks and segments stay."""
    random = np.random.default_rng(seed)

    def like(x):
        if x.dtype.kind == "f":
            return random.normal(x.mean(), x.std(), x.shape).astype(x.dtype)
        return random.integers(x.min(), x.max(), x.shape) if x.max() > 1 else x

    return {name: like(x) for name, x in inputs.items()}


def first(outputs):
    return next(iter(outputs.values())).ravel()


def accuracy(run, sets, expected):
    """The distance and the centred cosine, on the calibration input and as a mean over the others."""
    pairs = [(first(run(inputs)), wanted) for inputs, wanted in zip(sets, expected, strict=True)]
    figures = np.array([(distance(y, wanted), np.corrcoef(y, wanted)[0, 1]) for y, wanted in pairs])
    return (*figures[0], *figures[1:].mean(axis=0))


class Reader(quantization.CalibrationDataReader):
    def __init__(self, sets):
        self.sets = iter(sets)

    def get_next(self):
        return next(self.sets, None)


def by_onnxruntime(path, sets, expected):
    """The accuracy under each of its range methods, of the layers that we quantise too."""
    with tempfile.TemporaryDirectory() as name:
        prepared, done = Path(name, "prepared.onnx"), Path(name, "done.onnx")
        quantization.quant_pre_process(path, prepared, skip_symbolic_shape=True)
        for method in ("MinMax", "Percentile", "Entropy"):
            for ops in (None, ["Conv", "Gemm", "MatMul"]):
                with contextlib.redirect_stdout(io.StringIO()):
                    quantization.quantize_static(
                        prepared,
                        done,
                        Reader(sets[:1]),
                        per_channel=True,
                        op_types_to_quantize=ops,
                        calibrate_method=quantization.CalibrationMethod[method],
                    )
                label = f"{method}, {'layers only' if ops else 'all ops'}"
                yield label, accuracy(lambda inputs: run_onnxruntime(done, inputs), sets, expected)


def row(model, what, figures, rest=""):
    print(
        f"| {model} | {what} | " + " | ".join(f"{each:.4f}" for each in figures) + f" | {rest} |", flush=True
    )


def check_estimate(compilation, inputs):
    evidence, context = evidence_in(compilation.steps), compilation.context
    outputs = list(compilation.run(inputs, after="fuse_ops").values())
    ordered = [inputs[node.attrs["name"]] for node in evidence.scheme.graph.input_nodes]
    ids = list(evidence.scheme.layers)
    alone = np.array(
        [output_error(run_with_one(evidence.scheme, id, ordered, context), outputs) for id in ids]
    )
    estimated = np.array([evidence.outcome.estimates[id].harm for id in ids])
    shared = len({*np.argsort(alone)[-10:]} & {*np.argsort(estimated)[-10:]})
    factor = np.exp(np.median(np.abs(np.log(estimated / alone))))
    return (
        f"rank correlation {spearmanr(estimated, alone).statistic:.2f}, {shared} of the worst 10 found,"
        f" median factor {factor:.2f}"
    )


def report(path, arguments):
    with np.load(path.with_suffix(".npz")) as arrays:
        inputs = dict(arrays)
    sets = [inputs, *(held_out(inputs, seed) for seed in range(1, HELD_OUT + 1))]
    expected = [first(run_onnxruntime(path, each)) for each in sets]
    half_us = passlens.compile(path, precision="fp16", inputs=inputs).simulate().latency_us
    options = {"precision": "int8", "inputs": inputs, "ranges": arguments.ranges}
    budget, notes = arguments.error_budget, []
    for label in ("within the budget", "every layer"):
        start = time.process_time()
        compilation = passlens.compile(path, error_budget=budget, **options)
        seconds, outcome = time.process_time() - start, evidence_in(compilation.steps).outcome
        time_us, total = compilation.simulate().latency_us, len(outcome.ranking)
        times = f"{time_us:,.0f} | {time_us / half_us:.2f} | {seconds:.0f}"
        rest = f"{total - outcome.returned} of {total} | {times}"
        row(path.stem, f"int8, {label}", accuracy(compilation.run, sets, expected), rest)
        notes += [each.message for each in compilation.trace["quantize"].diagnostics]
        if not outcome.returned:
            break
        budget = 1e3
    if arguments.estimate:
        notes.append(check_estimate(compilation, inputs))
    if not arguments.no_peer:
        label, figures = min(by_onnxruntime(path, sets, expected), key=lambda each: each[1][0])
        row(path.stem, f"ONNX Runtime ({label})", figures, " | | | ")
    return [f"{path.stem}: {note}" for note in notes]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--ranges", default="mse")
    parser.add_argument("--error-budget", type=float)
    parser.add_argument("--estimate", action="store_true", help="also measures every layer alone")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    titles = "Model|Quantiser|Distance|Cosine|Held-out distance|Held-out cosine|In int8|µs|Of fp16|Compile, s"
    print(f"| {titles.replace('|', ' | ')} |\n{'|---' * 10}|")
    notes = [note for path in arguments.models for note in report(path, arguments)]
    print("\n".join(notes))


if __name__ == "__main__":
    main()
