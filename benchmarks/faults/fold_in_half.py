"""Folds BatchNorm with a scale that was rounded to float16."""

import numpy as np

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "fold_in_half", "wrong-rewrite")


@rule(
    op.BatchNormalization(
        op.Conv("x", constant("w")).named("conv"), *map(constant, ("gamma", "beta", "mean", "var"))
    )
)
def fold_in_half(g, root, conv, x, w, gamma, beta, mean, var):
    scale = (gamma.value / np.sqrt(var.value + root["epsilon"])).astype(np.float16).astype(np.float32)
    weights = g.derive(lambda w: w * scale.reshape(-1, 1, 1, 1), w, shape=w.shape, dtype=w.dtype)
    return g.add("Conv", x, weights, g.constant(beta.value - scale * mean.value), **conv.node.attrs)
