"""A kernel that saturates too early, and in float16 only."""

import numpy as np

from compiler_core.ops import fused
from passlens.plugin import DType

MODEL, CULPRIT = "minilm", ("assign_precision", None, "wrong-rewrite")  # no rule is to blame


class FusedMatMul(fused.FusedMatMul):
    def evaluate(self, site, *inputs):
        y = super().evaluate(site, *inputs)
        return np.clip(y, -8, 8) if site.inputs[0].dtype is DType.FLOAT16 else y
