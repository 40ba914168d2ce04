"""The architectures whose latencies the devices are fitted to. Four of them are the samples' definitions."""

from collections.abc import Callable
from functools import partial

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import conv, layer_norm, linear, max_pool, weight
from passlens.sample_graphs.built.mobilenet_v2 import mobilenet_v2
from passlens.sample_graphs.built.resnet import bottleneck, resnet
from passlens.sample_graphs.built.transformer_encoder import attention, encoder, feed_forward

Network = Callable[[int], Graph]  # from the batch size


def on_images(forward: Callable, size: int = 224) -> Network:
    def network(batch: int) -> Graph:
        with Graph("classifier") as g:
            g.output(logits=forward(g.input("image", "float32", [batch, 3, size, size])))
        return g

    return network


def vgg16(x):
    for channels, repeats in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(repeats):
            x = ops.relu(conv(x, channels, 3))
        x = max_pool(x, 2, 2)
    return linear(ops.relu(linear(ops.relu(linear(x.flatten(1), 4096)), 4096)), 1000)


def vit(image, width: int, heads: int):
    patches = conv(image, width, 16, 16, padding=0).flatten(2).transpose(1, 2)
    x = ops.concat([weight(1, 1, width).broadcast_to([image.shape[0], 1, width]), patches], axis=1)
    x = x + weight(1, x.shape[1], width)
    for _ in range(12):
        x = x + attention(layer_norm(x), heads)
        x = x + feed_forward(layer_norm(x))
    return linear(layer_norm(x)[:, 0], 1000)


NETWORKS: dict[str, Network] = {
    "ResNet-18": resnet,
    "ResNet-50": partial(resnet, blocks=(3, 4, 6, 3), branch=bottleneck),
    "MobileNetV2": mobilenet_v2,
    "VGG16": on_images(vgg16),
    "ViT-B/16": on_images(partial(vit, width=768, heads=12)),
    "BERT-base": encoder,
}
