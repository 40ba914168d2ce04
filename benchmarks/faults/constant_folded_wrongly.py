"""Folds ConstantOfShape, and fills it with ones whatever its value, which changes a later size."""

import numpy as np

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("fold_constants", "constant_folded_wrongly", "invalid-graph")


@rule(op.ConstantOfShape("shape"), step="fold_constants")
def constant_folded_wrongly(g, root):
    return g.constant(np.ones(root.shape), root.dtype)
