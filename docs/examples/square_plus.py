"""A new op with its kernel."""

import numpy as np

from passlens.plugin import Attribute, ElementwiseKernel, Family, Op, Port, Trait


class SquarePlus(Op):
    """(x + √(x² + b)) / 2, a smooth Relu."""

    name = "example.SquarePlus"
    family = Family.ACTIVATION
    traits = Trait.ELEMENTWISE
    inputs = (Port("X"),)
    attributes = {"b": Attribute(float, default=4.0)}

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return (x + np.sqrt(x * x + site["b"])) / 2


class SquarePlusKernel(ElementwiseKernel):
    ops = ("example.SquarePlus",)
    instructions = 5  # vector instructions for each element; Add has 1
