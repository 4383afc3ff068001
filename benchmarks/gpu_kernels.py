"""Real kernels in Triton, PyTorch, CuPy and OpenCL, in pairs that do one job."""

# mypy: disable-error-code="untyped-decorator"

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
import pyopencl as cl
import pyopencl.array
import torch
import triton
import triton.language as tl

Function = Callable[..., Any]


@dataclass(frozen=True)
class Pair:
    name: str
    library: str
    functions: dict[str, Function]
    inputs: Function
    reference: Function
    terms: int | None = None


@triton.jit
def _softmax(x: tl.tensor, y: tl.tensor, WIDTH: tl.constexpr) -> None:
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + places).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, powers / tl.sum(powers, 0))


@triton.jit
def _swish(x: tl.tensor, y: tl.tensor, BLOCK: tl.constexpr) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + places)
    tl.store(y + places, values * tl.sigmoid(values))


def softmax(x: Any) -> Any:
    y = torch.empty_like(x)
    _softmax[(x.shape[0],)](x, y, x.shape[1])
    return y


def swish(x: Any, block: int = 1024) -> Any:
    y = torch.empty_like(x)
    _swish[(x.numel() // block,)](x, y, block)
    return y


def torch_pairs() -> Iterator[Pair]:
    def normal(*shape: int, count: int = 1, dtype: Any = torch.float32) -> Function:
        return lambda rng: [torch.randn(shape, device="cuda", dtype=dtype) for _ in range(count)]

    def own(x: Any) -> Any:
        return x.softmax(1)

    silu, bf16 = torch.nn.functional.silu, torch.bfloat16
    both: dict[str, Function] = {"torch": own, "triton": softmax}
    yield Pair("softmax 4096×1024", "torch", both, normal(4096, 1024), own)
    yield Pair("softmax 4096², BF16", "torch", both, normal(4096, 4096, dtype=bf16), own)
    blocks: dict[str, Function] = {"block 128": lambda x: swish(x, 128), "block 1024": swish}
    yield Pair("Triton SiLU, 4M", "torch", blocks, normal(2**22), silu)
    fused: dict[str, Function] = {"two kernels": lambda x: x * x.sigmoid(), "triton": swish}
    yield Pair("SiLU, 16M", "torch", fused, normal(2**24), silu)
    sums: dict[str, Function] = {"sum": lambda x: x.sum(1), "cumsum": lambda x: x.cumsum(1)[:, -1]}
    yield Pair("row sums, 8192×256", "torch", sums, normal(8192, 256), sums["sum"])
    for n, dtype in (4096, bf16), (4096, torch.float32):
        products: dict[str, Function] = {
            "whole": torch.mm,
            "four bands": lambda a, b: torch.cat([band @ b for band in a.chunk(4)]),
        }
        inputs = normal(n, n, count=2, dtype=dtype)
        yield Pair(f"product {n}³, {dtype}", "torch", products, inputs, torch.mm, n)


def cupy_pairs() -> Iterator[Pair]:
    def uniform(n: int) -> Function:
        return lambda rng: cupy.random.random(n, dtype=np.float32) + 1

    fused = cupy.ElementwiseKernel("float32 x", "float32 y", "y = sqrtf(x * x + 1)", "hypotenuse")
    chain = cupy.ElementwiseKernel(
        "float32 x, int32 n", "float32 y", "y = x; for (int k = 0; k < n; k++) y = sqrtf(y * y)"
    )
    steps: dict[str, Function] = {"three kernels": lambda x: np.sqrt(x * x + 1), "fused": fused}
    yield Pair("hypotenuse, 4M", "cupy", steps, uniform(2**22), steps["three kernels"])
    for name, n, rounds in ("1M", 2**20, 20), ("4M", 2**22, 2000):
        chains: dict[str, Function] = {
            f"{k} steps": lambda x, k=k: chain(x, k) for k in (rounds, rounds * 6 // 5)
        }
        yield Pair(f"square roots, {name}", "cupy", chains, uniform(n), np.abs)


_SOURCE = """
kernel void scalar(global const float *x, global float *y, int rounds) {
  float value = fabs(x[get_global_id(0)]);
  for (int i = 0; i < rounds; i++) value = sqrt(value * value);
  y[get_global_id(0)] = value;
}
kernel void vector(global const float4 *x, global float4 *y, int rounds) {
  y[get_global_id(0)] = fabs(x[get_global_id(0)]);
}
"""


def opencl_pairs(queue: cl.CommandQueue) -> Iterator[Pair]:
    """Each function adds its kernel's event to its result, which is OpenCL's own profile."""
    program = cl.Program(queue.context, _SOURCE).build()

    def launcher(name: str, n: int, rounds: int) -> Function:
        kernel = cl.Kernel(program, name)
        y: Any = pyopencl.array.empty(queue, n, np.float32)
        kernel.set_scalar_arg_dtypes([None, None, np.int32])
        items = n // 4 if name == "vector" else n

        def launch(x: Any) -> Any:
            y.events[:] = [kernel(queue, (items,), (256,), x.data, y.data, rounds)]
            return y

        return launch

    def uniform(n: int) -> Function:
        return lambda rng: pyopencl.array.to_device(queue, 1 + rng.random(n, np.float32))

    copies = {name: launcher(name, 2**22, 0) for name in ("scalar", "vector")}
    yield Pair("copy, 4M", "opencl", copies, uniform(2**22), np.abs)
    for name, n, rounds in ("1M", 2**20, 50), ("2M", 2**21, 4000):
        chains = {f"{k} steps": launcher("scalar", n, k) for k in (rounds, rounds * 6 // 5)}
        yield Pair(f"square roots, {name}", "opencl", chains, uniform(n), np.abs)
