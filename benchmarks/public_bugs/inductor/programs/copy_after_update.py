"""pytorch 198131. A copy is made after its source has changed."""

import torch


def model(previous, position):
    previous[0:, :] = position[0:, :]
    position.mul_(0.5)
    return position


inputs = (torch.zeros(5, 3), torch.randn(5, 3))
