"""An inferer that is wrong for one node, which no later inferer notices."""

from compiler_core.ops import activations

MODEL, CULPRIT = "mobilenetv2", ("import", None, "descriptor-mismatch")


class Clip(activations.Clip):
    def infer(self, site, x, *bounds):
        return x.with_shape((*x.shape[:3], 6)) if x.shape[1:] == (1280, 7, 7) else x
