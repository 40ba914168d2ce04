"""pytorch 195451. The values are right, but the result is the input itself."""

import torch


def model(table, row):
    snapshot = table.slice_scatter(row, 0, 2, 3)
    table.copy_(snapshot)
    return snapshot


inputs = (torch.randn(4, 3), torch.randn(1, 3))
