"""A mixture of four experts on two devices: tokens travel to their experts and back.

A shared expert, which every token passes on its own device, keeps the cores busy meanwhile.
"""

import numpy as np

from passlens import Graph, ops

DEVICES, EXPERTS, CHOICES, TOKENS, WIDTH, HIDDEN = range(2), 4, 2, 32, 128, 256

random = np.random.default_rng(0)
ROUTER, UP, DOWN, SHARED_UP, SHARED_DOWN = (
    random.normal(0, shape[-2] ** -0.5, shape).astype("float32")
    for shape in [
        (WIDTH, EXPERTS),
        (EXPERTS, WIDTH, HIDDEN),
        (EXPERTS, HIDDEN, WIDTH),
        (WIDTH, HIDDEN),
        (HIDDEN, WIDTH),
    ]
)

with Graph("mixture_of_experts") as graph:
    tokens = [graph.input(f"x{d}", "float32", [TOKENS, WIDTH], device=d) for d in DEVICES]
    with graph.scope("router"):
        chosen = [ops.top_k(x @ ROUTER, CHOICES) for x in tokens]
        weights = [ops.softmax(scores) for scores, _ in chosen]
    with graph.scope("experts"):
        rows, _, slots = ops.ep_dispatch(tokens, [ids for _, ids in chosen], EXPERTS)
        own = zip(rows, np.split(UP, len(DEVICES)), np.split(DOWN, len(DEVICES)), strict=True)
        routed = ops.ep_combine([ops.silu(x @ up) @ down for x, up, down in own], slots, weights)
    with graph.scope("shared_expert"):
        shared = [ops.silu(x @ SHARED_UP) @ SHARED_DOWN for x in tokens]
    graph.output(**{f"y{d}": routed[d] + shared[d] for d in DEVICES})
