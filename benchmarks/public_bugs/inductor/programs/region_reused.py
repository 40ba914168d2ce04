"""pytorch 192905. A region is reused, although the region inside it takes another branch."""

import torch


class Block(torch.nn.Module):
    def __init__(self, is_gated):
        super().__init__()
        self.is_gated = is_gated


@torch.compiler.nested_compile_region
def activation(block, x):
    return x.sigmoid() if block.is_gated else x.relu()


@torch.compiler.nested_compile_region
def layer(block, x):
    return activation(block, x) * 2


BLOCKS = [Block(True), Block(False)]


def model(x):
    return layer(BLOCKS[0], x) - layer(BLOCKS[1], x)


inputs = (torch.randn(6),)
