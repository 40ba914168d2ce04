"""The Relu after the sum hides that its operand is now wrong where it is negative."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "resnet50", ("simplify", "relu_before_sum", "wrong-rewrite")


@rule(op.Add("a", "b"), step="simplify")
def relu_before_sum(g, a, b):
    return g.add("Relu", g.add("Sum", a, b))
