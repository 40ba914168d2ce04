"""A fusion rule. It is wrong on purpose."""

import numpy as np

from passlens.plugin import constant, op, rule


@rule(op.MatMul(op.MatMul("x", constant("a")), constant("b")))
def merge_dense(g, x, a, b):
    """(x·A)·B is x·(A·B)."""
    shape = (128, 10)
    both = g.derive(np.matmul, a, b, shape=shape, dtype=a.dtype)
    return g.add("MatMul", x, both)
