"""An evaluation that leaves out the last row, which its inferer promised."""

from compiler_core.ops import fused

MODEL, CULPRIT = "mobilenetv2", ("fuse_ops", "conv_add", "descriptor-mismatch")


class FusedConv(fused.FusedConv):
    def evaluate(self, site, *inputs):
        return super().evaluate(site, *inputs)[:, :, :-1]
