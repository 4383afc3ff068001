"""Sixty of PyTorch's operators and layers, each with inputs of a realistic shape."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

Draw = Callable[[], tuple[Any, ...]]


class Operator(NamedTuple):
    function: Callable[..., Any]
    """A function or a module, with one output."""
    draw: Draw
    """Gives FP32 inputs on the default device."""


class First(nn.Module):  # type: ignore[misc]
    """A layer that returns several outputs, reduced to the first."""

    def __init__(self, layer: Any, copies: int = 1) -> None:
        super().__init__()
        self.layer, self._copies = layer, copies

    def forward(self, x: Any) -> Any:
        return self.layer(*[x] * self._copies)[0]


def normal(*shapes: tuple[int, ...], scale: float = 1) -> Draw:
    return lambda: tuple(scale * torch.randn(shape) for shape in shapes)


def operators(size: int) -> dict[str, Operator]:
    """`size` scales the shapes: 1 suits a CPU, and 4 a GPU."""
    rows, width, length, channels, side = 32 * size, 128 * size, 64 * size, 8 * size, 8 * size
    matrix, tokens = (rows, width), (2, length, width)
    image, heads = (4, channels, side, side), (2, 4, 2 * length, 64)
    one, two, wide = normal(matrix), normal(matrix, matrix), normal(matrix, scale=4)
    pictures, sequences = normal(image), normal(tokens)

    def positive() -> tuple[Any, ...]:
        return (torch.rand(matrix) + 0.1,)

    def labelled() -> tuple[Any, ...]:
        return torch.randn(matrix), torch.randint(width, (rows,))

    def with_targets() -> tuple[Any, ...]:
        return torch.randn(matrix), torch.rand(matrix)

    def attention(q: Any, k: Any, v: Any) -> Any:
        return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v

    def rotary(x: Any, angle: Any) -> Any:
        left, right = x.chunk(2, -1)
        return x * angle.cos() + torch.cat([-right, left], -1) * angle.sin()

    attending = F.scaled_dot_product_attention
    linear = nn.Linear(width, width), nn.Linear(width, width)
    block = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()
    table: dict[str, tuple[Callable[..., Any], Draw]] = {
        "relu": (F.relu, one),
        "leaky_relu": (F.leaky_relu, one),
        "gelu": (F.gelu, wide),
        "gelu_tanh": (nn.GELU("tanh"), wide),
        "silu": (F.silu, wide),
        "mish": (F.mish, wide),
        "elu": (F.elu, one),
        "softplus": (F.softplus, wide),
        "hardswish": (F.hardswish, wide),
        "sigmoid": (torch.sigmoid, wide),
        "tanh": (torch.tanh, one),
        "glu": (F.glu, one),
        "swiglu": (lambda a, b: F.silu(a) * b, two),
        "exp": (torch.exp, one),
        "log": (torch.log, positive),
        "rsqrt": (torch.rsqrt, positive),
        "erf": (torch.erf, one),
        "rotary": (rotary, two),
        "softmax": (lambda x: x.softmax(-1), wide),
        "log_softmax": (lambda x: x.log_softmax(-1), wide),
        "logsumexp": (lambda x: x.logsumexp(-1), one),
        "sum": (lambda x: x.sum(-1), one),
        "mean": (lambda x: x.mean(0), one),
        "var": (lambda x: x.var(-1), one),
        "norm": (lambda x: x.norm(dim=-1), one),
        "amax": (lambda x: x.amax(-1), one),
        "cumsum": (lambda x: x.cumsum(-1), one),
        "topk": (lambda x: x.topk(8).values, one),
        "sort": (lambda x: x.sort(stable=True).values, one),
        "normalize": (F.normalize, one),
        "cosine_similarity": (F.cosine_similarity, two),
        "layer_norm": (nn.LayerNorm(width), sequences),
        "rms_norm": (nn.RMSNorm(width, 1e-6), sequences),
        "batch_norm": (nn.BatchNorm2d(channels), pictures),
        "group_norm": (nn.GroupNorm(4, channels), pictures),
        "instance_norm": (nn.InstanceNorm2d(channels, affine=True), pictures),
        "matmul": (torch.matmul, normal((rows, 8 * width), (8 * width, width))),
        "bmm": (torch.bmm, normal((8, rows, width), (8, width, rows))),
        "linear": (nn.Linear(width, width), sequences),
        "mlp": (nn.Sequential(linear[0], nn.GELU(), linear[1]), sequences),
        "embedding": (nn.Embedding(rows, width), lambda: (torch.randint(rows, (4, length)),)),
        "conv1d": (nn.Conv1d(length, channels, 5), sequences),
        "conv2d": (nn.Conv2d(channels, channels, 3), pictures),
        "depthwise_conv": (nn.Conv2d(channels, channels, 3, groups=channels), pictures),
        "conv_transpose": (nn.ConvTranspose2d(channels, channels, 2, 2), pictures),
        "conv_bn_relu": (nn.Sequential(*block), pictures),
        "max_pool": (nn.MaxPool2d(2), pictures),
        "avg_pool": (nn.AvgPool2d(3, 2), pictures),
        "interpolate": (nn.Upsample(scale_factor=2, mode="bilinear"), pictures),
        "plain_attention": (attention, normal(heads, heads, heads)),
        "sdpa": (attending, normal(heads, heads, heads)),
        "causal_sdpa": (partial(attending, is_causal=True), normal(heads, heads, heads)),
        "multihead": (First(nn.MultiheadAttention(width, 4, batch_first=True), 3), sequences),
        "encoder": (nn.TransformerEncoderLayer(width, 4, width, 0, batch_first=True), sequences),
        "lstm": (First(nn.LSTM(width, 64)), normal((16, rows, width))),
        "gru": (First(nn.GRU(width, 64)), normal((16, rows, width))),
        "cross_entropy": (F.cross_entropy, labelled),
        "mse_loss": (F.mse_loss, two),
        "smooth_l1_loss": (F.smooth_l1_loss, two),
        "bce_with_logits": (F.binary_cross_entropy_with_logits, with_targets),
    }
    return {name: Operator(*entry) for name, entry in table.items()}
