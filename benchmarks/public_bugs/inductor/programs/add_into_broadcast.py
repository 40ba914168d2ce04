"""pytorch 183986. `index_add` is done in place, on rows that share their memory."""

import torch


def model(bias, rows, values):
    return (bias * 2).expand(3, -1).index_add(0, rows, values)


inputs = (torch.randn(1, 5), torch.tensor([0, 2]), torch.randn(2, 5))
