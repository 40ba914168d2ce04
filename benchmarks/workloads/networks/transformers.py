"""Transformers for images and for text. BERT is the sample `transformer_encoder`."""

import numpy as np

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import conv, layer_norm, linear, weight
from passlens.sample_graphs.built.transformer_encoder import attention, feed_forward


def vit(image, width: int, heads: int):
    patches = conv(image, width, 16, 16, padding=0).flatten(2).transpose(1, 2)
    x = ops.concat([weight(1, 1, width).broadcast_to([image.shape[0], 1, width]), patches], axis=1)
    x = x + weight(1, x.shape[1], width)
    for _ in range(12):
        x = x + attention(layer_norm(x), heads)
        x = x + feed_forward(layer_norm(x))
    return linear(layer_norm(x)[:, 0], 1000)


def gpt2(batch: int, length: int = 512, width: int = 768, vocabulary: int = 21128) -> Graph:
    """One pass over a whole text, with no cache. The published run gives its logits in float16."""
    with Graph("gpt2") as g:
        ids = g.input("input_ids", "int64", [batch, length])
        x = ops.gather(weight(vocabulary, width), ids) + weight(1, length, width)
        mask = ops.constant(np.triu(np.full((1, 1, length, length), -10000, np.float32), 1))
        for _ in range(12):
            x = x + attention(layer_norm(x), 12, mask)
            x = x + linear(ops.gelu(linear(layer_norm(x), 4 * width), "tanh"), width)
        g.output(logits=(layer_norm(x) @ weight(width, vocabulary)).cast("float16"))
    return g
