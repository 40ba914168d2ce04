"""Normalises the columns of the scores."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "minilm", ("simplify", "softmax_wrong_axis", "wrong-rewrite")


@rule(op.Softmax("x").where(lambda each: each["axis"] != 2), step="simplify")
def softmax_wrong_axis(g, x):
    return g.add("Softmax", x, axis=2)
