"""Two ops, and a kernel for each."""

import numpy as np

from passlens.plugin import Op, Port, VectorKernel


class Bend(Op):
    """x / (1 + |x|)."""

    name = "course.Bend"
    inputs = (Port("X"),)

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return x / (1 + np.abs(x))


class Center(Op):
    """Takes each row's mean away from it."""

    name = "course.Center"
    inputs = (Port("X"),)

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return x - x.mean(-1, keepdims=True)


class BendKernel(VectorKernel):
    ops = ("course.Bend",)
    instructions = 3


class CenterKernel(VectorKernel):
    ops = ("course.Center",)
    instructions = 2
