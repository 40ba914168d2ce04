"""What overlap and a side stream gain on the samples. The times are simulated, and the same on any machine.

python -m benchmarks.backend.overlap
"""

import runpy
from pathlib import Path
from typing import Any

import passlens

SAMPLES = Path(__file__).parents[2] / "sample_graphs/built"


def row(label: str, graph: Any, **options: Any) -> None:
    profile = passlens.compile(graph, **options).simulate()
    use = profile.communication
    exposed = f"{use.exposed_us:.1f} of {use.busy_us:.1f}" if use.busy_us else ""
    print(f"| {label} | {profile.latency_us:.1f} | {exposed} |")


def main() -> None:
    sample = runpy.run_path(str(SAMPLES / "tensor_parallel_mlp.py"))
    towers = runpy.run_path(str(SAMPLES / "side_stream.py"))["towers"]
    print("| Graph | Latency, µs | Exposed communication, µs |\n|---|---|---|")
    row("`tensor_parallel_mlp`", sample["graph"])
    row("with `--no-overlap`", sample["graph"], overlap=False)
    row("with `--scheduler gradient`", sample["graph"], scheduler="gradient")
    row("on one device, in one batch", sample["on_one_device"]())
    row("`expert_parallel`", "expert_parallel")
    row("with `--no-overlap`", "expert_parallel", overlap=False)
    row("`side_stream`", towers(True))
    row("without its side stream", towers(False))
    row("likewise, and with `--no-memory-reuse`", towers(False), memory_reuse=False)


if __name__ == "__main__":
    main()
