"""pytorch 186875. Eager mode rounds the divisor to bfloat16, and the kernel does not."""

import torch


def model(phase):
    return phase.remainder(1.7)


inputs = ((torch.arange(1, 33) * 1.7).bfloat16(),)
