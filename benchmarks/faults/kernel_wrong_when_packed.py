"""A kernel that skips the last block of channels where they do not fill it."""

import numpy as np

from compiler_core.ops import convolution

MODEL, CULPRIT = "mobilenetv2", ("assign_layout", "pack_region", "wrong-rewrite")


class Conv(convolution.Conv):
    def evaluate(self, site, x, *weights):
        y = np.array(super().evaluate(site, x, *weights))
        if not site.inputs[0].format.is_plain:
            y[:, y.shape[1] // 16 * 16 :] = 0
        return y
