"""An op with its kernel. It is wrong on purpose."""

import numpy as np

from passlens.plugin import Op, Port, VectorKernel


class RunningTotal(Op):
    """Sums of 0, 1, 2… and all rows."""

    name = "course.RunningTotal"
    inputs = (Port("X"),)

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        zeros = np.zeros_like(x[:1])
        return np.vstack([zeros, x.cumsum(0)])


class RunningTotalKernel(VectorKernel):
    ops = ("course.RunningTotal",)
