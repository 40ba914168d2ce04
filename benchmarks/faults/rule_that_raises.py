"""Reads an attribute that is not there."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "rule_that_raises", "crash")


@rule(op.Gemm("a", "b"))
def rule_that_raises(g, root, a, b):
    return g.add("Gemm", a, b, alpha=root.node.attrs["scale"])
