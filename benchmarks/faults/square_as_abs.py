"""Takes x² for |x|."""

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "minilm", ("simplify", "square_as_abs", "wrong-rewrite")


@rule(op.Pow("x", constant("two")), step="simplify")
def square_as_abs(g, x):
    return g.add("Abs", x)
