"""A normalisation that divides by n − 1."""

import numpy as np

from compiler_core.ops import fused

MODEL, CULPRIT = "minilm", ("fuse_ops", "add_layer_norm", "wrong-rewrite")


class AddLayerNormalization(fused.AddLayerNormalization):
    def evaluate(self, site, x, skip, scale, bias):
        x = x + skip
        spread = np.sqrt(x.var(-1, ddof=1, keepdims=True) + site["epsilon"])
        return (x - x.mean(-1, keepdims=True)) / spread * scale + bias
