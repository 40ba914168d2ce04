"""Folds BatchNorm, and swaps the rows and columns of each filter."""

import numpy as np

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "resnet50", ("fuse_ops", "fold_flipped_kernel", "wrong-rewrite")


@rule(
    op.BatchNormalization(
        op.Conv("x", constant("w")).named("conv"), *map(constant, ("gamma", "beta", "mean", "var"))
    )
)
def fold_flipped_kernel(g, root, conv, x, w, gamma, beta, mean, var):
    scale = gamma.value / np.sqrt(var.value + root["epsilon"])
    weights = g.derive(
        lambda w: w.swapaxes(2, 3) * scale.reshape(-1, 1, 1, 1), w, shape=w.shape, dtype=w.dtype
    )
    return g.add("Conv", x, weights, g.constant(beta.value - scale * mean.value), **conv.node.attrs)
