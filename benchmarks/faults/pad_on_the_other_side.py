"""Swaps the padding before with that after."""

from passlens.plugin import constant, op, rule

MODEL, CULPRIT = "mobilenetv2", ("simplify", "pad_on_the_other_side", "wrong-rewrite")


@rule(op.Conv(op.Pad("x", constant("pads")), "w"), step="simplify")
def pad_on_the_other_side(g, root, x, pads, w):
    before, after = pads.value.reshape(2, 4)[:, 2:].tolist()
    return g.add("Conv", x, w, **root.node.attrs | {"pads": after + before})
