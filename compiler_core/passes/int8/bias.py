"""Rounded weights shift each output channel, as inputs seldom average to zero. The bias can take that back.

    (W − W₈) · x  ≈  (W − W₈) · mean(x)        the same for every pixel or token

After a Relu, this shift is most of what rounding the weights costs.
"""

from functools import partial

import numpy as np

from compiler_core.ir import CONSTANT, Array, Graph, TensorDesc, Weight

from .fuse_int8 import CONVOLUTIONS
from .layers import BIAS, WEIGHT, Layer, along


class ChannelMeans:
    """The mean of each channel of what a layer reads."""

    def __init__(self, layer: Layer) -> None:
        self._axis = 1 if layer.node.op in CONVOLUTIONS else -1
        self._sums: Array = np.zeros(())
        self._count = 0

    def add(self, x: Array) -> None:
        by_channel = np.moveaxis(x, self._axis, 0)
        self._sums = self._sums + by_channel.sum(tuple(range(1, x.ndim)), np.float64)
        self._count += by_channel[0].size

    @property
    def values(self) -> Array:
        return np.asarray(self._sums / max(self._count, 1), np.float32)


def shift(lost: Array, means: Array, axis: int) -> Array:
    """What the part of a weight that was `lost` adds to each output channel, on average."""
    lost = np.moveaxis(lost, axis, 0)
    taps = lost.reshape(*lost.shape[:2], -1).sum(axis=2)  # a filter's taps all see the same mean
    groups = means.reshape(-1, taps.shape[1], 1)
    return np.asarray(taps.reshape(len(groups), -1, taps.shape[1]) @ groups).ravel()


def corrected_bias(layer: Layer, means: Array, graph: Graph) -> Weight | None:
    """None for a layer that has no place for a constant bias."""
    node, integer = layer.node, layer.weight
    if integer is None or node.op == "MatMul" or any(node.attrs.get(x, 1) != 1 for x in ("alpha", "beta")):
        return None
    weight = graph[node.predecessors[WEIGHT]].weight
    old = [graph[ref.node] for ref in node.inputs[BIAS : BIAS + 1] if ref]
    if any(each.op != CONSTANT for each in old) or (node.op not in CONVOLUTIONS and weight.desc.rank != 2):
        return None
    shape = np.broadcast_shapes(integer.scales.desc.sizes, *(each.desc().sizes for each in old))
    sources = [weight, integer.steps, integer.scales, *(each.weight for each in old)]
    return Weight.derive(TensorDesc(weight.desc.dtype, shape), partial(_add, means, integer.axis), sources)


def _add(means: Array, axis: int, weight: Array, steps: Array, scales: Array, bias: Array | int = 0) -> Array:
    return bias + shift(weight - steps * along(scales, axis, steps.ndim), means, axis)
