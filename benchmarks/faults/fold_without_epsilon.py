"""Folds BatchNorm, and forgets its ε."""

import numpy as np

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "fold_without_epsilon", "wrong-rewrite")


@rule(
    op.BatchNormalization(
        op.Conv("x", constant("w")).named("conv"), *map(constant, ("gamma", "beta", "mean", "var"))
    )
)
def fold_without_epsilon(g, conv, x, w, gamma, beta, mean, var):
    scale = gamma.value / np.sqrt(var.value)
    weights = g.derive(lambda w: w * scale.reshape(-1, 1, 1, 1), w, shape=w.shape, dtype=w.dtype)
    return g.add("Conv", x, weights, g.constant(beta.value - scale * mean.value), **conv.node.attrs)
