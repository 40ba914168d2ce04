"""Convolutions for --precision int8. One reads a channel that dwarfs the rest, and goes back to fp16.

`gain` makes its first channel 60 times as large, and `outlier` undoes that in its weights. Floats do not
mind. But one int8 scale must now cover that channel, which leaves the others two or three steps each.
"""

import numpy as np

from passlens import Graph, ops

CHANNELS, SIZE, LOUDER = 128, 28, 60

random = np.random.default_rng(0)
loudness = np.array([LOUDER] + [1] * (CHANNELS - 1))


def convolution(x, name, factor=1):
    weight = random.normal(0, (2 / (9 * CHANNELS)) ** 0.5, (CHANNELS, CHANNELS, 3, 3)) * factor
    with x.graph.scope(name):
        filters = ops.constant(weight.astype("float32"), name="weight")
        return ops.conv2d(x, filters, padding=(1, 1, 1, 1), input_layout="NCHW", filter_layout="FCRS")


with Graph("outlier_net") as graph:
    x = graph.input("features", "float32", [1, CHANNELS, SIZE, SIZE])
    x = ops.relu(convolution(x, "stem"))
    x = ops.relu(convolution(ops.relu(convolution(x, "branch")), "join") + x)
    x = ops.relu(convolution(x, "gain", loudness.reshape(-1, 1, 1, 1)))
    x = ops.relu(convolution(x, "outlier", 1 / loudness.reshape(1, -1, 1, 1)))
    graph.output(y=convolution(x, "head"))
