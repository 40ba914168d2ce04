"""Softmax hides that each score is now too large by 1."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "minilm", ("simplify", "shift_before_softmax", "wrong-rewrite")


@rule(op.Add(op.Div(op.MatMul("q", "k"), "root_of_size").named("scores"), "mask"), step="simplify")
def shift_before_softmax(g, scores, mask):
    return g.add("Sum", scores, mask, g.constant(1.0, scores.dtype))
