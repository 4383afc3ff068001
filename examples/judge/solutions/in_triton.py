"""Fills the output that it is given. One program normalises one row."""

import triton
import triton.language as tl


@triton.jit
def kernel(x, weight, y, eps, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    places = tl.program_id(0) * WIDTH + columns
    row = tl.load(x + places).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) / WIDTH + eps)
    tl.store(y + places, row * scale * tl.load(weight + columns).to(tl.float32))


def run(x, weight, eps, y):
    kernel[(x.shape[0],)](x, weight, y, eps, x.shape[1])
