"""Transposes each square weight."""

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "minilm", ("simplify", "weight_transposed", "wrong-rewrite")


@rule(op.MatMul("x", constant("w").where(lambda w: w.shape[0] == w.shape[1])), step="simplify")
def weight_transposed(g, x, w):
    return g.add("FusedMatMul", x, w, transB=1)
