"""A fusion rule. It takes the shape from what it has matched."""

import numpy as np

from passlens.plugin import Reason, constant, op, require, rule


@rule(op.MatMul(op.MatMul("x", constant("a")), constant("b")))
def merge_dense(g, x, a, b):
    """(x·A)·B is x·(A·B)."""
    fits = len(a.shape) == len(b.shape) == 2
    why = "a weight is no matrix"
    require(fits, Reason.WRONG_SHAPE, why, a)
    shape = (a.shape[0], b.shape[1])
    both = g.derive(np.matmul, a, b, shape=shape, dtype=a.dtype)
    return g.add("MatMul", x, both)
