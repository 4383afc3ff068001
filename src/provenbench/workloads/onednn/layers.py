"""The problems of a single forward primitive: inner product, matmul and (de)convolution."""

import itertools
import math

import numpy as np
from numpy.random import Generator

from provenbench.workloads import arrays
from provenbench.workloads.arrays import Array, checked_product
from provenbench.workloads.onednn.axes import Convolution, InnerProduct, Matmul
from provenbench.workloads.onednn.dnnl import TRAINING, Library, Pipeline, dims

_OPERANDS = "src", "weights", "bias", "dst"
_TYPES = {
    "fp32": ("float32",) * 4,
    "u8s8f32": ("uint8", "int8", "float32", "float32"),
    "bf16": ("bf16", "bf16", "float32", "bf16"),
}
_DIRECT_CONVOLUTION, _DIRECT_DECONVOLUTION = 1, 10


class Layer:
    """A problem of one primitive, with its inputs and reference."""

    def __init__(self, problem: InnerProduct | Matmul | Convolution, precision: str) -> None:
        self._problem, self._precision = problem, precision
        shapes = zip(_OPERANDS, _shapes(problem), strict=True)
        self.shapes = {name: shape for name, shape in shapes if shape}
        weights = self.shapes["weights"]
        self.terms = (
            weights[1] if isinstance(problem, Matmul) else math.prod(weights) // problem.outputs
        )
        # 8-bit integers are exact. BF16 rounds only the result, by at most 2⁻⁸ of its value.
        self.tolerance = {"fp32": None, "u8s8f32": 0.0, "bf16": 2**-7}[precision]

    def pipeline(self, library: Library) -> Pipeline:
        problem, shapes = self._problem, self.shapes
        kinds = zip(_OPERANDS, _TYPES[self._precision], strict=True)
        layouts = [library.any_layout(shapes[n], k) if n in shapes else None for n, k in kinds]
        arguments: list[object]
        # benchdnn's FWD_B is the forward pass of training.
        if isinstance(problem, Matmul):
            name, arguments = "matmul", [*layouts]
        elif isinstance(problem, InnerProduct):
            name, arguments = "inner_product_forward", [TRAINING, *layouts]
        else:
            name = "deconvolution_forward" if problem.transposed else "convolution_forward"
            algorithm = _DIRECT_DECONVOLUTION if problem.transposed else _DIRECT_CONVOLUTION
            arguments = [TRAINING, algorithm, *layouts, *_geometry(problem)]
        descriptor = library.describe(name, *arguments, None)
        return Pipeline(library, [(descriptor, list(shapes))], None)

    def inputs(self, rng: Generator) -> dict[str, Array]:
        shapes = {name: shape for name, shape in self.shapes.items() if name != "dst"}
        if self._precision != "u8s8f32":
            return {name: uniform(rng, shape, 1, self._precision) for name, shape in shapes.items()}
        drawn = {name: narrow_weights(rng, shape) for name, shape in shapes.items()}
        drawn["src"] = (drawn["src"] + 64).view(np.uint8)
        return {name: v.astype(np.float32) if name == "bias" else v for name, v in drawn.items()}

    def reference(self, src: Array, weights: Array, bias: Array | None = None) -> dict[str, Array]:
        problem = self._problem
        src, weights = (array.astype(np.float64, copy=False) for array in (src, weights))
        if isinstance(problem, Matmul) or bias is None:
            return {"dst": checked_product(src, weights)}
        if isinstance(problem, InnerProduct):
            rows, columns = src.reshape(len(src), -1), weights.reshape(len(weights), -1).T
            return {"dst": checked_product(rows, columns) + bias}
        return {"dst": _convolved(problem, src, weights, bias)}


def _shapes(p: InnerProduct | Matmul | Convolution) -> list[tuple[int, ...]]:
    if isinstance(p, Matmul):
        return [(p.batch, p.m, p.k), (p.batch, p.k, p.n), (), (p.batch, p.m, p.n)]
    if isinstance(p, InnerProduct):
        src, weights = ((rows, p.channels, *p.space) for rows in (p.batch, p.outputs))
        return [src, weights, (p.outputs,), (p.batch, p.outputs)]
    weights = p.outputs // p.groups, p.channels // p.groups, *[p.kernel] * len(p.source)
    weights = (p.groups, *weights) if p.groups > 1 else weights
    src, dst = (p.batch, p.channels, *p.source), (p.batch, p.outputs, *p.result)
    return [src, weights, (p.outputs,), dst]


def _geometry(p: Convolution) -> list[object]:
    extent = (p.kernel - 1) * (p.dilation + 1) + 1
    right = [(narrow - 1) * p.stride + extent - wide - p.padding for narrow, wide in p.sides()]
    left = (dims([value] * len(right)) for value in (p.stride, p.dilation, p.padding))
    return [*left, dims(right)]


def _convolved(p: Convolution, src: Array, weights: Array, bias: Array) -> Array:
    """Convolve tap by tap with the channels last, so that each tap is one matrix product."""
    rank = len(p.source)
    src = np.moveaxis(src, 1, -1).reshape(p.batch, *p.source, p.groups, -1)
    weights = weights.reshape(p.groups, p.outputs // p.groups, -1, *[p.kernel] * rank)
    dst = np.zeros((p.batch, *p.result, p.groups, p.outputs // p.groups))
    for taps, group in itertools.product(np.ndindex(*[p.kernel] * rank), range(p.groups)):
        reaches = [p.reach(*side, tap) for side, tap in zip(p.sides(), taps, strict=True)]
        if all(narrow for narrow, _ in reaches):
            narrow = [slice(r.start, r.stop, r.step) for r, _ in reaches]
            wide = [slice(r.start, r.stop, r.step) for _, r in reaches]
            read, written = (narrow, wide) if p.transposed else (wide, narrow)
            matrix, window = weights[group][(..., *taps)], src[..., group, :][(slice(None), *read)]
            dst[..., group, :][(slice(None), *written)] += np.tensordot(window, matrix, (-1, 1))
    return np.moveaxis(dst.reshape(p.batch, *p.result, -1) + bias, -1, 1)


def uniform(rng: Generator, shape: tuple[int, ...], limit: float, precision: str) -> Array:
    """Draw float32 values. For BF16, clear the bits that the conversion would round away."""
    values = arrays.uniform(rng, shape, limit, np.float32)
    if precision == "bf16":
        values.view(np.uint32)[...] &= 0xFFFF0000
    return values


def narrow_weights(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Draw weights within ±64, since without VNNI, 16-bit sums of two products could saturate."""
    return rng.integers(-64, 64, shape, np.int8)
