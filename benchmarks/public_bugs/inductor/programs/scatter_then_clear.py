"""pytorch 198094. A scatter is done in place, in an input that is cleared afterwards."""

import torch


def model(pending, row):
    batch = pending.select_scatter(row, 0, 2)
    pending.zero_()
    return batch


inputs = (torch.randn(4, 3), torch.randn(3))
