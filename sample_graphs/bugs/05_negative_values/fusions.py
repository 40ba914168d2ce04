"""Three rules that each save a node. One is wrong on purpose."""

from passlens.plugin import op, rule


@rule(op.Neg(op.Sub("a", "b")))
def swap_difference(g, a, b):
    """−(a − b) is b − a."""
    return g.add("Sub", b, a)


@rule(op.Add(op.Relu("a"), op.Relu("b")))
def share_relu(g, a, b):
    """One Relu after the sum does for both."""
    return g.add("Relu", g.add("Add", a, b))


@rule(op.Mul(op.Exp("a"), op.Exp("b")))
def share_exp(g, a, b):
    """One Exp after the sum does for both."""
    return g.add("Exp", g.add("Add", a, b))
