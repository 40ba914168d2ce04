"""Times `passlens triage` against Polygraphy's comparison of all tensors, and measures their peak memory.

    python -m benchmarks.triage_speed MODEL.onnx ...

Each model needs its inputs beside it, as MODEL.npz. Each tool is a process of its own, timed from start to
end. Polygraphy makes one comparison, of two runs in ONNX Runtime with every tensor marked as an output,
and is told to be silent, as printing each tensor's statistics would take it far longer.
passlens compiles under `mixed`, and checks every rewrite, the lowered precision and the memory plan.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOADER = "import numpy\ndef load_data():\n    yield dict(numpy.load({path!r}))\n"


def measure(*command):
    """Seconds by the clock, seconds of all processors, and the peak of resident memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} ended with {process.returncode}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def by_polygraphy(path):
    with tempfile.TemporaryDirectory() as folder:
        loader = Path(folder) / "loader.py"
        loader.write_text(LOADER.format(path=str(path.with_suffix(".npz"))), encoding="utf-8")
        tool = Path(sys.executable).with_name("polygraphy")
        marked = ("--onnx-outputs", "mark", "all", "--data-loader-script", loader)
        return measure(tool, "run", path, "--silent", "--onnxrt", "--onnxrt", *marked)


def main():
    for path in map(Path, sys.argv[1:]):
        ours = measure("-m", "passlens", "triage", path, "--inputs", path.with_suffix(".npz"))
        theirs = by_polygraphy(path)
        figures = zip(("s", "processor s", "GB"), ours, theirs, strict=True)
        parts = (f"{a:.1f} against {b:.1f} {unit} ({a / b:.2f})" for unit, a, b in figures)
        print(f"{path.stem}: {'; '.join(parts)}", flush=True)


if __name__ == "__main__":
    main()
