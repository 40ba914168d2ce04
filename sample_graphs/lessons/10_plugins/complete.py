"""An op, its kernel, and the rule that finds it."""

import numpy as np

from passlens.plugin import ElementwiseKernel, Op, Port, Reason, Trait, constant, op, require, rule


class SquaredRelu(Op):
    """max(x, 0)², element by element."""

    name = "course.SquaredRelu"
    traits = Trait.ELEMENTWISE
    inputs = (Port("X"),)

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return np.maximum(x, 0) ** 2


class SquaredReluKernel(ElementwiseKernel):
    ops = ("course.SquaredRelu",)
    instructions = 2  # a max, a product


@rule(op.Pow(op.Relu("x"), constant("n")))
def squared_relu(g, x, n):
    """A Relu that is squared is one op."""
    is_two = (n.value == 2).all()
    why = f"{n} is not 2"
    require(is_two, Reason.WRONG_VALUE, why, n)
    return g.add("course.SquaredRelu", x)
