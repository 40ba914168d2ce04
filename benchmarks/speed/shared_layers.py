"""How compile time grows with the layers of the sample decoder, which are calls of one subgraph.

    python -m benchmarks.speed.shared_layers

Each figure is the least CPU time of several compilations, taken in turns. Building the graph is timed apart.
"""

import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import passlens

LAYERS, ROUNDS = (2, 8, 32), 9
SAMPLE = Path(__file__).parents[2] / "sample_graphs/built/decoder.py"


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def main() -> None:
    sample = runpy.run_path(str(SAMPLE))
    works = {}
    for layers in LAYERS:
        build = partial(sample["decoder"], layers)
        options = {"weights": sample["seeded_weights"](layers), "input_shape": {"tokens": (1,)}}
        compile_it = partial(passlens.compile, build(), **options)
        if errors := [each for each in compile_it().diagnostics if each.is_error]:
            raise SystemExit(errors[0].message)
        works |= {(layers, "build"): build, (layers, "compile"): compile_it}
    rounds = [{key: milliseconds(work) for key, work in works.items()} for _ in range(ROUNDS)]
    best = {key: min(each[key] for each in rounds) for key in works}
    print("| Layers | Build, ms | Compile, ms | Compile, against 2 layers |\n|---|---|---|---|")
    for layers in LAYERS:
        took, ratio = best[layers, "compile"], best[layers, "compile"] / best[LAYERS[0], "compile"]
        print(f"| {layers} | {best[layers, 'build']:.0f} | {took:.0f} | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
