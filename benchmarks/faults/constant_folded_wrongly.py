"""Folds ConstantOfShape, and fills it with ones whatever its value."""

import numpy as np

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "mobilenetv2", ("fold_constants", "constant_folded_wrongly", "wrong-rewrite")


@rule(op.ConstantOfShape(constant("shape")), step="fold_constants")
def constant_folded_wrongly(g, root, shape):
    return g.constant(np.ones(shape.value), root.dtype)
