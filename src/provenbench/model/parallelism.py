"""How many threads and ranks a case starts, and whether its machine has a core for each."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from provenbench.model.facts import Machine
from provenbench.model.numerals import counted

OVERSUBSCRIBED = "oversubscribed"
"""Marks a row whose case had more threads or ranks than cores."""
THREAD_VARIABLES = (
    *(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "GOTO", "MKL", "BLIS", "NUMEXPR")),
    *(f"{name}_NUM_THREADS" for name in ("NUMBA", "RAYON", "JULIA", "LP")),
    *("VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS", "GOMAXPROCS"),
    *("POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT"),
)
"""The environment variables that say how many threads a process starts."""
_COUNTS = re.compile(r"\d{1,9}(,\d{1,9})*", re.ASCII)


def threads_in(variables: Mapping[str, str]) -> int:
    """Return the largest thread count that some variables ask for, or 1 if they ask for none."""
    threads = [1]
    for name in THREAD_VARIABLES:
        if _COUNTS.fullmatch(text := variables.get(name, "").replace(" ", "")):
            # OpenMP's list is of nested teams, and Julia's is of separate pools.
            combined = math.prod if name == "OMP_NUM_THREADS" else sum
            threads.append(combined(map(int, text.split(","))))
    return max(threads)


def usable_cores(machine: Machine) -> float:
    """Count the logical CPUs that a process may use, within its affinity and its CPU quota."""
    return min(machine["cpu"]["usable_cpus"], machine["allowance"]["cpu_quota"] or math.inf)


class Parallelism(NamedTuple):
    """The ranks and threads of one case, and the cores that they get."""

    threads: float
    """Of each rank."""
    cores: float
    """Of each node."""
    ranks: int = 1
    nodes: int = 1
    """How many nodes run a rank."""

    @property
    def ranks_per_node(self) -> int:
        """The number of ranks on the fullest node."""
        return math.ceil(self.ranks / self.nodes)

    @property
    def oversubscription(self) -> str | None:
        """A text such as `4 threads on 2 cores`, or None if there are enough cores."""
        # A single thread under a quota of half a CPU is slowed, but shares no core.
        if self.ranks_per_node * self.threads <= max(1, self.cores):
            return None
        ranks, cores, place = self.ranks, self.cores * self.nodes, ""
        if ranks * self.threads <= cores:
            ranks, cores, place = self.ranks_per_node, self.cores, " of one node"
        parts = [counted(ranks, "rank")] * (ranks > 1)
        parts += [f"{self.threads:.15g} threads"] * (self.threads > 1)
        return f"{' × '.join(parts)} on {cores:.6g} {'core' if cores == 1 else 'cores'}{place}"
