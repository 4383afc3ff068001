"""The microbenchmarks: arithmetic, memory bandwidth, copies to and from the host, and launches."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Skip
from provenbench.worker.backends.kernels import macro_options
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.worker.gate import memory
from provenbench.worker.gate.memory import cache_bound_bytes
from provenbench.workloads.matrix_units import hopper
from provenbench.workloads.probes import axes

Arrays = dict[str, NDArray[Any]]


class Microbenchmark:
    """A microbenchmark. `Probes` forwards the harness's calls to it."""

    counts: Mapping[str, int] = {}
    """The `flops`, `operations` or `bytes` of one call."""
    tolerance: float | None = None
    form = ""
    inputs: Callable[..., Mapping[str, NDArray[Any] | int]]
    reference: Callable[..., Arrays]
    run: Callable[..., None]

    def reset(self) -> None:
        """Prepare for the next call. This is not timed."""


class FastestForm(Microbenchmark):
    """Several forms of a kernel that do the same work. Which is fastest depends on the driver."""

    def __init__(self, device: Any, file: str) -> None:
        self._device, self._file = device, file
        self._forms: dict[str, tuple[Any, int, int]] = {}

    def _add(self, form: str, macros: Mapping[str, object], items: int, group_size: int) -> None:
        program = self._device.build(self._file, macro_options(macros))
        self._forms[form] = cl.Kernel(program, "probe"), items, group_size

    def _choose(self, *buffers: Any) -> None:
        """Time each form on these buffers, and keep the fastest as `_launch`."""
        launches = {}
        for form, (kernel, items, group_size) in self._forms.items():
            kernel.set_args(*buffers)
            launches[form] = self._device.launcher(kernel, items, group_size)
        best = dict.fromkeys(launches, float("inf"))
        for _ in range(4):  # the first launch of a form may still compile
            for form, launch in launches.items():
                start = time.perf_counter()
                launch()
                self._device.queue.finish()
                best[form] = min(best[form], time.perf_counter() - start)
        self.form = min(best, key=best.__getitem__)
        self._launch = launches[self.form]


SLOT, KINDS = 192, 4
"""Each work-item reads one of KINDS sets of SLOT values, so that the reference stays cheap."""
_PRIME = 10007

_DEPTHS = {"fp16": 64, "bf16": 64, "tf32": 32, "fp64": 16}
"""The number of elements in a row of 128 bytes, for each precision."""
_ROWS, _COLUMNS = 64, 128  # of a warpgroup's accumulators
_WARPGROUP, _GROUP = 128, 256  # the items in a warpgroup, and in a work-group


@dataclass(frozen=True)
class _Step:
    type: str
    code: str
    reference: Callable[..., NDArray[Any]]
    steps: int = 100
    count: int = 1
    """The operations in a step, without the addition or XOR that chains an integer step."""


def _special(x: NDArray[Any], a: float, b: float) -> NDArray[Any]:
    return np.asarray(x + a * (np.sin(x) + np.exp2(-x) + np.log2(x) + 1 / np.sqrt(x)))


