"""Counts the instructions that a program and its children run in user space."""

import contextlib
import ctypes
import os
import platform
import shutil
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from provenbench.model.measurement import Counter
from provenbench.worker.supervision import callgrind
from provenbench.worker.supervision.children import Finished

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
INSTRUCTIONS = 0, 1
"""The type and the config of the hardware event, as in linux/perf_event.h."""
_DISABLED, _INHERIT, _NO_KERNEL, _NO_HYPERVISOR, _ON_EXEC = 1, 2, 32, 64, 4096
_WITH_TIMES, _CLOSE_ON_EXEC = 3, 8


def best_counter() -> Counter | None:
    """Return the hardware's counter where the kernel allows it, or else Valgrind if it is there."""
    # A counter on a CPU with two kinds of cores sees only one kind.
    is_mixed = Path("/sys/bus/event_source/devices/cpu_atom").exists()
    if not is_mixed and os.environ.get("PROVENBENCH_COUNTER") != "valgrind":
        with contextlib.suppress(OSError), _opened(INSTRUCTIONS):
            return "hardware"
    return "valgrind" if shutil.which("valgrind") else None


def counted(
    counter: Counter, run: Callable[[Sequence[str]], Finished], folder: Path
) -> tuple[Finished, int | None]:
    """Count the instructions of the program that `run` starts, after the words that it is given."""
    if counter == "hardware":
        return by_hardware(lambda: run(()))
    return callgrind.counted(run, folder)


def by_hardware(
    run: Callable[[], Finished], event: tuple[int, int] = INSTRUCTIONS
) -> tuple[Finished, int | None]:
    """Count for the programs that `run` starts. The count is None if the kernel paused it."""
    with _opened(event) as descriptor:
        done = run()
        count, enabled_ns, running_ns = struct.unpack("QQQ", os.read(descriptor, 24))
    return done, count if count and running_ns >= enabled_ns else None


@contextlib.contextmanager
def _opened(event: tuple[int, int]) -> Iterator[int]:
    """Open a counter that every child inherits, and that starts when the child runs a program."""
    flags = _DISABLED | _INHERIT | _NO_KERNEL | _NO_HYPERVISOR | _ON_EXEC
    attributes = struct.pack("IIQQQQQ16x", event[0], 64, event[1], 0, 0, _WITH_TIMES, flags)
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(
        ctypes.c_long(_PERF_EVENT_OPEN.get(platform.machine(), -1)),
        ctypes.create_string_buffer(attributes, 128),
        *map(ctypes.c_long, (0, -1, -1, _CLOSE_ON_EXEC)),
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "perf_event_open")
    try:
        yield descriptor
    finally:
        os.close(descriptor)
