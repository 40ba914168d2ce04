"""An MLP whose hidden units are spread over four devices. Compare its timeline with --no-overlap.

Each device has a quarter of the columns of `up` and the matching rows of `down`, so the result is the sum
of the devices' results. The tokens go in two batches: while the links carry one, the cores work on the other.
"""

import numpy as np

from passlens import Graph, ops

TOKENS, WIDTH, HIDDEN, BATCHES = 256, 128, 16384, 2

random = np.random.default_rng(0)
UP = random.normal(0, WIDTH**-0.5, (WIDTH, HIDDEN)).astype("float32")
DOWN = random.normal(0, HIDDEN**-0.5, (HIDDEN, WIDTH)).astype("float32")


def on_one_device() -> Graph:
    with Graph("mlp") as g:
        g.output(y=ops.gelu(g.input("x", "float32", [TOKENS, WIDTH]) @ UP) @ DOWN)
    return g


def mlp(count: int) -> Graph:
    devices = range(count)
    with Graph(f"mlp_on_{count}_devices") as g:
        x = g.input("x", "float32", [TOKENS, WIDTH])
        ups = [ops.constant(w, device=d, name=f"up.{d}") for d, w in enumerate(np.hsplit(UP, count))]
        downs = [ops.constant(w, device=d, name=f"down.{d}") for d, w in enumerate(np.vsplit(DOWN, count))]
        results = []
        for number, batch in enumerate(ops.chunk(x, BATCHES)):
            with g.scope(f"batch.{number}"):
                copies = ops.distributed_broadcast(batch, devices)
                parts = [ops.gelu(copies[d] @ ups[d]) @ downs[d] for d in devices]
                results.append(ops.allreduce(parts)[0])
        g.output(y=ops.concat(results))
    return g


graph = mlp(4)
