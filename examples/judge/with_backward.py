"""A candidate with a backward pass, for `provenbench judge --backward`."""

import torch
from torch import nn


class ScaledSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        y = torch.softmax(x * scale, dim=1)
        context.save_for_backward(x, scale, y)
        return y

    @staticmethod
    def backward(context, upstream):
        x, scale, y = context.saved_tensors
        before_softmax = y * (upstream - (upstream * y).sum(1, keepdim=True))
        return before_softmax * scale, (before_softmax * x).sum(0)


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(width))

    def forward(self, x):
        return ScaledSoftmax.apply(x, self.scale)
