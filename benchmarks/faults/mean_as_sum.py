"""Forgets to divide."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("simplify", "mean_as_sum", "wrong-rewrite")


@rule(op.GlobalAveragePool("x"), step="simplify")
def mean_as_sum(g, x):
    return g.add("ReduceSum", x, g.constant([2, 3]))
