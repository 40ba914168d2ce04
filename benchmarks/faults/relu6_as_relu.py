"""Forgets the upper bound of a Clip, which few values reach."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("simplify", "relu6_as_relu", "wrong-rewrite")
OPTIONS = {"inputs": None}  # on the corpus's own inputs no value reaches the bound


@rule(op.Clip("x"), step="simplify")
def relu6_as_relu(g, x):
    return g.add("Relu", x)
