"""Scales the last product of the model by 1.01, which is within the tolerance of the outputs."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "gemm_scaled", "wrong-rewrite")


@rule(op.Gemm("a", "b", "c").where(lambda each: each["alpha"] == 1))
def gemm_scaled(g, root, a, b, c):
    return g.add("Gemm", a, b, c, **root.node.attrs | {"alpha": 1.01})
