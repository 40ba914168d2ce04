"""pytorch 188084. Under `vmap`, all rows add their gradients into one."""

import torch

CHOSEN, WEIGHTS = torch.tensor([2, 1]), torch.tensor([0.5, 2.0])


def score(row):
    columns = torch.stack([row[i] for i in range(3)])
    return (columns.index_select(0, CHOSEN) * WEIGHTS).sum()


def model(rows):
    return torch.func.vmap(torch.func.grad(score))(rows)


model = torch.compile(model, dynamic=True)
inputs = (torch.randn(5, 3),)
