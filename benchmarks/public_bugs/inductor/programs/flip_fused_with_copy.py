"""pytorch 198270. The copy back into an input is fused with a mirrored read of it."""

import torch


def model(grid, rows, values):
    grid[rows] = values
    grid.sub_(grid.flip(0))
    return grid


inputs = (torch.randn(6, 5), torch.tensor([1, 3]), torch.randn(2, 5))
