"""Networks of depthwise convolutions: MobileNets, GhostNet and EfficientNets."""

from math import ceil

from passlens import ops
from passlens.sample_graphs.built._layers import channels_of, classifier, conv, global_pool, linear

from .layers import conv_relu, conv_silu, depthwise, hard_sigmoid, rounded, squeeze_and_excite

# Filter size, expanded channels, channels, whether it squeezes and excites, and stride.
MOBILENET_V3_BLOCKS = [
    (3, 16, 16, False, 1),
    (3, 64, 24, False, 2),
    (3, 72, 24, False, 1),
    (5, 72, 40, True, 2),
    *[(5, 120, 40, True, 1)] * 2,
    (3, 240, 80, False, 2),
    (3, 200, 80, False, 1),
    *[(3, 184, 80, False, 1)] * 2,
    (3, 480, 112, True, 1),
    (3, 672, 112, True, 1),
    (5, 672, 160, True, 2),
    *[(5, 960, 160, True, 1)] * 2,
]
GHOSTNET_BLOCKS = [
    (3, 16, 16, False, 1),
    (3, 48, 24, False, 2),
    *MOBILENET_V3_BLOCKS[2:5],
    *MOBILENET_V3_BLOCKS[6:13],
    *[(5, 960, 160, False, 1), (5, 960, 160, True, 1)] * 2,
]
# Expansion, channels, blocks, stride and filter size.
EFFICIENTNET_B0_STAGES = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
]
EFFICIENTNET_V2_T_FUSED_STAGES = [(1, 24, 2, 1, 3), (4, 40, 4, 2, 3), (4, 48, 4, 2, 3)]
EFFICIENTNET_V2_T_STAGES = [(4, 104, 6, 2, 3), (6, 128, 9, 1, 3), (6, 208, 14, 2, 3)]


def _with_shortcut(x, y):
    return x + y if x.shape == y.shape else y


def mobilenet_v1(image):
    x = conv_relu(image, 32, 3, 2)
    for channels, repeats in ((64, 1), (128, 2), (256, 2), (512, 6), (1024, 2)):
        for block in range(repeats):
            x = conv_relu(ops.relu(depthwise(x, 3, 1 if block or channels == 64 else 2)), channels)
    return classifier(x)


def mobilenet_v3_large(image):
    x = ops.hard_swish(conv(image, 16, 3, 2))
    for size, wide, channels, excites, stride in MOBILENET_V3_BLOCKS:
        activate = ops.relu if channels < 80 else ops.hard_swish
        y = activate(conv(x, wide)) if wide > channels_of(x) else x
        y = activate(depthwise(y, size, stride))
        y = squeeze_and_excite(y, rounded(wide / 4), gate=hard_sigmoid) if excites else y
        x = _with_shortcut(x, conv(y, channels))
    x = global_pool(ops.hard_swish(conv(x, 960)))
    return linear(ops.hard_swish(conv(x, 1280)).flatten(1), 1000)


def _ghost(x, channels: int, activate=lambda x: x):
    """Half of the channels come from a 1×1 convolution, and the other half cheaply from those."""
    first = activate(conv(x, channels // 2))
    return ops.concat([first, activate(depthwise(first, 3))], axis=1)


def ghostnet(image):
    x = conv_relu(image, 16, 3, 2)
    for size, wide, channels, excites, stride in GHOSTNET_BLOCKS:
        y = _ghost(x, wide, ops.relu)
        y = depthwise(y, size, stride) if stride > 1 else y
        y = squeeze_and_excite(y, rounded(wide / 4, 4), gate=hard_sigmoid) if excites else y
        y = _ghost(y, channels)
        x = y + (x if x.shape == y.shape else conv(depthwise(x, size, stride), channels))
    return linear(conv_relu(global_pool(conv_relu(x, 960)), 1280).flatten(1), 1000)


def _mbconv(x, expansion: int, channels: int, stride: int, size: int):
    y = conv_silu(x, expansion * channels_of(x)) if expansion > 1 else x
    y = squeeze_and_excite(ops.silu(depthwise(y, size, stride)), channels_of(x) // 4, ops.silu)
    return conv(y, channels)


def _fused_mbconv(x, expansion: int, channels: int, stride: int, size: int):
    y = conv_silu(x, expansion * channels_of(x), size, stride)
    return conv(y, channels) if expansion > 1 else y


def _stages(x, stages, block):
    for expansion, channels, repeats, stride, size in stages:
        for index in range(repeats):
            x = _with_shortcut(x, block(x, expansion, channels, 1 if index else stride, size))
    return x


def efficientnet(image, width: float, depth: float):
    stages = [(e, rounded(width * c), ceil(depth * n), *rest) for e, c, n, *rest in EFFICIENTNET_B0_STAGES]
    x = _stages(conv_silu(image, rounded(width * 32), 3, 2), stages, _mbconv)
    return classifier(conv_silu(x, rounded(width * 1280)))


def efficientnet_v2_t(image):
    """timm's efficientnetv2_rw_t."""
    x = _stages(conv_silu(image, 24, 3, 2), EFFICIENTNET_V2_T_FUSED_STAGES, _fused_mbconv)
    return classifier(conv_silu(_stages(x, EFFICIENTNET_V2_T_STAGES, _mbconv), 1024))
