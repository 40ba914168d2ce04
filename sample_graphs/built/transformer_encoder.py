"""A transformer encoder of four layers, written with the builder on seeded weights: a small BERT."""

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import layer_norm, linear, weight


def attention(x, heads, mask=None):
    batch, length, width = x.shape
    size = width // heads

    def project(*order):
        return linear(x, width).reshape(batch, length, heads, size).permute(order)

    with x.graph.scope("attention"):
        scores = project(0, 2, 1, 3) @ project(0, 2, 3, 1) / size**0.5
        mixed = ops.softmax(scores if mask is None else scores + mask) @ project(0, 2, 1, 3)
        return linear(mixed.transpose(1, 2).reshape(x.shape), width)


def feed_forward(x):
    with x.graph.scope("feed_forward"):
        return linear(ops.gelu(linear(x, 4 * x.shape[-1])), x.shape[-1])


def encoder(batch=1, length=512, layers=12, width=768, heads=12, vocabulary=30522):
    """BERT-base by default. It gives two scores for each token, as question answering takes them."""
    with Graph("transformer_encoder") as g:
        ids, types, keep = (
            g.input(name, "int64", [batch, length])
            for name in ("input_ids", "token_type_ids", "attention_mask")
        )
        with g.scope("embeddings"):
            x = ops.gather(weight(vocabulary, width), ids) + ops.gather(weight(2, width), types)
            x = layer_norm(x + weight(1, length, width))
        with g.scope("mask"):
            mask = (1 - keep.reshape(batch, 1, 1, length).cast("float32")) * -10000
        for layer in range(layers):
            with g.scope(f"layer{layer}"):
                x = layer_norm(attention(x, heads, mask) + x)
                x = layer_norm(feed_forward(x) + x)
        with g.scope("head"):
            g.output(scores=linear(x, 2))
    return g


if __name__ == "__main__":
    graph = encoder(length=128, layers=4, width=256, heads=4, vocabulary=1000)
