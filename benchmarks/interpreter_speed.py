"""Times the interpreter against ONNX Runtime, both in float32 on one thread.

    python benchmarks/interpreter_speed.py MODEL.onnx ...

Each model needs its inputs beside it, in a .npz file of the same name. The interpreter runs the graph after
`normalize`, and ONNX Runtime has all its optimisations on. Each time is the least of five runs.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it once, when it is imported

import sys
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

import passlens


def measure(path):
    inputs = dict(np.load(path.with_suffix(".npz")))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    compilation = passlens.compile(path, precision="origin", inputs=inputs)
    runs = [
        lambda: list(compilation.run(inputs, after="normalize").values()),
        lambda: session.run(None, inputs),
    ]
    distance = max(
        np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(*(run() for run in runs), strict=True)
    )
    ours, theirs = (1000 * min(timeit.repeat(run, number=1, repeat=5)) for run in runs)
    print(f"{path.stem:16}{ours:10.0f}{theirs:14.0f}{ours / theirs:8.1f}{distance:12.0e}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(f"{'model':16}{'ours, ms':>10}{'runtime, ms':>14}{'ratio':>8}{'distance':>12}")
    for name in sys.argv[1:]:
        measure(Path(name))
