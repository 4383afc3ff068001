"""Each kind of problem as oneDNN's primitives, with its inputs and its reference in numpy."""

import itertools
import math
from collections.abc import Callable
from ctypes import byref, c_float, c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench.model.workload import Skip
from provenbench.workloads import arrays
from provenbench.workloads.arrays import Array, checked_product
from provenbench.workloads.onednn.axes import Convolution, InnerProduct, Matmul, Recurrent
from provenbench.workloads.onednn.dnnl import BACKWARD, INFERENCE, TRAINING, Library, Pipeline, dims

_OPERANDS = "src", "weights", "bias", "dst"
_TYPES = {
    "fp32": ("float32",) * 4,
    "u8s8f32": ("uint8", "int8", "float32", "float32"),
    "bf16": ("bf16", "bf16", "float32", "bf16"),
}
_DIRECT_CONVOLUTION, _DIRECT_DECONVOLUTION = 1, 10


class Layer:
    """A single forward primitive: an inner product, a matmul or a (de)convolution."""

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


SEQUENCES = 8
_TANH, _LEFT_TO_RIGHT, _BOTH_WAYS, _OVERWRITE_GRADIENTS = 33, 1, 3, 1
_SCALE, _SHIFT = 127.0, 128.0  # these quantise an activation to 8 bits
# The operands in the order that oneDNN takes them. The two gaps are the LSTM's unused weights.
_ORDER = "src src_iter src_iter_c weights weights_iter - - bias dst dst_iter dst_iter_c"

Backward = Callable[[Array, Array], tuple[Array, Array, Array, Array]]
"""A cell's backward step, which takes the gradients of h and c.

It returns the gradients of the input's gates, of the hidden state's gates, of the previous h by the
direct path, and of the previous c.
"""
Cell = Callable[[Array, Array, Array, Array], tuple[Array, Array, Backward]]


