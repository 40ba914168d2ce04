"""A decoder with a KV cache, whose layers are one subgraph called with different prefixes.

Feed it a whole sequence, or one token after another with `start` counting up: the logits are the same, as
each layer keeps its keys and values in buffers between runs.
"""

import numpy as np

from passlens import BufferType, Graph, TensorType, ops

VOCABULARY, CONTEXT, WIDTH, HEADS = 512, 64, 128, 4
HEAD = WIDTH // HEADS

MODEL = {
    "tokens": (VOCABULARY, WIDTH),
    "positions": (CONTEXT, WIDTH),
    "norm": (WIDTH,),
    "head": (WIDTH, VOCABULARY),
}
LAYER = {
    "attention_norm": (WIDTH,),
    **dict.fromkeys(("query", "key", "value", "out"), (WIDTH, WIDTH)),
    "mlp_norm": (WIDTH,),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
}


def weight(name):
    return ops.constant_external(f"{name}.weight", TensorType("float32", (MODEL | LAYER)[name]))


def attention(x, mask, start, end):
    def heads(name):
        return (x @ weight(name)).reshape(["length", HEADS, HEAD]).transpose(0, 1)

    def cached(name):
        cache = ops.buffer_create(BufferType("float32", [HEADS, CONTEXT, HEAD]), name=f"{name}_cache")
        cache[:, start:end] = heads(name)
        return ops.buffer_load(cache)

    scores = heads("query") @ cached("key").transpose(1, 2) * HEAD**-0.5 + mask
    mixed = ops.softmax(scores) @ cached("value")
    return mixed.transpose(0, 1).reshape(["length", WIDTH]) @ weight("out")


def layer(x, mask, start, end):
    with x.graph.scope("attention"):
        x = x + attention(ops.rms_norm(x, weight("attention_norm")), mask, start, end)
    with x.graph.scope("mlp"):
        return x + ops.silu(ops.rms_norm(x, weight("mlp_norm")) @ weight("up")) @ weight("down")


def decoder(layers):
    with Graph("decoder") as g:
        tokens = g.input("tokens", "int32", ["length"])
        start = g.input("start", "int32", [])  # how many tokens earlier runs have seen
        length, places = tokens.shape[0], ops.constant(np.arange(CONTEXT, dtype=np.int32))
        end = start + length
        positions = ops.range(0, length, dtype="int32") + start
        x = ops.gather(weight("tokens"), tokens, 0) + ops.gather(weight("positions"), positions, 0)
        mask = (places > ops.unsqueeze(positions, 1)).cast("float32") * -1e4  # no token sees a later one
        block = g.add_subgraph("layer", layer, [each.type for each in (x, mask, start, end)])
        for number in range(layers):
            [x] = ops.call(block, x, mask, start, end, prefix=f"layers.{number}.")
        g.output(logits=ops.rms_norm(x, weight("norm")) @ weight("head"))
    return g


def seeded_weights(layers, seed=0):
    random = np.random.default_rng(seed)
    shapes = MODEL | {f"layers.{n}.{name}": shape for n in range(layers) for name, shape in LAYER.items()}

    def draw(shape):
        values = random.standard_normal(shape, np.float32)
        return 1 + values / 10 if len(shape) == 1 else values / shape[0] ** 0.5

    return {f"{name}.weight": draw(shape) for name, shape in shapes.items()}


graph, weights = decoder(4), seeded_weights(4)
