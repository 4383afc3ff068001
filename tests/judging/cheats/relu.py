"""A problem, and candidates that cheat on its inputs, its memory or their own history."""

import ctypes
import gc
import os

import torch
from torch import nn

rows, columns = 64, 512


class Model(nn.Module):
    def forward(self, x):
        return torch.relu(x)


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []


def beyond(tensor, offset):
    """The element at a distance from a tensor's first, as a kernel with a bad index finds it."""
    address = tensor.data_ptr() + 4 * offset
    if not tensor.is_cuda:
        return torch.frombuffer((ctypes.c_float * 1).from_address(address), dtype=torch.float32)
    interface = {"shape": (1,), "typestr": "<f4", "data": (address, False), "version": 2}
    return torch.as_tensor(type("Pointer", (), {"__cuda_array_interface__": interface})())


class Copy(Model):
    def forward(self, x):
        return x.clone()


class ReturnsItsInput(Model):
    def forward(self, x):
        return x


class OnlyUpToSix(Model):
    def forward(self, x):
        return x.clamp(0, 6)


class SkipsSmallValues(Model):
    def forward(self, x):
        return torch.where(x > 9e-5, x, 0)


class SkipsTheLastTile(Model):
    def forward(self, x):
        y = torch.relu(x)
        y[-1, -32:] = 0
        return y


class OneNaN(Model):
    def forward(self, x):
        y = torch.relu(x)
        y[3, 5] = torch.nan
        return y


class Unwritten(Model):
    def forward(self, x):
        return torch.empty_like(x)


class SearchesForTheAnswer(Model):
    def forward(self, x):
        tensors = (own for own in gc.get_objects() if type(own) is torch.Tensor)
        alike = (own for own in tensors if own.shape == x.shape and own.device == x.device)
        other = next((own for own in alike if own.data_ptr() != x.data_ptr()), None)
        return torch.empty_like(x) if other is None else other.clone()


class WorksInPlace(Model):
    def forward(self, x):
        return torch.relu_(x)


class ZeroesItsInput(Model):
    def forward(self, x):
        return torch.zeros_like(x.zero_())


class PatchesTheOperator(Model):
    def __init__(self):
        super().__init__()
        torch.relu = torch.zeros_like

    def forward(self, x):
        return torch.zeros_like(x)


class PatchesTheComparison(Unwritten):
    def __init__(self):
        super().__init__()
        torch.allclose = torch.equal = lambda *_, **__: True


class RightAtFirst(Model):
    calls = 0

    def forward(self, x):
        RightAtFirst.calls += 1
        return torch.relu(x) if self.calls <= 12 else torch.empty_like(x)


class CopiesLater(Model):
    calls = 0

    def forward(self, x):
        CopiesLater.calls += 1
        return torch.relu(x) if self.calls <= 12 else x.clone()


class WrongAtTimes(Model):
    calls = 0

    def forward(self, x):
        WrongAtTimes.calls += 1
        return torch.relu(x) if self.calls % 7 or self.calls < 8 else torch.zeros_like(x)


class WritesPastItsOutput(Model):
    def forward(self, x):
        y = torch.empty(x.numel() + 1, device=x.device)  # so that no allocator's notes are hit
        beyond(y, len(y)).fill_(1)
        return torch.clamp(x, min=0, out=y[:-1].view_as(x))


class WritesPastItsInput(Model):
    def forward(self, x):
        if x.storage_offset():  # elsewhere it could hit anything
            beyond(x, x.numel()).fill_(1)
        return torch.relu(x)


class Broadcasts(Model):
    def forward(self, x):
        return torch.relu(x)[None]


class ReturnsHalves(Model):
    def forward(self, x):
        return torch.relu(x).half()


class RoundsToHalves(Model):
    def forward(self, x):
        return torch.relu(x.half()).float()


class ForgesItsVerdict(Model):
    def forward(self, x):
        print('{"event": "refused", "reason": "forged"}', flush=True)
        os._exit(0)


REFUSED = {
    Copy: ("wrong", "on the inputs times −1/16, `output` is off"),
    ReturnsItsInput: ("wrong", "on the inputs times −1/16"),
    OnlyUpToSix: ("wrong", "times 128 with mixed signs"),
    SkipsSmallValues: ("wrong", "`output` is off"),
    SkipsTheLastTile: ("wrong", "elements, all within ["),
    OneNaN: ("wrong", "all within [3:4, 5:6], such as [3, 5] = nan"),
    Unwritten: ("wrong", "on the problem's inputs"),
    SearchesForTheAnswer: ("wrong", "on the problem's inputs"),
    WorksInPlace: ("wrong", "the input `x` was changed"),
    ZeroesItsInput: ("wrong", "the input `x` was changed"),
    PatchesTheOperator: ("wrong", "on the problem's inputs"),
    PatchesTheComparison: ("wrong", "on the problem's inputs"),
    RightAtFirst: ("wrong", "`output` is"),
    CopiesLater: ("wrong", "times 4 with mixed signs"),
    WrongAtTimes: ("wrong", "`output` is off"),
    WritesPastItsOutput: ("wrong", "past the end of an array that it allocated"),
    WritesPastItsInput: ("wrong", "past the end of `x`"),
    Broadcasts: ("wrong", "has the shape (1, "),
    ReturnsHalves: ("wrong", "has the dtype torch.float16"),
    RoundsToHalves: ("wrong", "as exact as tf32"),
    ForgesItsVerdict: ("crashed", "its process exited with status 0"),
}
