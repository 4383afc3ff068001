"""Keeps a process-wide setting that one workload changes, such as a thread count, to that workload.

The other workloads, the reference and the caller keep the settings that they began with.
"""

import contextlib
import ctypes
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

_libc = ctypes.CDLL(None)
thread_pools = functools.cache(threadpoolctl.ThreadpoolController)
"""Finds the loaded BLAS and OpenMP libraries. That takes milliseconds, so it is cached."""

TORCH_FP32_SWITCHES = (
    ("generic", "all"),
    *((library, op) for library in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")),
)
"""From PyTorch 2.9, each of these allows TF32 or BF16 separately. "none" follows its parent."""
# PyTorch has a `_get_NAME` and a `_set_NAME` for each of these, unless it is too old.
_TORCH_FLAGS = (
    *("float32_matmul_precision", "cudnn_allow_tf32"),
    *("cudnn_enabled", "cudnn_benchmark", "cudnn_deterministic"),
    *("mkldnn_enabled", "mkldnn_deterministic", "deterministic_algorithms"),
    *("cublas_allow_fp16_reduced_precision_reduction", "cublas_allow_fp16_accumulation"),
    "cublas_allow_bf16_reduced_precision_reduction",
)
_TORCH_ATTENTION_KERNELS = "flash", "mem_efficient", "math", "cudnn"


class Setting(NamedTuple):
    read: Callable[[], object]
    write: Callable[[Any], object]


class Settings:
    """Holds each workload's values of some settings, and switches between them."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self._settings = list(settings)
        self._initial = self._read()
        self._by_owner: dict[int, list[object]] = {}
        self._owner: object = None

    def switch_to(self, owner: object) -> None:
        """Apply the values that `owner` last left, or the initial ones if it has not run yet."""
        if owner is not self._owner:
            self._apply(self._by_owner.get(id(owner), self._initial))
            self._owner = owner

    def restore(self) -> None:
        self._apply(self._initial)
        self._owner = None

    def _read(self) -> list[object]:
        return [setting.read() for setting in self._settings]

    def _apply(self, values: list[object]) -> None:
        current = self._read()
        if self._owner is not None:
            self._by_owner[id(self._owner)] = current
        if current != values:
            for setting, value in zip(self._settings, values, strict=True):
                # Read again, since writing one setting may have changed the next.
                if value is not None and setting.read() != value:
                    setting.write(value)


def process_settings() -> Iterator[Setting]:
    """Yield the settings of this process and of the libraries that it has loaded."""
    yield Setting(partial(os.sched_getaffinity, 0), partial(os.sched_setaffinity, 0))
    yield Setting(_FloatMode.read, lambda mode: _libc.fesetenv(mode.environment))
    yield Setting(np.geterr, lambda state: np.seterr(**state))
    yield Setting(gc.isenabled, lambda enabled: gc.enable() if enabled else gc.disable())
    if torch := sys.modules.get("torch"):
        yield from torch_settings(torch)
    for pool in thread_pools().lib_controllers:  # after PyTorch's threads, which also set OpenMP's
        yield Setting(pool.get_num_threads, pool.set_num_threads)


@dataclass
class _FloatMode:
    flushes_denormals: bool
    rounding: int
    environment: object = field(compare=False)
    """C's `fenv_t`. It also holds exception flags, which any arithmetic changes."""

    @classmethod
    def read(cls) -> "_FloatMode":
        _libc.fegetenv(environment := ctypes.create_string_buffer(64))
        return cls(sys.float_info.min / 2 == 0, _libc.fegetround(), environment)


def torch_settings(torch: Any) -> Iterator[Setting]:
    native = torch._C
    yield Setting(torch.get_num_threads, torch.set_num_threads)
    yield Setting(torch.is_grad_enabled, torch.set_grad_enabled)
    yield Setting(torch.get_default_dtype, torch.set_default_dtype)
    if context := getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None):
        # `get_default_device` says "cpu" where none is set, and setting that slows every operator.
        yield Setting(
            lambda: getattr(getattr(context, "device_context", None), "device", False),
            lambda device: torch.set_default_device(device or None),
        )
    names = [(f"_get_{flag}", f"_set_{flag}") for flag in _TORCH_FLAGS]
    names += [(f"_get_{k}_sdp_enabled", f"_set_sdp_use_{k}") for k in _TORCH_ATTENTION_KERNELS]
    for getter, setter in names:
        if hasattr(native, getter) and hasattr(native, setter):
            read, write = getattr(native, getter), getattr(native, setter)
            yield Setting(partial(_read_flag, read), partial(_write_flag, write))
    for switch in TORCH_FP32_SWITCHES if hasattr(native, "_get_fp32_precision_getter") else ():
        yield Setting(
            partial(native._get_fp32_precision_getter, *switch),
            partial(native._set_fp32_precision_setter, *switch),
        )


def _read_flag(read: Callable[[], object]) -> object:
    try:
        return read()
    except RuntimeError:  # an older TF32 flag has no value once a newer switch contradicts it
        return None


def _write_flag(write: Callable[..., object], value: object) -> None:
    write(*(value if isinstance(value, tuple) else [value]))


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit every BLAS to one thread, for a small reference.

    A BLAS's threads spin for a tenth of a second after they start or work, and must be waited out
    before anything is timed.
    """
    pools = [pool for pool in thread_pools().lib_controllers if pool.user_api == "blas"]
    with contextlib.ExitStack() as undo:
        for pool in pools:
            if (count := pool.get_num_threads()) != 1:
                set_threads = _setter_of(pool)
                set_threads(1)
                undo.callback(set_threads, count)
        yield


def _setter_of(pool: Any) -> Callable[[int], object]:
    """Return a function that sets a BLAS's number of threads, and starts none.

    A fork stops OpenBLAS's threads, and its own setter would start them all again. A reference may
    run between any two timed calls, so the number is then written to OpenBLAS's variable.
    """
    library = pool.dynlib
    has_variables = hasattr(library, "blas_cpu_number") and hasattr(library, "blas_server_avail")
    is_openblas = has_variables and pool.threading_layer == "pthreads"
    if is_openblas and not ctypes.c_int.in_dll(library, "blas_server_avail").value:
        return partial(setattr, ctypes.c_int.in_dll(library, "blas_cpu_number"), "value")
    return partial(pool.set_num_threads)
