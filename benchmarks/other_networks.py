"""Architectures that no parameter is fitted to. Their published latencies are in held_out_latencies.csv."""

from collections.abc import Callable
from functools import partial

from network_builder import Builder, Value
from networks import Network, basic, bottleneck, resnet, vit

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


def squeeze_and_excite(b: Builder, x: Value, narrow: int, activate: Callable[[Value], Value]) -> Value:
    gate = b.conv(activate(b.conv(b.op("GlobalAveragePool", x), narrow, 1)), x.channels, 1)
    return b.op("Mul", x, b.op("Sigmoid", gate))


def excited_bottleneck(b: Builder, x: Value, width: int, stride: int) -> Value:
    return squeeze_and_excite(b, bottleneck(b, x, width, stride), width // 4, b.relu)


def googlenet(b: Builder, batch: int) -> list[Value]:
    def unit(x: Value, channels: int, size: int = 1, stride: int = 1) -> Value:
        return b.relu(b.conv(x, channels, size, stride))

    x = b.pool(unit(b.input("image", (batch, 3, 224, 224)), 64, 7, 2), 3, 2, ceil_mode=1)
    x = unit(unit(x, 64), 192, 3)
    for modules, window in zip(INCEPTION_STAGES, (3, 3, 2), strict=True):
        x = b.pool(x, window, 2, ceil_mode=1)
        for plain, narrow, wide, other_narrow, other_wide, pooled in modules:
            first, second = unit(unit(x, narrow), wide, 3), unit(unit(x, other_narrow), other_wide, 3)
            x = b.concat(unit(x, plain), first, second, unit(b.pool(x, 3, 1, 1), pooled))
    return [b.classifier(x)]


def mobilenet_v1(b: Builder, batch: int) -> list[Value]:
    x = b.relu(b.conv(b.input("image", (batch, 3, 224, 224)), 32, 3, 2))
    for channels, repeats in ((64, 1), (128, 2), (256, 2), (512, 6), (1024, 2)):
        for block in range(repeats):
            x = b.relu(b.conv(x, x.channels, 3, 1 if block or channels == 64 else 2, x.channels))
            x = b.relu(b.conv(x, channels, 1))
    return [b.classifier(x)]


def efficientnet_b3(b: Builder, batch: int) -> list[Value]:
    x = b.silu(b.conv(b.input("image", (batch, 3, 300, 300)), 40, 3, 2))
    for expansion, channels, repeats, stride, size in EFFICIENTNET_B3_STAGES:
        for block in range(repeats):
            y = b.silu(b.conv(x, expansion * x.channels, 1)) if expansion > 1 else x
            y = b.silu(b.conv(y, y.channels, size, 1 if block else stride, y.channels))
            y = b.conv(squeeze_and_excite(b, y, x.channels // 4, b.silu), channels, 1)
            x = b.op("Add", x, y) if block else y
    return [b.classifier(b.silu(b.conv(x, 1536, 1)))]


def squeezenet(b: Builder, batch: int) -> list[Value]:
    x = b.relu(b.conv(b.input("image", (batch, 3, 224, 224)), 64, 3, 2, pad=0))
    for widths in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = b.pool(x, 3, 2, ceil_mode=1)
        for width in widths:
            narrow = b.relu(b.conv(x, width, 1))
            x = b.concat(*(b.relu(b.conv(narrow, 4 * width, size)) for size in (1, 3)))
    return [b.op("Flatten", b.op("GlobalAveragePool", b.relu(b.conv(x, 1000, 1))))]


OTHER_NETWORKS: dict[str, Network] = {
    "ResNet-34": partial(resnet, blocks=(3, 4, 6, 3), branch=basic),
    "ResNet-152": partial(resnet, blocks=(3, 8, 36, 3), branch=bottleneck),
    "ResNeXt-50": partial(resnet, blocks=(3, 4, 6, 3), branch=partial(bottleneck, widen=2, groups=32)),
    "SE-ResNet-50": partial(resnet, blocks=(3, 4, 6, 3), branch=excited_bottleneck),
    "GoogLeNet": googlenet,
    "MobileNetV1": mobilenet_v1,
    "EfficientNet-B3": efficientnet_b3,
    "SqueezeNet-1.1": squeezenet,
    "DeiT-S": partial(vit, width=384, heads=6),
}
