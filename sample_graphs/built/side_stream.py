"""Three small towers, one of them on a side stream, which shortens the timeline.

The scheduler has two streams, and no tower's kernels fill the cores. So there is room for a third.
"""

from contextlib import nullcontext

import numpy as np

from passlens import Graph, ops

ROWS, WIDTH, DEPTH = 16, 32, 3


def towers(with_side_stream: bool) -> Graph:
    random = np.random.default_rng(0)
    with Graph("towers") as g:
        scores = []
        for name in ("user", "item", "context"):
            x = g.input(name, "float32", [ROWS, WIDTH])
            is_on_side_stream = with_side_stream and name == "context"
            with g.scope(f"{name}_tower"), ops.side_stream() if is_on_side_stream else nullcontext():
                for _ in range(DEPTH):
                    weight = random.normal(0, (2 / WIDTH) ** 0.5, (WIDTH, WIDTH)).astype("float32")
                    x = ops.relu(x @ ops.constant(weight))
            scores.append(x)
        g.output(y=ops.concat(scores, axis=1))
    return g


graph = towers(with_side_stream=True)
