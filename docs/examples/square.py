"""A new rule."""

from passlens.plugin import Reason, constant, op, require, rule


@rule(op.Pow("x", constant("exponent")), step="simplify")
def square_by_multiplying(g, x, exponent):
    """x² is x·x, which needs neither a logarithm nor an exponential."""
    require((exponent.value == 2).all(), Reason.WRONG_VALUE, f"{exponent} is not 2", exponent)
    return g.add("Mul", x, x)
