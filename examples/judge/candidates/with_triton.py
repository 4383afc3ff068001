import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def softmax(x, scale, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, places = columns < width, tl.program_id(0) * width + columns
    row = tl.load(x + places, mask=inside) * tl.load(scale + columns, mask=inside)
    row = tl.where(inside, row, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, powers / tl.sum(powers, 0), mask=inside)


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(width))

    def forward(self, x):
        y, (rows, width) = torch.empty_like(x), x.shape
        softmax[(rows,)](x, self.scale, y, width, triton.next_power_of_2(width), num_warps=8)
        return y
