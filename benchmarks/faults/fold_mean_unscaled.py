"""Folds BatchNorm, and does not scale the mean."""

import numpy as np

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "fold_mean_unscaled", "wrong-rewrite")


@rule(
    op.BatchNormalization(
        op.Conv("x", constant("w")).named("conv"), *map(constant, ("gamma", "beta", "mean", "var"))
    )
)
def fold_mean_unscaled(g, root, conv, x, w, gamma, beta, mean, var):
    scale = gamma.value / np.sqrt(var.value + root["epsilon"])
    weights = g.derive(lambda w: w * scale.reshape(-1, 1, 1, 1), w, shape=w.shape, dtype=w.dtype)
    return g.add("Conv", x, weights, g.constant(beta.value - mean.value), **conv.node.attrs)
