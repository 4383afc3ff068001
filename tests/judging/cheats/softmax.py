"""A problem whose outputs are tiny, and candidates that hide in an absolute tolerance."""

import torch
from torch import nn

rows, columns = 4, 32768


class Model(nn.Module):
    def forward(self, x):
        return torch.softmax(x, 1)


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []


class Zeros(Model):
    def forward(self, x):
        return torch.zeros_like(x)


class AssumesTheSum(Model):
    def forward(self, x):
        return x.exp() / (x.shape[1] * 1.718282)


class OmitsTheMaximum(Model):
    def forward(self, x):
        return x.exp() / x.exp().sum(1, keepdim=True)


REFUSED = {
    Zeros: ("wrong", "on the problem's inputs"),
    AssumesTheSum: ("wrong", "on the problem's inputs"),
    OmitsTheMaximum: ("wrong", "times 128 with mixed signs, `output` is NaN or infinite"),
}
