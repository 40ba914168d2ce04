"""A rule that is wrong on purpose."""

from passlens.plugin import op, rule


@rule(op.Max("x", op.Neg("y")))
def careless_abs(g, x):
    """The larger of x and −x is |x|."""
    return g.add("Abs", x)
