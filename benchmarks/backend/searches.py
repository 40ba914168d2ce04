"""Compares precision by score with the fixed modes, and the advisor with the defaults.

    python -m benchmarks.backend.searches score [--device NAME] MODEL.onnx ...
    python -m benchmarks.backend.searches tune [--device NAME] [--seconds S] MODEL.onnx ...

Each model needs its inputs beside it, as MODEL.npz, and the searches see only those. Errors are distances
from ONNX Runtime's first output: on those inputs, and on others that are generated like them.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import passlens
from benchmarks.int8 import first, held_out
from tests.helpers.support import distance, run_onnxruntime

MODES = {
    "fp16": {"precision": "fp16"},
    "mixed": {"precision": "mixed"},
    "score": {"precision": "score"},
    "score, accuracy 0.9": {"precision": "score", "score_weights": "accuracy:0.9"},
}


class Model:
    def __init__(self, path, device):
        with np.load(path.with_suffix(".npz")) as arrays:
            inputs = dict(arrays)
        self.path, self.options = path, {"device": device, "inputs": inputs}
        self.sets = [inputs, held_out(inputs, 1)]
        self.expected = [first(run_onnxruntime(path, each)) for each in self.sets]

    def compiled(self, **options):
        return passlens.compile(self.path, **self.options, **options)

    def errors(self, compilation):
        pairs = zip(self.sets, self.expected, strict=True)
        return [f"{distance(first(compilation.run(inputs)), wanted):.2g}" for inputs, wanted in pairs]


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def score(model, arguments):
    mixed_us = model.compiled().simulate().latency_us
    for name, options in MODES.items():
        start = time.process_time()
        compilation = model.compiled(**options)
        seconds, time_us = time.process_time() - start, compilation.simulate().latency_us
        figures = f"{time_us:,.0f}", f"{time_us / mixed_us:.2f}", *model.errors(compilation)
        row(model.path.stem, name, *figures, f"{seconds:.0f}")


def tune(model, arguments):
    """The result is compiled anew, so that no figure is taken on the advisor's word."""
    tuning = model.compiled().tune(arguments.seconds)
    best = model.compiled(**tuning.options)
    time_us, trials = best.simulate().latency_us, f"{len(tuning.trials)}{'' if tuning.is_complete else '+'}"
    figures = f"{tuning.before_us:,.0f}", f"{time_us:,.0f}", f"{time_us / tuning.before_us:.2f}"
    found = tuning.best.title if tuning.options else "nothing"
    row(model.path.stem, *figures, *model.errors(best), trials, f"{tuning.seconds:.0f}", found)


TITLES = {
    "score": "Model|Precision|µs|Of mixed|Error|Held-out error|Compile, s",
    "tune": "Model|Defaults, µs|Tuned, µs|Ratio|Error|Held-out error|Trials|Seconds|Found",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("search", choices=TITLES)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--device", default="ascend310p3")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    titles = TITLES[arguments.search].split("|")
    row(*titles)
    print("|---" * len(titles) + "|")
    for path in arguments.models:
        {"score": score, "tune": tune}[arguments.search](Model(path, arguments.device), arguments)


if __name__ == "__main__":
    main()
