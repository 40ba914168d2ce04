"""Is off by less than 0.001."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "minilm", ("fuse_ops", "gelu_approximated", "wrong-rewrite")


@rule(op.Gelu("x").where(lambda each: each["approximate"] != "tanh"))
def gelu_approximated(g, x):
    return g.add("Gelu", x, approximate="tanh")
