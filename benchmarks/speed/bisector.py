"""Times triage beside PyTorch's CompilerBisector, on a script with one fault. It needs torch.

    python -m benchmarks.speed.bisector [--rounds N] [SCRIPT.py]

The script is planted_bert.py unless told, which needs transformers. Each tool starts with an empty cache
of its own and keeps it, so only the first round compiles C++. Times are of whole processes.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BISECT = """
import runpy, sys, torch
from torch._inductor.compiler_bisector import CompilerBisector
from torch.utils._pytree import tree_leaves

script = runpy.run_path(sys.argv[1])
model, inputs = script["model"], script["inputs"]
torch.set_grad_enabled(False)
expected = tree_leaves(model(*inputs))

def is_right():
    torch.compiler.reset()
    results = tree_leaves(torch.compile(model)(*inputs))
    return all(torch.allclose(*pair, atol=1e-3) for pair in zip(results, expected))

print("found:", CompilerBisector.do_bisect(is_right))
"""
SHOWN = ("found:", "diverged:", "ok:", "unchecked:", "invalid:", "  lines")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(name: str, arguments: list[str], cache: Path) -> tuple[float, float]:
    """Wall and CPU seconds. Neither tool gets a pool of processes, whose time would not be counted."""
    cache.mkdir(exist_ok=True)
    settings = {"TMPDIR": str(cache), "XDG_CACHE_HOME": str(cache), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    models = {"HF_HOME": str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))}
    wall, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run(
        [sys.executable, *arguments], env=models | os.environ | settings, capture_output=True, text=True
    )
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    found = " ".join(line for line in done.stdout.splitlines() if line.startswith(SHOWN))
    print(f"{name:9} {wall:6.1f} s, {cpu:6.1f} s of CPU  {found or done.stderr[-500:]}", flush=True)
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("script", nargs="?", default=str(Path(__file__).with_name("planted_bert.py")))
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    triage = ["-m", "passlens", "triage", arguments.script, "--with", "inductor"]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(arguments.rounds):
            ours = timed("passlens", triage, Path(folder, "ours"))
            theirs = timed("bisector", ["-c", BISECT, arguments.script], Path(folder, "theirs"))
            print(f"ratio     {ours[0] / theirs[0]:6.2f}    {ours[1] / theirs[1]:6.2f}\n", flush=True)


if __name__ == "__main__":
    main()
