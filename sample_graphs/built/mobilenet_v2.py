"""MobileNetV2, written with the builder on seeded weights: depthwise convolutions between 1×1 ones."""

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import channels_of, classifier, conv_bn

# Expansion, channels, blocks, and the stride of the first block.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def relu6(x):
    return ops.clip(x, 0, 6)


def inverted_residual(x, expansion, channels, stride):
    wide = expansion * channels_of(x)
    y = relu6(conv_bn(x, wide)) if expansion > 1 else x
    y = conv_bn(relu6(conv_bn(y, wide, 3, stride, groups=wide)), channels)
    return x + y if x.shape == y.shape else y


def mobilenet_v2(batch=1):
    with Graph("mobilenet_v2") as g:
        x = g.input("image", "float32", [batch, 3, 224, 224])
        with g.scope("stem"):
            x = relu6(conv_bn(x, 32, 3, 2))
        for stage, (expansion, channels, repeats, stride) in enumerate(STAGES):
            for block in range(repeats):
                with g.scope(f"stage{stage + 1}/block{block}"):
                    x = inverted_residual(x, expansion, channels, 1 if block else stride)
        with g.scope("head"):
            x = relu6(conv_bn(x, 1280))
        g.output(logits=classifier(x))
    return g


if __name__ == "__main__":
    graph = mobilenet_v2()
