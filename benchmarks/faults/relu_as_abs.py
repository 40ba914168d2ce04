"""Wrong for negative values only."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "resnet50", ("simplify", "relu_as_abs", "wrong-rewrite")


@rule(op.Relu("x"), step="simplify")
def relu_as_abs(g, x):
    return g.add("Abs", x)
