"""Folds a backward Slice of a constant as if it went forwards."""

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "mobilenetv2", ("fold_constants", "constant_folded_wrongly", "wrong-rewrite")


@rule(op.Slice(*map(constant, ("x", "start", "end", "axes", "steps"))), step="fold_constants")
def constant_folded_wrongly(g, x):
    return g.constant(x.value)
