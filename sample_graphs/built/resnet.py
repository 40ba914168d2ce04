"""ResNet-18, written with the builder on seeded weights. Its arguments give the deeper ResNets."""

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import channels_of, classifier, conv_bn, max_pool


def basic(x, width, stride):
    return conv_bn(ops.relu(conv_bn(x, width, 3, stride)), width, 3)


def bottleneck(x, width, stride, widen=1, groups=1):
    y = ops.relu(conv_bn(x, widen * width))
    return conv_bn(ops.relu(conv_bn(y, widen * width, 3, stride, groups)), 4 * width)


def residual(x, branch, width, stride):
    y = branch(x, width, stride)
    fits = stride == 1 and channels_of(x) == channels_of(y)
    return ops.relu(y + (x if fits else conv_bn(x, channels_of(y), 1, stride)))


def resnet(batch=1, blocks=(2, 2, 2, 2), branch=basic):
    with Graph("resnet") as g:
        x = g.input("image", "float32", [batch, 3, 224, 224])
        with g.scope("stem"):
            x = max_pool(ops.relu(conv_bn(x, 64, 7, 2)), 3, 2, 1)
        for stage, repeats in enumerate(blocks):
            for block in range(repeats):
                with g.scope(f"stage{stage + 1}/block{block}"):
                    x = residual(x, branch, 64 << stage, stride=2 if stage and not block else 1)
        g.output(logits=classifier(x))
    return g


if __name__ == "__main__":
    graph = resnet()
