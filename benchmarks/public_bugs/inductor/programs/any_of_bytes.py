"""pytorch 198081. `any` of uint8 gives bool."""

import torch


def model(pixels):
    return pixels.any(1) * 255 + 1


inputs = (torch.tensor([[0, 0, 9], [0, 0, 0]], dtype=torch.uint8),)
