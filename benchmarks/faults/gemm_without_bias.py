"""Drops the last bias of the model."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "gemm_without_bias", "wrong-rewrite")


@rule(op.Gemm("a", "b", "c"))
def gemm_without_bias(g, root, a, b):
    return g.add("Gemm", a, b, **root.node.attrs)
