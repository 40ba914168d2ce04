"""An inferer that gives one row too few."""

from compiler_core.ops import pooling

MODEL, CULPRIT = "resnet50", ("import", None, "descriptor-mismatch")


class MaxPool(pooling.MaxPool):
    def infer(self, site, x):
        y, *others = super().infer(site, x)
        n, c, h, w = y.shape
        return [y.with_shape((n, c, h - 1, w)), *others]
