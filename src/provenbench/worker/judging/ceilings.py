"""The least time that a problem's operations and bytes allow on this device.

The operations are those of the reference's matrix products, convolutions and attention. The bytes
are its inputs and weights, each read once, and its outputs, written once. The device's rates are
the best that PyTorch's own product, copy, fill and sum reach here.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch.utils.flop_counter import flop_registry

from provenbench.model.precisions import is_half_precision
from provenbench.worker.backends.torch import Device
from provenbench.worker.judging.answers import whole_device
from provenbench.worker.pytorch import tf32
from provenbench.worker.pytorch.operators import QuickDispatchMode, tensors_in
from provenbench.worker.pytorch.precisions import TORCH_TYPES

_GATHERING = {"embedding", "_embedding_bag", "index", "index_select", "gather", "take"}
"""These operators read only as much of their first argument as they return."""
_LONG_ENOUGH_MS, _LARGEST_SIDE = 2, 8192
_LEAST_BYTES, _MOST_BYTES = 2**20, 2**30
_PAST_LATENCY_BYTES = {"cpu": 2**24, "cuda": 2**28}


class Work(NamedTuple):
    flops: float
    bytes: int


class Counting(QuickDispatchMode):
    """Counts a call's operations, and the bytes that it reads of tensors that it did not make."""

    def __init__(self) -> None:
        super().__init__()
        self._flops = 0.0
        self._made: set[int] = set()
        self._read: dict[int, int] = {}

    def __torch_dispatch__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        named = named or {}
        result = function(*given, **named)
        if function.is_view:
            return result
        if count := flop_registry.get(function.overloadpacket):
            by_name = dict(zip((a.name for a in function._schema.arguments), given, strict=False))
            share = 0.5 if (by_name | named).get("is_causal") else 1
            self._flops += share * count(*given, **named, out_val=result)
        results, name = tensors_in(result), function.overloadpacket.__name__
        for index, tensor in enumerate(
            [] if name.endswith("_like") else tensors_in((given, named))
        ):
            storage = tensor.untyped_storage()
            if (address := storage.data_ptr()) not in self._made:
                size = results[0].nbytes if name in _GATHERING and not index else tensor.nbytes
                self._read[address] = min(storage.nbytes(), self._read.get(address, 0) + size)
        self._made |= {tensor.untyped_storage().data_ptr() for tensor in results}
        return result

    def work(self, operands: Iterable[Any], outputs: Iterable[Any]) -> Work:
        """Return the call's work. Of the tensors that it read, only the `operands` count."""
        addresses = {tensor.untyped_storage().data_ptr() for tensor in operands}
        written = (t.nbytes for t in outputs if t.untyped_storage().data_ptr() in self._made)
        return Work(self._flops, sum(self._read.get(at, 0) for at in addresses) + sum(written))


def least_ms(work: Work, precision: str, backend: Device) -> float:
    """On a busy CPU, threads wait for each other, and a single thread shows the better rate."""
    alone_ms = [_least_ms(work, precision, backend)] if backend.on_host else []
    with whole_device(backend.place):
        return min([*alone_ms, _least_ms(work, precision, backend)])


def _least_ms(work: Work, precision: str, backend: Device) -> float:
    """Return the longer of the times that the arithmetic and the memory need at least."""
    place = backend, torch.get_num_threads()  # the rates are measured once for each
    formats = (
        {precision, "fp32"} if is_half_precision(precision) and backend.on_host else {precision}
    )
    for_flops = work.flops and work.flops / max(_flops_per_ms(p, *place) for p in formats)
    # A cache is faster than memory, so no size counts that is smaller than the call's own bytes.
    least = min(max(_LEAST_BYTES, 2 ** max(0, work.bytes.bit_length() - 1)), _MOST_BYTES)
    most = max(least, _PAST_LATENCY_BYTES[backend.place.type])
    sizes = (least << shift for shift in range(most.bit_length()) if least << shift <= most)
    return max(for_flops, work.bytes / max(_bytes_per_ms(size, *place) for size in sizes))


@functools.cache
def _flops_per_ms(precision: str, backend: Device, threads: int) -> float:
    dtype, best, side = TORCH_TYPES["fp32" if precision == "tf32" else precision], 0.0, 64
    tf32.allow_tf32(precision == "tf32")
    while side <= _LARGEST_SIDE:
        a, b, c = (torch.ones(side, side, dtype=dtype, device=backend.place) for _ in range(3))
        call_ms = _best_ms(functools.partial(torch.mm, a, b.T, out=c), backend)
        best = max(best, 2 * side**3 / call_ms)
        side *= 2 if call_ms < _LONG_ENOUGH_MS else _LARGEST_SIDE
    tf32.allow_tf32(False)
    return best


@functools.cache
def _bytes_per_ms(size_bytes: int, backend: Device, threads: int) -> float:
    data = torch.ones(size_bytes // 4, dtype=torch.float32, device=backend.place)
    source, target = data.chunk(2)
    calls = functools.partial(target.copy_, source), data.zero_, data.sum
    return size_bytes / min(_best_ms(call, backend) for call in calls)


def _best_ms(call: Callable[[], object], backend: Device) -> float:
    """Time a call in a short queue of its like, so that a GPU never waits for a launch."""
    clock, repeats = backend.new_clock(), 1 if backend.on_host else 4
    readings = (clock.read(lambda: [call() for _ in range(repeats)], 0.1) for _ in range(3))
    return min(reading.device_ms or reading.wall_ms for reading in readings) / repeats
