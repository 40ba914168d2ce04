"""What peers.py runs in child processes. Each imports only what it measures, and prints JSON."""

import gc
import json
import os
import resource
import sys
import time
import tracemalloc
from pathlib import Path


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def by_onnxscript(path):
    import onnx_ir
    import onnxscript.optimizer

    return timed(lambda: onnxscript.optimizer.optimize(onnx_ir.load(path)))[0]


def by_onnxruntime(path):
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    return timed(lambda: onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]))[0]


def stages(path):
    """Without start-up: its time, and the memory that it has taken, are left out."""
    import device_sim.engine.events
    import passlens
    import passlens.api

    before = peak_bytes()
    seconds, compilation = timed(lambda: passlens.compile(path))
    found = {"compile": seconds, "compile bytes": peak_bytes() - before}
    found["compile"] += timed(gc.collect)[0]  # which compiling has put off, and the simulation would pay
    found["simulate"] = timed(compilation.simulate)[0]
    tracemalloc.start()  # it is too little to raise the process's peak
    device_sim.simulate(compilation.steps[-1].program, compilation.target)
    return found | {"simulate bytes": tracemalloc.get_traced_memory()[1]}


def interpreter(path):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it once, when it is imported
    import numpy as np
    import onnxruntime

    import passlens

    inputs = dict(np.load(Path(path).with_suffix(".npz")))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    compilation = passlens.compile(path, precision="origin", inputs=inputs)
    runs = {
        "ours": lambda: list(compilation.run(inputs, after="normalize").values()),
        "theirs": lambda: session.run(None, inputs),
    }
    pairs = zip(*(run() for run in runs.values()), strict=True)
    distance = max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)
    turns = [{name: timed(run)[0] for name, run in runs.items()} for _ in range(10)]
    return {name: min(turn[name] for turn in turns) for name in runs} | {"distance": distance}


def write_graph(shape, size, folder):
    from benchmarks.workloads.scaling_graphs import scaling_graph

    path = Path(folder) / f"{shape}_{size}.onnx"
    path.write_bytes(scaling_graph(shape, int(size)).SerializeToString())
    return str(path)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
