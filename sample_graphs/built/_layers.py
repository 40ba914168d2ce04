"""Layers on seeded weights, for the networks beside this file. Images are NCHW, as PyTorch has them.

Each weight is scaled so that values keep their size from layer to layer, and is generated lazily.
"""

from math import prod

from passlens import TensorType, ops

NCHW = {"input_layout": "NCHW"}


def weight(*shape, spread=1.0):
    """Uniform around zero, with the standard deviation `spread`."""
    return ops.constant_random(TensorType("float32", shape), -spread * 3**0.5, spread * 3**0.5)


def bias(size):
    return weight(size, spread=0.05)


def scale(size):
    return ops.constant_random(TensorType("float32", [size]), 0.75, 1.25)


def channels_of(x):
    return x.shape[1]


def conv(x, channels, size=1, stride=1, groups=1, padding=None, biased=True):
    shape = channels, channels_of(x) // groups, size, size
    return ops.conv2d(
        x,
        weight(*shape, spread=prod(shape[1:]) ** -0.5),
        stride,
        padding=size // 2 if padding is None else padding,
        groups=groups,
        bias=bias(channels) if biased else None,
        filter_layout="FCRS",
        **NCHW,
    )


def conv_bn(x, channels, size=1, stride=1, groups=1):
    y = conv(x, channels, size, stride, groups, biased=False)
    return ops.batch_norm(y, scale(channels), bias(channels), bias(channels), scale(channels))


def max_pool(x, size, stride, padding=0, ceil_mode=False):
    return ops.max_pool2d(x, size, stride, padding=padding, ceil_mode=ceil_mode, **NCHW)


def global_pool(x):
    return ops.global_avg_pool2d(x, **NCHW)


def linear(x, features):
    return x @ weight(x.shape[-1], features, spread=x.shape[-1] ** -0.5) + bias(features)


def layer_norm(x):
    return ops.layer_norm(x, scale(x.shape[-1]), bias(x.shape[-1]))


def classifier(x):
    with x.graph.scope("classifier"):
        return linear(global_pool(x).flatten(1), 1000)
