"""pytorch 198033. An in-place `foreach` op reads what it is overwriting."""

import torch


def model(kernel):
    torch._foreach_mul_([kernel], [kernel.flip(1)])
    return kernel


inputs = (torch.randn(3, 6),)
