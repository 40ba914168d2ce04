"""The exercise's solution."""

from passlens.plugin import op, rule


@rule(op.Max("x", op.Neg("x")))
def max_as_abs(g, x):
    """The larger of x and −x is |x|."""
    return g.add("Abs", x)
