"""A fused convolution that adds the residual after the activation."""

from compiler_core.ops import fused

MODEL, CULPRIT = "resnet50", ("fuse_ops", "conv_activation", "wrong-rewrite")


class FusedConv(fused.FusedConv):
    def evaluate(self, site, x, w, b=None, z=None):
        y = super().evaluate(site, x, w, b)
        return y if z is None else y + z
