"""Scales each column by a weight, and takes the softmax of each row."""

import torch
from torch import nn

batch_size, width = 8192, 4000


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(width))

    def forward(self, x):
        return torch.softmax(x * self.scale, dim=1)


def get_inputs():
    return [torch.rand(batch_size, width)]


def get_init_inputs():
    return [width]
