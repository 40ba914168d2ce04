"""A Relu that lets a little through."""

import numpy as np

from compiler_core.ops import activations

MODEL, CULPRIT = "resnet50", ("import", None, "wrong-rewrite")


class Relu(activations.Relu):
    def evaluate(self, site, x):
        return np.maximum(x, 0.001 * x)
