"""pytorch 195422. A dropout that is off gives a copy, so a write through it is lost."""

import torch
import torch.nn.functional as F


def model(hidden, update):
    kept = F.dropout(hidden, 0.1, training=False)
    kept += update
    return kept


inputs = (torch.randn(3, 5), torch.randn(3, 5))
