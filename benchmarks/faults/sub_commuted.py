"""Takes Sub to be commutative."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "minilm", ("simplify", "sub_commuted", "wrong-rewrite")


@rule(op.Sub("a", "b"), step="simplify")
def sub_commuted(g, a, b):
    return g.add("Add", b, g.add("Neg", a))
