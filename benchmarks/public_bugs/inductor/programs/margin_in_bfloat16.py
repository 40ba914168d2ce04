"""pytorch 185517. Eager mode rounds the margin to bfloat16, and the kernel does not."""

import torch
import torch.nn.functional as F


def model(a, b, sign):
    return F.margin_ranking_loss(a, b, sign, margin=1.7)


inputs = (
    torch.tensor([1.703125, 0.5, 3]).bfloat16().requires_grad_(),
    torch.zeros(3).bfloat16(),
    torch.ones(3).bfloat16(),
)
