"""The base of each check's load: work whose every result is compared with the right answer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from provenbench.model.axes import Value
from provenbench.model.measurement import Description
from provenbench.worker.backends.kernels import macro_options
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.worker.timing.clocks import Clock
from provenbench.workloads.checkup.faults import FaultLog

FOLDER = Path(__file__).parent


class Load:
    """One kind of work. A launch makes `repeats` calls, and a check reports the time of one."""

    counts: Description
    """The `flops`, `operations` or `bytes` of one call."""
    dtype: DTypeLike = np.uint32
    """The type of the checked values."""
    is_storage = False
    """Whether a wrong value points to memory or a link, and not to a compute unit."""
    names_units = True
    """Whether a value is checked by the compute unit that made it."""
    details: Mapping[str, Value] = {}
    can_repeat = False
    repeats = 1
    units: int | None = None
    """How many compute units are known to have taken part. `finish` sets it."""
    memory_bytes: int | None = None

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        """Prepare the check `name`, which has about `seconds` to run, or raise Skip."""
        self.name, self.device, self.log = name, device, FaultLog(device)
        self.clock: Clock = device.new_clock()
        self.is_serial = runs_items_in_turn(device.queue.device)
        self.group_size = 1 if self.is_serial else min(256, device.queue.device.max_work_group_size)

    def renew(self, rng: Generator) -> None:
        """Draw new operands. The device may be busy with the old ones meanwhile."""

    def launch(self) -> None:
        """Enqueue the timed work."""
        raise NotImplementedError

    def check(self) -> None:
        """Check the last launch outside the clock, if its kernels do not check themselves."""

    def finish(self, rng: Generator) -> None:
        """Check whatever the timed launches have not covered."""

    def wrong_values(self) -> str | None:
        """Say how many values were wrong, where, and in which bits."""
        if not (log := self.log).wrong:
            return None
        place = log.offsets() if self.is_storage else log.units() if self.names_units else None
        return f"{', '.join(filter(None, (log.frequency(), place)))}; {log.bits(self.dtype)}"

    def program(self, file: str, macros: Mapping[str, object]) -> cl.Program:
        options = macro_options({**self.log.macros, **macros})
        return self.device.build(FOLDER / file, options)  # type: ignore[no-any-return]

    def buffer(self, size_bytes: int) -> cl.Buffer:
        return cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, size_bytes)

    def write(self, buffer: cl.Buffer, values: NDArray[Any]) -> None:
        cl.enqueue_copy(self.device.queue, buffer, np.ascontiguousarray(values))

    def enqueue(self, kernel: cl.Kernel, groups: int, *arguments: Any) -> None:
        kernel.set_args(*arguments)
        sizes = (groups * self.group_size,), (self.group_size,)
        cl.enqueue_nd_range_kernel(self.device.queue, kernel, *sizes)
