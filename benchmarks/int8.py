"""Compares int8 with fp16 and with ONNX Runtime's static quantiser, and the estimate with measurement.

    python -m benchmarks.int8 [--images FOLDER] [--ranges METHOD] [--disable RULE] [--estimate] MODEL.onnx ...

Each model needs its inputs beside it, as MODEL.npz. Both quantisers calibrate on those, and the held-out
inputs are generated like them. With --images, which needs Pillow, every other picture calibrates and the rest
are held out. ONNX Runtime gets its best of six settings, each with a scale for each channel.
"""

import argparse
import contextlib
import io
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import version_converter
from onnxruntime import quantization
from scipy.stats import spearmanr

import passlens
from compiler_core.passes.int8.evidence import evidence_in
from compiler_core.passes.int8.sensitivity import output_error, run_with_one
from compiler_core.passes.int8.speed import SLOWER
from tests.helpers.support import distance, run_onnxruntime

HELD_OUT = 12
PER_CHANNEL_SINCE = 13  # the opset
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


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


def picture(path, name, shape):
    """As ImageNet's classifiers take it."""
    from PIL import Image, ImageOps

    pixels = np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), shape[:1:-1])) / 255
    return {name: ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32)}


class Data:
    """The sets to calibrate on and those held out, with the float model's first output for each."""

    def __init__(self, path, images):
        with np.load(path.with_suffix(".npz")) as arrays:
            inputs = dict(arrays)
        self.seen, self.unseen = [inputs], [held_out(inputs, seed) for seed in range(1, HELD_OUT + 1)]
        if images:
            [(name, like)] = inputs.items()
            files = sorted(each for each in images.iterdir() if each.suffix in (".png", ".jpg"))
            sets = [picture(each, name, like.shape) for each in files]
            self.seen, self.unseen = sets[::2], sets[1::2]
        self.expected = [first(run_onnxruntime(path, each)) for each in (*self.seen, *self.unseen)]

    def accuracy(self, run):
        """The mean distance and centred cosine, on the calibration sets and on the others; then the worst."""
        pairs = zip((first(run(each)) for each in (*self.seen, *self.unseen)), self.expected, strict=True)
        figures = np.array([(distance(y, wanted), np.corrcoef(y, wanted)[0, 1]) for y, wanted in pairs])
        seen, unseen = np.split(figures, [len(self.seen)])
        return (*seen.mean(axis=0), *unseen.mean(axis=0), unseen[:, 0].max())


class Reader(quantization.CalibrationDataReader):
    def __init__(self, sets):
        self.sets = iter(sets)

    def get_next(self):
        return next(self.sets, None)


def by_onnxruntime(path, data):
    """The accuracy under each of its range methods: of all ops, and of the layers that we quantise too."""
    with tempfile.TemporaryDirectory() as name:
        prepared, done = Path(name, "prepared.onnx"), Path(name, "done.onnx")
        model = onnx.load(path)
        if max(each.version for each in model.opset_import if not each.domain) < PER_CHANNEL_SINCE:
            model = version_converter.convert_version(model, PER_CHANNEL_SINCE)
        onnx.save(model, done)
        quantization.quant_pre_process(done, prepared, skip_symbolic_shape=True)
        for method in ("MinMax", "Percentile", "Entropy"):
            for ops in (None, ["Conv", "Gemm", "MatMul"]):
                label = f"{method}, {'layers only' if ops else 'all ops'}"
                how = {
                    "op_types_to_quantize": ops,
                    "calibrate_method": quantization.CalibrationMethod[method],
                }
                try:
                    with contextlib.redirect_stdout(io.StringIO()):
                        quantization.quantize_static(
                            prepared, done, Reader(data.seen), per_channel=True, **how
                        )
                except ValueError as error:  # its histograms cannot hold an attention mask
                    print(f"ONNX Runtime ({label}) fails: {error}", file=sys.stderr)
                    continue
                yield label, data.accuracy(lambda inputs: run_onnxruntime(done, inputs))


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
    data = Data(path, arguments.images)
    half_us = passlens.compile(path, precision="fp16", inputs=data.seen[0]).simulate().latency_us
    options = {"precision": "int8", "calibration": data.seen, "ranges": arguments.ranges}
    disabled, notes = [arguments.disable] if arguments.disable else [], []
    for label, budget, disable in [
        ("within the budget", arguments.error_budget, disabled),
        ("every layer", 1e3, [*disabled, SLOWER.name]),
    ]:
        start = time.process_time()
        compilation = passlens.compile(path, error_budget=budget, disable=disable, **options)
        seconds, outcome = time.process_time() - start, evidence_in(compilation.steps).outcome
        time_us, total = compilation.simulate().latency_us, len(outcome.ranking)
        times = f"{time_us:,.0f} | {time_us / half_us:.2f} | {seconds:.0f}"
        rest = f"{total - outcome.returned} of {total} | {times}"
        row(path.stem, f"int8, {label}", data.accuracy(compilation.run), rest)
        notes += [each.message for each in compilation.trace["quantize"].diagnostics]
        if not outcome.returned:
            break
    if arguments.estimate:
        notes.append(check_estimate(compilation, data.seen[0]))
    if not arguments.no_peer:
        label, figures = min(by_onnxruntime(path, data), key=lambda each: each[1][0])
        row(path.stem, f"ONNX Runtime ({label})", figures, " | | | ")
    return [f"{path.stem}: {note}" for note in notes]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--disable")
    parser.add_argument("--ranges", default="mse")
    parser.add_argument("--error-budget", type=float)
    parser.add_argument("--estimate", action="store_true", help="also measures every layer alone")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    titles = "Model|Quantiser|Distance|Cosine|Held-out distance|Cosine|Worst|In int8|µs|Of fp16|Compile, s"
    print(f"| {titles.replace('|', ' | ')} |\n{'|---' * 11}|")
    notes = [note for path in arguments.models for note in report(path, arguments)]
    print("\n".join(notes))


if __name__ == "__main__":
    main()
