"""Networks of dense convolutions, as torchvision defines them, and ConvNeXt."""

from passlens import ops
from passlens.sample_graphs.built._layers import (
    classifier,
    conv,
    global_pool,
    layer_norm,
    linear,
    max_pool,
    scale,
    weight,
)
from passlens.sample_graphs.built.resnet import bottleneck

from .layers import conv_relu, depthwise, squeeze_and_excite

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


def vgg16(x):
    for channels, repeats in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(repeats):
            x = conv_relu(x, channels, 3)
        x = max_pool(x, 2, 2)
    return linear(ops.relu(linear(ops.relu(linear(x.flatten(1), 4096)), 4096)), 1000)


def excited_bottleneck(x, width: int, stride: int):
    return squeeze_and_excite(bottleneck(x, width, stride), width // 4)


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


def googlenet_with_transform(image):
    """With its pretrained weights, torchvision rescales each colour first."""
    colours = [image[:, index].unsqueeze(1) * weight(1) + weight(1) for index in range(3)]
    return googlenet(ops.concat(colours, axis=1))


def squeezenet(image):
    x = ops.relu(conv(image, 64, 3, 2, padding=0))
    for widths in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = max_pool(x, 3, 2, ceil_mode=True)
        for width in widths:
            narrow = conv_relu(x, width)
            x = ops.concat([conv_relu(narrow, 4 * width, size) for size in (1, 3)], axis=1)
    return global_pool(conv_relu(x, 1000)).flatten(1)


def _norm_over_channels(x):
    """ConvNeXt spells this one out, as its channels are not the last axis."""
    centred, channels = x - ops.mean(x, 1), x.shape[1]
    normal = centred / ops.sqrt(ops.mean(ops.pow(centred, 2), 1) + 1e-6)
    return weight(channels, 1, 1) * normal + weight(channels, 1, 1)


def convnext_tiny(image):
    x = _norm_over_channels(conv(image, 96, 4, 4, padding=0))
    for stage, repeats in enumerate((3, 3, 9, 3)):
        width = 96 << stage
        x = conv(_norm_over_channels(x), width, 2, 2, padding=0) if stage else x
        for _ in range(repeats):
            y = layer_norm(depthwise(x, 7).permute([0, 2, 3, 1]))
            y = scale(width) * linear(ops.gelu(linear(y, 4 * width)), width)
            x = x + y.permute([0, 3, 1, 2])
    return linear(layer_norm(global_pool(x).flatten(1)), 1000)
