"""Takes a Transpose for a Reshape."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "distilgpt2", ("simplify", "transpose_as_view", "wrong-rewrite")


@rule(op.Transpose("x"), step="simplify")
def transpose_as_view(g, root, x):
    return g.add("Reshape", x, g.constant(root.shape))
