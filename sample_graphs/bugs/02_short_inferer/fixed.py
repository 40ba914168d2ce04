"""An op with its kernel. The inferer counts the row of zeros."""

import numpy as np

from passlens.plugin import Op, Port, VectorKernel


class RunningTotal(Op):
    """Sums of 0, 1, 2… and all rows."""

    name = "course.RunningTotal"
    inputs = (Port("X"),)

    def infer(self, site, x):
        rows, width = x.shape
        return x.with_shape((rows + 1, width))

    def evaluate(self, site, x):
        zeros = np.zeros_like(x[:1])
        return np.vstack([zeros, x.cumsum(0)])


class RunningTotalKernel(VectorKernel):
    ops = ("course.RunningTotal",)
