"""Wrong only where the input is padded."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "minilm", ("fuse_ops", "mask_dropped", "wrong-rewrite")
OPTIONS = {"inputs": None, "input_shape": "input_ids:1,128"}


@rule(op.FusedAttention("q", "k", "v", "mask"))
def mask_dropped(g, root, q, k, v):
    return g.add("FusedAttention", q, k, v, **root.node.attrs)
