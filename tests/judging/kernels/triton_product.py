"""A product in Triton that sums in plain order, for a problem that is A times B."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, c, m, n, k, PRECISION: tl.constexpr, TILE: tl.constexpr):
    rows, columns = (
        tl.program_id(0) * TILE + tl.arange(0, TILE),
        tl.program_id(1) * TILE + tl.arange(0, TILE),
    )
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        terms = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * k + terms, (rows[:, None] < m) & (terms < k), 0)
        right = tl.load(b + terms[:, None] * n + columns, (terms[:, None] < k) & (columns < n), 0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(c + rows[:, None] * n + columns, total, (rows[:, None] < m) & (columns < n))


class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.precision = "ieee"

    def forward(self, a, b):
        (m, k), n = a.shape, b.shape[1]
        c = a.new_empty(m, n)
        product[triton.cdiv(m, 64), triton.cdiv(n, 64)](a, b, c, m, n, k, self.precision, 64)
        return c
