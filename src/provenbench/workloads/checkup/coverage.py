"""Makes sure that a load has run on every compute unit of a GPU, or on every core of a CPU."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from provenbench.model.workload import Unavailable
from provenbench.workloads.checkup.load import Load


def cover_every_unit(load: Load) -> int | None:
    """Return how many units have run the load, or None if the driver does not tell."""
    if load.device.on_host:
        return _run_on_each_core(load)
    load.log.collect()
    seen, units = len(load.log.units_seen), load.device.info["compute_units"]
    if 0 < seen < units and not load.log.wrong:
        raise Unavailable(f"the work reached only {seen} of the {units} compute units")
    return seen or None


def _run_on_each_core(load: Load) -> int:
    """Launch once on each core, since a CPU's driver chooses its threads and may leave some out."""
    cores = sorted(os.sched_getaffinity(0))
    for core in cores:
        load.log.collect(next_core=core)
        with _all_threads_on(core):
            load.launch()
            load.device.wait()
    load.log.collect()
    return len(cores)


@contextlib.contextmanager
def _all_threads_on(core: int) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        for thread in (int(path.name) for path in Path("/proc/self/task").iterdir()):
            restore.callback(_move, thread, _move(thread, {core}))
        yield


def _move(thread: int, cores: set[int]) -> set[int]:
    """Let a thread run on some cores, and return the cores that it had."""
    with contextlib.suppress(ProcessLookupError):  # the thread has ended
        before = os.sched_getaffinity(thread)
        os.sched_setaffinity(thread, cores)
        return before
    return cores
