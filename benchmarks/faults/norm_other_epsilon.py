"""Gives LayerNormalization the default ε in place of its own."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "minilm", ("fuse_ops", "norm_other_epsilon", "wrong-rewrite")


@rule(op.LayerNormalization("x", "scale", "bias").where(lambda each: "epsilon" in each.node.attrs))
def norm_other_epsilon(g, x, scale, bias):
    return g.add("LayerNormalization", x, scale, bias)
