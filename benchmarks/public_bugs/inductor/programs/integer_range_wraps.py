"""pytorch 175966. A product with `arange` is computed in 32 bits."""

import torch


def model(start):
    return start + torch.arange(8) * 1_000_000_000


inputs = (torch.tensor([5]),)
