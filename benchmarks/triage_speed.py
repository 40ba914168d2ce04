"""Times `passlens triage` against Polygraphy's comparison of all tensors, and measures their peak memory.

    python -m benchmarks.triage_speed MODEL.onnx ... [--with TOOL] [--plant FAULT] [--polygraphy PROGRAM]

Each model needs its inputs beside it, as MODEL.npz. Each tool is a process of its own, timed from start to
end, and its workers' time and memory count too. Polygraphy makes one comparison, of two runs in ONNX Runtime
with every tensor marked as an output, and is told to be silent, as printing each tensor's statistics would
take it far longer. Without --with, passlens compiles with its own passes, and checks every rewrite, the
lowered precision and the memory plan. It needs Linux, for /proc.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx.compose
import onnx.parser

LOADER = "import numpy\ndef load_data():\n    yield dict(numpy.load({path!r}))\n"
SAMPLE_SECONDS = 0.02

# Graphs from x to y, on which today's ONNX Runtime has a bug: a wrong fusion, and a crash.
FAULTS = {
    "false_layernorm": """
        g (float[] x) => (float[] y) <int64[1] flat = {-1}, int64[1] start = {0}, int64[1] end = {16},
            int64[2] square = {4, 4}, float two = {2}, float eps = {1e-05},
            float[4] g = {-1.7, -0.9, -3.1, -1.1}, float[4] b = {1.3, -0.3, 0.8, -0.4}> {
            row = Reshape(x, flat)   some = Slice(row, start, end)   a = Reshape(some, square)
            mu = ReduceMean<axes = [-1], keepdims = 0>(a)   d = Sub(a, mu)   q = Pow(d, two)
            va = ReduceMean<axes = [-1], keepdims = 0>(q)   e = Add(va, eps)   sd = Sqrt(e)
            n = Div(d, sd)   t = Mul(n, g)   s = Add(t, b)
            mean = ReduceMean<keepdims = 0>(s)   y = Mul(x, mean)
        }""",
    "cast_times_reciprocal": """
        g (float[] x) => (float[] y) <float one = {1}, float uno = {1}> {
            c = Cast<to = 1>(x)   r = Div(one, uno)   y = Mul(c, r)
        }""",
}


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    gigabytes: float  # the peak of resident memory

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.processor_seconds:.1f} processor s, {self.gigabytes:.2f} GB"


def measure(*command: object) -> tuple[Cost, str]:
    """Also what it has printed."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=subprocess.DEVNULL)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(SAMPLE_SECONDS)
        process.returncode, usage = os.waitstatus_to_exitcode(ended[1]), ended[2]
        peak = max(peak, usage.ru_maxrss * 1024)
        output.seek(0)
        if not (text := output.read()) and process.returncode:
            sys.exit(f"{' '.join(map(str, command))} ended with {process.returncode}")
        return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9), text


def resident_bytes(pid: int) -> int:
    """Of a process and its children together. A page that they share counts for each."""
    pages = 0
    with suppress(OSError):  # one has just ended
        children = (
            x for file in Path(f"/proc/{pid}/task").glob("*/children") for x in file.read_text().split()
        )
        for each in (pid, *children):
            pages += int(Path(f"/proc/{each}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def by_passlens(*arguments: object) -> tuple[Cost, dict]:
    cost, output = measure(sys.executable, "-m", "passlens", "triage", *arguments, "--json")
    return cost, json.loads(output)


def by_polygraphy(program: Path, model: Path, inputs: Path) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        loader = Path(folder) / "loader.py"
        loader.write_text(LOADER.format(path=str(inputs)), encoding="utf-8")
        marked = ("--onnx-outputs", "mark", "all", "--data-loader-script", loader)
        return measure(program, "run", model, "--silent", "--onnxrt", "--onnxrt", *marked)[0]


def plant(source: Path, fault: str, result: Path) -> None:
    """Splices the fault in after the middle Softmax, or else Conv. Its nodes' names start with planted_."""
    model, part = onnx.load(source), onnx.parser.parse_graph(FAULTS[fault])
    nodes = list(model.graph.node)
    places = [[i for i, node in enumerate(nodes) if node.op_type == op] for op in ("Softmax", "Conv")]
    place = statistics.median_low(places[0] or places[1])
    part = onnx.compose.add_prefix_graph(part, "planted_")
    for index, node in enumerate(part.node, place + 1):
        node.name = node.output[0]
        model.graph.node.insert(index, node)
    last, host = model.graph.node[place + len(part.node)], model.graph.node[place]
    last.output[0], host.output[0] = host.output[0], "planted_x"
    model.graph.initializer.extend(part.initializer)
    onnx.save(model, result)


def compare(model: Path, inputs: Path, arguments: argparse.Namespace) -> None:
    tool = ["--with", arguments.tool] if arguments.tool else []
    for _ in range(arguments.runs):
        ours, report = by_passlens(model, "--inputs", inputs, *tool)
        theirs, culprit = by_polygraphy(arguments.polygraphy, model, inputs), report.get("culprit") or {}
        found = " ".join([report["verdict"], *culprit.get("rules", ()), *culprit.get("nodes", ())])
        ratios = ", ".join(f"{a / b:.2f}" for a, b in zip(ours, theirs, strict=True))
        print(f"{model.stem}: {found}\n  {ours} against {theirs}; ratios {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--with", dest="tool")
    parser.add_argument("--plant", choices=FAULTS, help="a bug of ONNX Runtime; the opset must be below 18")
    parser.add_argument("--polygraphy", type=Path, default=Path(sys.executable).with_name("polygraphy"))
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()
    for source in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / source.name if arguments.plant else source
            if arguments.plant:
                in_own_process(plant, source, arguments.plant, model)
            compare(model, source.with_suffix(".npz"), arguments)


def in_own_process(function: Callable[..., None], *arguments: object) -> None:
    """The peak memory of this process would count towards that of each which it starts."""
    with multiprocessing.Pool(1) as pool:
        pool.apply(function, arguments)


if __name__ == "__main__":
    main()