_SPECIAL = "x+a*({0}sin(x)+{0}exp2(-x)+{0}log2(x)+{0}rsqrt(x))"
_STEPS = {
    # With a = 1 and b = ±1, the values stay whole numbers that even FP16 holds exactly.
    **{
        name: _Step(type_, "x*a+b", lambda x, a, b: x * a + b, 2000, 2)
        for name, type_ in (("fp32", "float"), ("fp64", "double"), ("fp16", "half"))
    },
    "int-multiply": _Step("uint", "(x*a)^b", lambda x, a, b: (x * a) ^ b, 1000),
    "int-divide": _Step("uint", "x+x/a+b", lambda x, a, b: x + x // a + b),
    "int-divide-constant": _Step("uint", f"x+x/{_PRIME}u+b", lambda x, a, b: x + x // _PRIME + b),
    "int-modulo": _Step("uint", "x+x%a+b", lambda x, a, b: x + x % a + b),
    "int-modulo-constant": _Step("uint", f"x+x%{_PRIME}u+b", lambda x, a, b: x + x % _PRIME + b),
    "int-modulo-rewritten": _Step("uint", "x+(x-x/a*a)+b", lambda x, a, b: x + x % a + b),
    "special-precise": _Step("float", _SPECIAL.format(""), _special, 20, 4),
    "special-native": _Step("float", _SPECIAL.format("native_"), _special, 20, 4),
}


class Arithmetic(FastestForm):
    """One kind of operation in long chains. Every step changes the answer, so a skip is caught."""

    def __init__(self, name: str, device: Any) -> None:
        if name in ("fp64", "fp16") and not device.info[name]:
            raise Skip(f"the device has no {name.upper()} arithmetic")
        super().__init__(device, "arithmetic.cl")
        step = self._step = _STEPS[name]
        is_serial = runs_items_in_turn(device.queue.device)
        # A CPU's threads may take milliseconds to wake, so the quick multiply-adds need more items
        # than the slow operations.
        needs_fewer_items = device.on_host and not name.startswith("fp")
        self._items = device.info["compute_units"] * (512 if needs_fewer_items else 2048)
        group = 1 if is_serial else min(256, device.queue.device.max_work_group_size)
        kind = "flops" if name.startswith("fp") else "operations"
        self.counts = {kind: self._items * SLOT * step.steps * step.count}
        # OpenCL does not bound the native functions' error. A skipped step would be an error of 5%.
        self.tolerance = 1e-3 if name == "special-native" else None
        macros = {"T": step.type, "STEP": step.code, "STEPS": step.steps}
        input_type = "uint" if step.type == "uint" else "float"
        macros |= {"SLOT": SLOT, "KINDS": KINDS, "GIVEN": input_type}
        macros[name.upper().replace("-", "_")] = 1
        macros["UNROLLED"] = (4 if is_serial else 40) if step.steps >= 1000 else 1
        forms = [(12, 8), (12, 16), (12, 4)] if is_serial else [(8, 1), (8, 2), (4, 4)]
        for chains, width in forms:
            layout = {"CHAINS": chains, "WIDTH": width}
            self._add(f"{chains}x{width}", macros | layout, self._items, group)

    def inputs(self, rng: Generator) -> Arrays:
        if self._step.type == "uint":
            values = rng.integers(0, 2**32, KINDS * SLOT, np.uint32)
            return {"values": values, "constants": rng.integers(2**9, 2**14, 2, np.uint32) * 2 + 1}
        if self._step.reference is _special:
            values = 1 + rng.random(KINDS * SLOT, np.float32)
            return {"values": values, "constants": np.array([1 / 32, 0], np.float32)}
        values = rng.integers(-40, 40, KINDS * SLOT).astype(np.float32)
        return {"values": values, "constants": np.array([1, rng.choice([-1, 1])], np.float32)}

    def reference(self, values: NDArray[Any], constants: NDArray[Any]) -> Arrays:
        for _ in range(self._step.steps):
            values = self._step.reference(values, *constants)
        sums = values.reshape(KINDS, SLOT).sum(axis=1, dtype=values.dtype)
        return {"sums": np.resize(sums, self._items)}

    def run(self, values: Any, constants: Any, sums: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(values.data, constants.data, sums.data)
        self._launch()


class MatrixUnits(FastestForm):
    """One product that is accumulated many times, with `mma` or with Hopper's `wgmma`."""

    def __init__(self, name: str, device: Any) -> None:
        capability = hopper.capability_of(device.queue.device)
        if capability < 80:
            raise Skip("it needs NVIDIA's matrix units, from compute capability 8.0 on")
        super().__init__(device, "matrix.cl")
        precision = name.removeprefix("matrix-")
        self._depth, self._steps = _DEPTHS[precision], 1000 if precision == "fp64" else 4000
        self._items = 2 * device.info["compute_units"] * _GROUP
        products = self._items // _WARPGROUP * self._steps
        self.counts = {"flops": 2 * _ROWS * _COLUMNS * self._depth * products}
        macros = {"TILE_N": _COLUMNS, "DEPTH": self._depth, "STEPS": self._steps, "ITEMS": _GROUP}
        macros |= {"CAPABILITY": capability, f"PRECISION_{precision.upper()}": 1}
        self._add("mma", macros, self._items, _GROUP)
        if capability == hopper.HOPPER and precision != "fp64":
            with contextlib.suppress(cl.Error):  # then `gemm` cannot use `wgmma` either
                program = hopper.build(device, Path(__file__).with_name("matrix.cl"), macros)
                self._forms["wgmma"] = cl.Kernel(program, "probe"), self._items, _GROUP

    def inputs(self, rng: Generator) -> Arrays:
        """Draw values of −1, 0 and 1, whose sums are exact in every format."""
        return {"operands": rng.integers(-1, 2, (_ROWS + 8, self._depth)).astype(np.float32)}

    def reference(self, operands: NDArray[Any]) -> Arrays:
        product = operands[:_ROWS] @ operands[_ROWS:].T
        # Lane 4g + t of warp w has rows 16w + g and 16w + g + 8, and columns 2t and 2t + 1.
        per_lane = product.reshape(4, 2, 8, 4, 2).sum(axis=(1, 4)).ravel()
        totals = self._steps * (_COLUMNS // 8) * per_lane + sum(range(_COLUMNS // 2))
        return {"totals": np.resize(totals, self._items)}

    def run(self, operands: Any, totals: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(operands.data, totals.data)
        self._launch()


TRANSFER_WORDS = 2**24
_SAMPLE = slice(2**14 - 1, None, 2**14)


def bytes_past_cache(device: Any) -> int:
    """Choose how much to read: eight times the cache, or at least four times a huge cache."""
    cache_bytes = cache_bound_bytes(device)
    wanted = max(2**27, min(8 * cache_bytes, 2**31), 4 * cache_bytes)
    size: int = min(wanted, 2**33, device.info["max_allocation_bytes"])
    if size < 4 * cache_bytes:
        raise Skip(
            f"its largest buffer, {size / 2**20:,.0f} MiB, is under four times the cache "
            f"({'' if device.cache_bytes else 'unknown; at most '}{cache_bytes / 2**20:,.0f} MiB), "
            "so the figure would not be the memory's"
        )
    return size


class ReadBandwidth(FastestForm):
    """A sum of words that are read from global or local memory."""

    def __init__(self, name: str, device: Any) -> None:
        super().__init__(device, "reading.cl")
        on_host, units = device.on_host, device.info["compute_units"]
        max_group_size = device.queue.device.max_work_group_size
        if name == "local-bandwidth":
            words, chunks, self._rounds = 4096, 1, 1024 if on_host else 256
            self._groups = units * (16 if on_host else 32)
        else:
            size = bytes_past_cache(device)
            memory.check_host_room(size // 4)
            words = 2**20 if on_host else 2**14
            chunks, self._rounds = size // (4 * words), 0
            self._groups = chunks * (1 if on_host else 8)  # long enough to dwarf the launch
        self.counts = {"bytes": 4 * words * self._groups * (self._rounds or 1)}
        # There are too many words to draw anew for each call, so `factor` is the only input.
        data = np.arange(words * chunks, dtype=np.uint32)
        data *= np.uint32(2654435761)
        data ^= np.uint32(0x5BD1E995)
        chunk_sums = data.reshape(chunks, words).sum(axis=1, dtype=np.uint32)
        self._sums = np.resize(chunk_sums, self._groups)
        self._words = cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
        if runs_items_in_turn(device.queue.device):
            forms = [(8, 1, 4), (16, 1, 8), (8, 1, 1)]
        else:
            forms = [(4, 256, 4), (4, 128, 4), (2, 256, 8)]
        for width, items, streams in forms:
            items = min(items, max_group_size)
            defined = {"WIDTH": width, "ITEMS": items, "STREAMS": streams, "WORDS": words}
            defined |= {"CHUNKS": chunks, "ROUNDS": self._rounds}
            self._add(f"{width}x{items}x{streams}", defined, self._groups * items, items)

    def inputs(self, rng: Generator) -> Arrays:
        return {"factor": rng.integers(0, 2**31, 1, np.uint32) * 2 + 1}

    def reference(self, factor: NDArray[Any]) -> Arrays:
        return {"sums": self._sums * factor * (self._rounds or 1)}

    def run(self, factor: Any, sums: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(self._words, factor.data, sums.data)
        self._launch()


def pinned_words(device: Any) -> NDArray[np.uint32]:
    """Allocate host memory for one transfer, which the device can reach without a staging copy."""
    pinned = cl.Buffer(device.context, cl.mem_flags.ALLOC_HOST_PTR, 4 * TRANSFER_WORDS)
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    mapped: Any = cl.enqueue_map_buffer(
        device.queue, pinned, access, 0, (TRANSFER_WORDS,), np.dtype("u4")
    )
    return mapped[0]  # type: ignore[no-any-return]


class _Transfer(Microbenchmark):
    def __init__(self, name: str, device: Any) -> None:
        self._queue, self.counts = device.queue, {"bytes": 4 * TRANSFER_WORDS}
        self._host = pinned_words(device)
        self._host[:] = np.arange(TRANSFER_WORDS, dtype=np.uint32)


class ToDevice(_Transfer):
    """A copy of 64 MiB to the device."""

    def inputs(self, rng: Generator) -> dict[str, int]:
        return {"stamp": int(rng.integers(2**32))}

    def reference(self, stamp: int) -> Arrays:
        arrived = np.arange(TRANSFER_WORDS, dtype=np.uint32)
        arrived[0] = stamp
        return {"arrived": arrived}

    def run(self, stamp: int, arrived: Any) -> None:
        self._host[0] = stamp
        cl.enqueue_copy(self._queue, arrived.data, self._host)


class ToHost(_Transfer):
    """A copy of 64 MiB to the host.

    The gate reads only the device's memory, so one word in 16,384 is copied back. That is 4 KiB,
    and is included in the time.
    """

    def inputs(self, rng: Generator) -> Arrays:
        return {"sent": rng.integers(0, 2**32, TRANSFER_WORDS, np.uint32)}

    def reference(self, sent: NDArray[Any]) -> Arrays:
        return {"some": sent[_SAMPLE]}

    def reset(self) -> None:
        self._host[_SAMPLE] = 0

    def run(self, sent: Any, some: Any) -> None:
        cl.enqueue_copy(self._queue, self._host, sent.data)
        cl.enqueue_copy(self._queue, some.data, self._host[_SAMPLE].copy())


class LaunchLatency(Microbenchmark):
    """A kernel of one work-item, launched and waited for."""

    def __init__(self, name: str, device: Any) -> None:
        source = "kernel void next(global const uint *x, global uint *y) { *y = *x + 1; }"
        self._kernel = cl.Kernel(device.build(source), "next")
        self._launch, self._bound = device.launcher(self._kernel, 1, 1), False

    def inputs(self, rng: Generator) -> Arrays:
        return {"x": rng.integers(0, 2**31, 1, np.uint32)}

    def reference(self, x: NDArray[Any]) -> Arrays:
        return {"y": x + 1}

    def run(self, x: Any, y: Any) -> None:
        if not self._bound:
            self._kernel.set_args(x.data, y.data)
            self._bound = True
        self._launch()


BY_PROBE: dict[str, Callable[..., Microbenchmark]] = dict.fromkeys(axes.ARITHMETIC, Arithmetic)
BY_PROBE |= dict.fromkeys(axes.MATRIX, MatrixUnits) | dict.fromkeys(axes.READING, ReadBandwidth)
BY_PROBE |= {"host-to-device": ToDevice, "device-to-host": ToHost, "launch-latency": LaunchLatency}
