"""A fusion rule. It takes the shape from what it has matched."""

import numpy as np

from passlens.plugin import Reason, constant, op, require, rule


@rule(op.MatMul(op.MatMul("x", constant("a")), constant("b")))
def merge_dense(g, x, a, b):
    """(x·A)·B is x·(A·B), and A·B is a constant."""
    are_matrices = len(a.shape) == len(b.shape) == 2
    require(are_matrices, Reason.WRONG_SHAPE, "a weight is no matrix", a)
    shape = (a.shape[0], b.shape[1])
    both = g.derive(np.matmul, a, b, shape=shape, dtype=a.dtype)
    return g.add("MatMul", x, both)
