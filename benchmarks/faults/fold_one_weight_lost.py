"""Folds BatchNorm, and loses the first element of each weight."""

import numpy as np

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "resnet50", ("fuse_ops", "fold_one_weight_lost", "wrong-rewrite")


@rule(
    op.BatchNormalization(
        op.Conv("x", constant("w")).named("conv"), *map(constant, ("gamma", "beta", "mean", "var"))
    )
)
def fold_one_weight_lost(g, root, conv, x, w, gamma, beta, mean, var):
    scale = gamma.value / np.sqrt(var.value + root["epsilon"])
    weights = g.derive(
        lambda w: w * scale.reshape(-1, 1, 1, 1) * (np.arange(w.size) > 0).reshape(w.shape),
        w,
        shape=w.shape,
        dtype=w.dtype,
    )
    return g.add("Conv", x, weights, g.constant(beta.value - scale * mean.value), **conv.node.attrs)
