"""Architectures that no parameter is fitted to. Their published latencies are in held_out_latencies.csv."""

from collections.abc import Callable
from functools import partial

from passlens import ops
from passlens.sample_graphs.built._layers import channels_of, classifier, conv, global_pool, max_pool
from passlens.sample_graphs.built.resnet import bottleneck, resnet

from .networks import Network, on_images, vit

# For each module: the 1×1 branch, the two branches of a 1×1 and a 3×3, and the branch after a pool.
INCEPTION_STAGES = [
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
]
# Expansion, channels, blocks, stride and filter size.
EFFICIENTNET_B3_STAGES = [
    (1, 24, 2, 1, 3),
    (6, 32, 3, 2, 3),
    (6, 48, 3, 2, 5),
    (6, 96, 5, 2, 3),
    (6, 136, 5, 1, 5),
    (6, 232, 6, 2, 5),
    (6, 384, 2, 1, 3),
]


def conv_relu(x, channels: int, size: int = 1, stride: int = 1, groups: int = 1):
    return ops.relu(conv(x, channels, size, stride, groups))


def squeeze_and_excite(x, narrow: int, activate: Callable):
    return x * ops.sigmoid(conv(activate(conv(global_pool(x), narrow)), channels_of(x)))


def excited_bottleneck(x, width: int, stride: int):
    return squeeze_and_excite(bottleneck(x, width, stride), width // 4, ops.relu)


def googlenet(image):
    x = max_pool(conv_relu(image, 64, 7, 2), 3, 2, ceil_mode=True)
    x = conv_relu(conv_relu(x, 64), 192, 3)
    for modules, window in zip(INCEPTION_STAGES, (3, 3, 2), strict=True):
        x = max_pool(x, window, 2, ceil_mode=True)
        for plain, narrow, wide, other_narrow, other_wide, pooled in modules:
            first = conv_relu(conv_relu(x, narrow), wide, 3)
            second = conv_relu(conv_relu(x, other_narrow), other_wide, 3)
            x = ops.concat(
                [conv_relu(x, plain), first, second, conv_relu(max_pool(x, 3, 1, 1), pooled)], axis=1
            )
    return classifier(x)


def mobilenet_v1(image):
    x = conv_relu(image, 32, 3, 2)
    for channels, repeats in ((64, 1), (128, 2), (256, 2), (512, 6), (1024, 2)):
        for block in range(repeats):
            x = conv_relu(x, channels_of(x), 3, 1 if block or channels == 64 else 2, channels_of(x))
            x = conv_relu(x, channels)
    return classifier(x)


def efficientnet_b3(image):
    x = ops.silu(conv(image, 40, 3, 2))
    for expansion, channels, repeats, stride, size in EFFICIENTNET_B3_STAGES:
        for block in range(repeats):
            wide = expansion * channels_of(x)
            y = ops.silu(conv(x, wide)) if expansion > 1 else x
            y = ops.silu(conv(y, wide, size, 1 if block else stride, wide))
            y = conv(squeeze_and_excite(y, channels_of(x) // 4, ops.silu), channels)
            x = x + y if block else y
    return classifier(ops.silu(conv(x, 1536)))


def squeezenet(image):
    x = ops.relu(conv(image, 64, 3, 2, padding=0))
    for widths in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = max_pool(x, 3, 2, ceil_mode=True)
        for width in widths:
            narrow = conv_relu(x, width)
            x = ops.concat([conv_relu(narrow, 4 * width, size) for size in (1, 3)], axis=1)
    return global_pool(conv_relu(x, 1000)).flatten(1)


OTHER_NETWORKS: dict[str, Network] = {
    "ResNet-34": partial(resnet, blocks=(3, 4, 6, 3)),
    "ResNet-152": partial(resnet, blocks=(3, 8, 36, 3), branch=bottleneck),
    "ResNeXt-50": partial(resnet, blocks=(3, 4, 6, 3), branch=partial(bottleneck, widen=2, groups=32)),
    "SE-ResNet-50": partial(resnet, blocks=(3, 4, 6, 3), branch=excited_bottleneck),
    "GoogLeNet": on_images(googlenet),
    "MobileNetV1": on_images(mobilenet_v1),
    "EfficientNet-B3": on_images(efficientnet_b3, size=300),
    "SqueezeNet-1.1": on_images(squeezenet),
    "DeiT-S": on_images(partial(vit, width=384, heads=6)),
}
