"""What the networks share. A BatchNorm after a convolution is left out: PyTorch's exporter folds it in."""

from collections.abc import Callable

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import channels_of, conv, global_pool

Network = Callable[[int], Graph]  # from the batch size


def on_images(forward: Callable, size: int = 224) -> Network:
    def network(batch: int) -> Graph:
        with Graph("network") as g:
            g.output(result=forward(g.input("image", "float32", [batch, 3, size, size])))
        return g

    return network


def conv_relu(x, channels: int, size: int = 1, stride: int = 1, groups: int = 1):
    return ops.relu(conv(x, channels, size, stride, groups))


def conv_silu(x, channels: int, size: int = 1, stride: int = 1, groups: int = 1):
    return ops.silu(conv(x, channels, size, stride, groups))


def depthwise(x, size: int, stride: int = 1):
    return conv(x, channels_of(x), size, stride, channels_of(x))


def hard_sigmoid(x):
    return ops.clip(x + 3, 0, 6) / 6


def squeeze_and_excite(x, narrow: int, activate: Callable = ops.relu, gate: Callable = ops.sigmoid):
    return x * gate(conv(activate(conv(global_pool(x), narrow)), channels_of(x)))


def rounded(channels: float, multiple: int = 8) -> int:
    """To the nearest multiple, but never down by more than a tenth, as MobileNet and its heirs do."""
    nearest = max(multiple, int(channels + multiple / 2) // multiple * multiple)
    return nearest + multiple * (nearest < 0.9 * channels)
