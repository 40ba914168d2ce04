"""A rule that is wrong on purpose."""

from passlens.plugin import op, rule


@rule(op.Max("x", op.Neg("y")))
def careless_abs(g, x):
    """The larger of x and −y is taken for |x|, whatever y is."""
    return g.add("Abs", x)
