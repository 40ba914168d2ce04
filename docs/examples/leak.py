"""An op whose default changed between versions."""

import numpy as np

from passlens.plugin import Attribute, ElementwiseKernel, Op, Port, Trait


class Leak(Op):
    """x, or slope × x below zero."""

    name = "example.Leak"
    traits = Trait.ELEMENTWISE
    inputs = (Port("X"),)
    attributes = {"slope": Attribute(float, default=0.01, before={2: 0.2})}

    def infer(self, site, x):
        return x

    def evaluate(self, site, x):
        return np.where(x < 0, x * site["slope"], x)


class LeakKernel(ElementwiseKernel):
    ops = ("example.Leak",)