class Network:
    """A recurrent problem. Gates are in oneDNN's order.

    A batch repeats a few distinct sequences, each copy with a different factor on its gradient.
    Gradients are linear in that factor, so a reference for the few sequences checks every element.
    """

    def __init__(self, problem: Recurrent, precision: str) -> None:
        p = self._problem = problem
        self._precision, self._quantised = precision, precision == "u8s8f32"
        if self._quantised and p.training:
            raise Skip("oneDNN has no 8-bit training")
        if self._quantised and p.cell != "lstm":
            raise Skip("oneDNN has 8-bit recurrent networks only for inference, and not this cell")
        state = 1, p.directions, p.batch, p.hidden
        shapes = {
            "src": (p.steps, p.batch, p.inputs),
            "weights": (1, p.directions, p.inputs, p.gates, p.hidden),
            "weights_iter": (1, p.directions, p.hidden, p.gates, p.hidden),
            "bias": (1, p.directions, p.gates + (p.cell == "lbr_gru"), p.hidden),
            "dst": (p.steps, p.batch, p.directions * p.hidden),
        }
        shapes |= dict.fromkeys(("src_iter", "dst_iter"), state)
        if p.cell == "lstm":
            shapes |= dict.fromkeys(("src_iter_c", "dst_iter_c"), state)
        self.shapes = shapes | {f"diff_{name}": s for name, s in shapes.items() if p.training}
        # A weight's gradient sums over all steps and the batch.
        self.terms = max(p.inputs + p.hidden, p.steps * p.batch if p.training else 0)
        # Every step rounds a narrow state: BF16 by up to 2⁻⁹ of its value, and 8 bits by 2⁻⁸.
        self.tolerance = {"fp32": None, "bf16": 2**-4, "u8s8f32": 2**-3}[precision]
        self._weight_scale = 2.0 ** round(math.log2(64 * p.hidden**0.5))

    def pipeline(self, library: Library) -> Pipeline:
        p, attribute = self._problem, None
        if self._quantised:
            attribute = library.create("primitive_attr_create")
            data = c_float(_SCALE), c_float(_SHIFT)
            library.call("primitive_attr_set_rnn_data_qparams", attribute, *data)
            scale = byref(c_float(self._weight_scale))
            library.call("primitive_attr_set_rnn_weights_qparams", attribute, c_int64(1), 0, scale)
        plain = [name for name in self.shapes if not name.startswith("diff_")]
        forward = self._descriptor(library, TRAINING if p.training else INFERENCE, attribute)
        if not p.training:
            return Pipeline(library, [(forward, plain)], attribute)
        backward = self._descriptor(library, BACKWARD, forward, None)
        steps = [(forward, [*plain, "workspace"]), (backward, [*self.shapes, "workspace"])]
        return Pipeline(library, steps, None)

    def _descriptor(self, library: Library, kind: int, *last: c_void_p | None) -> c_void_p:
        p, backward = self._problem, kind == BACKWARD
        names = [n for n in _ORDER.split() if p.cell == "lstm" or n in self.shapes]
        names += [f"diff_{name}" for name in names if backward]
        layouts = [
            library.any_layout(self.shapes[n], self._type(n)) if n in self.shapes else None
            for n in names
        ]
        direction = _BOTH_WAYS if p.directions == 2 else _LEFT_TO_RIGHT
        pass_name, flags = ("backward", _OVERWRITE_GRADIENTS) if backward else ("forward", 0)
        arguments: list[Any] = [direction, *layouts, flags]
        if p.cell == "vanilla_rnn":  # it also takes an activation, with its alpha and beta
            arguments = [_TANH, *arguments, c_float(0), c_float(0)]
        return library.describe(f"{p.cell}_{pass_name}", kind, *arguments, *last)

    def _type(self, name: str) -> str:
        if self._precision == "fp32" or name.startswith("diff_") or name.endswith(("bias", "_c")):
            return "float32"
        if not self._quantised:
            return "bf16"
        return "int8" if name.startswith("weights") else "uint8" if name == "src" else "float32"

    def inputs(self, rng: Generator) -> dict[str, Array]:
        p, drawn = self._problem, {}
        which = rng.permutation(np.arange(p.batch) % SEQUENCES)
        for name, shape in self.shapes.items():
            if name.startswith(("weights", "bias")):
                drawn[name] = uniform(rng, shape, p.hidden**-0.5, self._precision)
            elif name.startswith("src") or name == "diff_dst":
                distinct = uniform(rng, (*shape[:-2], SEQUENCES, shape[-1]), 1, self._precision)
                drawn[name] = np.ascontiguousarray(distinct[..., which, :])
            elif name.startswith("diff_dst_iter"):  # the loss depends on the outputs alone
                drawn[name] = np.zeros(shape, np.float32)
        if self._quantised:
            for name in ("weights", "weights_iter"):
                integers = narrow_weights(rng, self.shapes[name])
                drawn[name] = integers / np.float32(self._weight_scale)
            drawn["src"] = np.rint(drawn["src"] * _SCALE + _SHIFT).astype(np.uint8)
        factors = rng.choice(np.array([0.25, 0.5, 1, 2], np.float32), p.batch)
        if p.training:
            drawn["diff_dst"] *= factors[:, None]
        return drawn | {"which": which, "factors": factors}

    def reference(self, which: Array, factors: Array, **inputs: Array) -> dict[str, Array]:
        p, first = self._problem, np.unique(which, return_index=True)[1]
        x = inputs["src"][:, first]
        x = (x - _SHIFT) / _SCALE if self._quantised else x
        by_direction: dict[str, list[Array]] = {}
        for way, order in enumerate((slice(None), slice(None, None, -1))[: p.directions]):
            h = inputs["src_iter"][0, way, first]
            c = inputs.get("src_iter_c", inputs["src_iter"])[0, way, first]
            weights = inputs["weights"][0, way], inputs["weights_iter"][0, way]
            run = Pass(CELLS[p.cell], x[order], h, c, weights, inputs["bias"][0, way])
            states = run.outputs
            results = {"dst": states[order], "dst_iter": states[-1], "dst_iter_c": run.last_c}
            if p.training:
                d_dst = inputs["diff_dst"][order, first, way * p.hidden : (way + 1) * p.hidden]
                results |= run.gradients(d_dst / factors[first, None], np.bincount(which, factors))
                results["diff_src"] = results["diff_src"][order]
            for name in results.keys() & self.shapes.keys():
                by_direction.setdefault(name, []).append(results[name])
        return {
            name: self._expand_to_batch(name, ways, which, factors)
            for name, ways in sorted(by_direction.items())
        }

    def _expand_to_batch(self, name: str, ways: list[Array], which: Array, factors: Array) -> Array:
        """Join the directions, and give each member of the batch its sequence's result."""
        joined = np.concatenate(ways, -1) if name == "dst" else np.array(ways)[None]
        joined = joined.sum((0, 1)) if name == "diff_src" else joined
        if name.startswith(("diff_weights", "diff_bias")):
            return joined
        spread = np.take(joined, which, -2)
        return spread * factors[:, None] if name.startswith("diff_") else spread


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _vanilla(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Backward]:
    new = np.tanh(from_x + from_h)[:, 0]

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        gates = (dh * (1 - new**2))[:, None]
        return gates, gates, 0 * dh, dc

    return new, c, backward


