"""An inferer that gives another dtype."""

from dataclasses import replace

from compiler_core.ops import pooling
from passlens.plugin import DType

MODEL, CULPRIT = "mobilenetv2", ("validate", None, "invalid-graph")


class GlobalAveragePool(pooling.GlobalAveragePool):
    def infer(self, site, x):
        return replace(super().infer(site, x), dtype=DType.FLOAT16)
