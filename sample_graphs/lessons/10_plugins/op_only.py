"""An op with no kernel, and no traits that would let a generic kernel take it."""

import numpy as np

from passlens.plugin import Op, Port


class SquaredRelu(Op):
    """max(x, 0)², element by element."""

    name = "course.SquaredRelu"
    inputs = (Port("X"),)

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return np.maximum(x, 0) ** 2