def _lstm(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Backward]:
    sums = (from_x + from_h).swapaxes(0, 1)
    i, f, g, o = _sigmoid(sums[0]), _sigmoid(sums[1]), np.tanh(sums[2]), _sigmoid(sums[3])
    squashed = np.tanh(new := f * c + i * g)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        dc = dc + dh * o * (1 - squashed**2)
        parts = dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g**2)
        gates = np.stack([*parts, dh * squashed * o * (1 - o)], 1)
        return gates, gates, 0 * dh, dc * f

    return o * squashed, new, backward


def _lbr_gru(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Backward]:
    u, r = (_sigmoid(from_x[:, gate] + from_h[:, gate]) for gate in (0, 1))
    o = np.tanh(from_x[:, 2] + r * from_h[:, 2])

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        do = dh * (1 - u) * (1 - o**2)
        du, dr = dh * (h - o) * u * (1 - u), do * from_h[:, 2] * r * (1 - r)
        return np.stack([du, dr, do], 1), np.stack([du, dr, do * r], 1), dh * u, dc

    return u * h + (1 - u) * o, c, backward


CELLS: dict[str, Cell] = {"vanilla_rnn": _vanilla, "lstm": _lstm, "lbr_gru": _lbr_gru}


class Pass:
    """A forward pass in one direction, which keeps what `gradients` needs.

    `x` is steps × batch × inputs, and weights are inputs × gates × hidden.
    """

    def __init__(
        self, cell: Cell, x: Array, h: Array, c: Array, weights: tuple[Array, Array], bias: Array
    ) -> None:
        self._x, self._weights, gates = x, weights, weights[0].shape[1]
        from_x = np.tensordot(x, weights[0], 1) + bias[:gates]
        self._has_extra_bias = len(bias) > gates  # the GRU has one inside its reset gate
        self._backwards, states = [], [h]
        for step in from_x:
            from_h = np.tensordot(h, weights[1], 1)
            if self._has_extra_bias:
                from_h[:, -1] += bias[-1]
            h, c, backward = cell(step, from_h, h, c)
            states.append(h)
            self._backwards.append(backward)
        self._before, self.outputs, self.last_c = np.array(states[:-1]), np.array(states[1:]), c

    def gradients(self, d_outputs: Array, copies: Array) -> dict[str, Array]:
        """Run the backward pass. Each sequence counts `copies` times in the weights' gradients."""
        dh, dc = np.zeros((2, *self.last_c.shape))
        flat = [weights.reshape(len(weights), -1).T for weights in self._weights]
        gate_gradients = []
        for backward, d_output in zip(reversed(self._backwards), d_outputs[::-1], strict=True):
            d_x_gates, d_h_gates, direct, dc = backward(dh + d_output, dc)
            dh = d_h_gates.reshape(len(d_h_gates), -1) @ flat[1] + direct
            gate_gradients.append((d_x_gates, d_h_gates))
        d_x_gates, d_h_gates = map(np.array, zip(*reversed(gate_gradients), strict=True))
        diff_src = np.tensordot(d_x_gates.reshape(*d_x_gates.shape[:2], -1), flat[0], 1)
        d_x_gates, d_h_gates = (gates * copies[:, None, None] for gates in (d_x_gates, d_h_gates))
        extra_bias = d_h_gates[:, :, -1:].sum((0, 1))[: self._has_extra_bias]
        return {
            "diff_src": diff_src,
            "diff_src_iter": dh,
            "diff_src_iter_c": dc,
            "diff_weights": np.tensordot(self._x, d_x_gates, ((0, 1), (0, 1))),
            "diff_weights_iter": np.tensordot(self._before, d_h_gates, ((0, 1), (0, 1))),
            "diff_bias": np.concatenate([d_x_gates.sum((0, 1)), extra_bias]),
        }
