import torch
from torch import nn


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(width))

    def forward(self, x):
        y = x * self.scale
        y.sub_(y.amax(1, keepdim=True)).exp_()
        return y.div_(y.sum(1, keepdim=True))
