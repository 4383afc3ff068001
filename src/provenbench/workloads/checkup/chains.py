"""The loads of the ordinary arithmetic units: FP32, FP64, integers and special functions."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator

from provenbench.model.workload import Skip, Wrong
from provenbench.workloads.checkup import chain_tables
from provenbench.workloads.checkup.chain_tables import CHAINS, COLUMNS, SPECIAL_STEPS, STEPS, Table
from provenbench.workloads.checkup.coverage import cover_every_unit
from provenbench.workloads.checkup.load import Load
from provenbench.workloads.gemm.builtin import limits_of

_INTEGER_OPERATIONS = 6
"""A step's multiplication, two additions, XOR, AND and shift."""
_SPECIAL_ULPS = 8192
"""OpenCL's loosest bound on a function's error, in units in the last place."""


class Chains(Load):
    """Runs chains.cl on the tables that a subclass draws."""

    can_repeat = True
    steps = STEPS

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        word_bytes, units = np.dtype(self.dtype).itemsize, device.info["compute_units"]
        vector_bytes = limits_of(device.queue.device).vector_bytes
        width = vector_bytes // word_bytes if self.is_serial else 1
        # Every launch covers all of the table's columns, and many groups share each unit.
        groups = max(units * (64 if self.is_serial else 24), COLUMNS // width // self.group_size)
        self._groups, self._values = groups, groups * self.group_size * width * CHAINS
        unrolled = 1 if name == "special" else CHAINS * (1 if self.is_serial else 8)
        macros = {kind.upper(): int(kind == name) for kind in ("fp64", "integer", "special")}
        macros |= {"CHAINS": CHAINS, "COLUMNS": COLUMNS, "WIDTH": width}
        macros |= {"STEPS": self.steps, "UNROLLED": unrolled}
        self._kernel = cl.Kernel(self.program("chains.cl", macros), "chains")
        self._table = self.buffer(4 * CHAINS * COLUMNS * word_bytes)
        self._launches = 0

    def launch(self) -> None:
        self._run(self.repeats, None)
        self.log.checked += self.repeats * self._values

    def finish(self, rng: Generator) -> None:
        self.repeats = 1
        self.units = cover_every_unit(self)

    def _run(self, repeats: int, ends: cl.Buffer | None) -> None:
        """Launch the kernel. Each launch deals the table's columns to other work-items."""
        self._launches += 1
        first_group = np.uint32(3 * self._launches % COLUMNS)
        arguments = self._table, first_group, np.int32(repeats), np.uint32(1), ends
        self.enqueue(self._kernel, self._groups, *arguments, self.log.buffer)


class Floats(Chains):
    def __init__(self, name: str, device: Any, seconds: float) -> None:
        if name == "fp64" and not device.info["fp64"]:
            raise Skip("the device has no FP64 arithmetic")
        self.dtype = np.float64 if name == "fp64" else np.float32
        super().__init__(name, device, seconds)
        self.counts = {"flops": 2 * self._values * self.steps}

    def renew(self, rng: Generator) -> None:
        self.write(self._table, chain_tables.float_table(rng, self.dtype))

    def finish(self, rng: Generator) -> None:
        """Check subnormal values too. They are not timed, since some CPUs are slow on them."""
        super().finish(rng)
        opencl = self.device.queue.device
        features = opencl.double_fp_config if self.name == "fp64" else opencl.single_fp_config
        if features & cl.device_fp_config.DENORM:
            self.write(self._table, chain_tables.float_table(rng, self.dtype, subnormal=True))
            self.launch()


class Integers(Chains):
    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        self.counts = {"operations": _INTEGER_OPERATIONS * self._values * self.steps}

    def renew(self, rng: Generator) -> None:
        self.write(self._table, chain_tables.integer_table(rng))


class SpecialFunctions(Chains):
    """No answer is exact here, so every repeat must have the bits of the device's first answers."""

    steps = SPECIAL_STEPS

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        self.counts = {"operations": self._values * self.steps}
        self._ends = self.buffer(4 * CHAINS * COLUMNS)

    def renew(self, rng: Generator) -> None:
        self.write(self._table, table := chain_tables.special_table(rng))
        # With the majority of three answers, a faulty unit does not put the blame on the others.
        ends = np.sort([self._first_answers() for _ in range(3)], axis=0)[1]
        # The host's answers catch a gross fault that repeats identically on every unit.
        ulps = np.abs((ends - table[-1]).view(np.int32).astype(int)).max() / self.steps
        if ulps > _SPECIAL_ULPS:
            raise Wrong(
                f"a special function's values are {ulps:,.0f} units in the last place from the "
                f"right ones on average, where {_SPECIAL_ULPS:,} are allowed"
            )
        table[-1] = ends
        self.write(self._table, table)

    def _first_answers(self) -> Table:
        self._run(1, self._ends)
        ends = np.empty((CHAINS, COLUMNS), np.uint32)
        cl.enqueue_copy(self.device.queue, ends, self._ends)
        return ends
