"""The built-in metrics of a command. Other work on the machine hardly changes them."""

from typing import NamedTuple

from provenbench.model.job import Purpose
from provenbench.model.measurement import Counter


class NamedMetric(NamedTuple):
    unit: str  # as measured
    shown_in: str  # the default unit in the tables
    method: str
    purpose: Purpose


NAMED = {
    "cpu-time": NamedMetric("ms", "ms", "CPU time of the process and its children", "times"),
    "peak-memory": NamedMetric("B", "MiB", "peak resident size of the largest process", "memory"),
    "instructions": NamedMetric("instructions", "instructions", "instructions", "instructions"),
}
COUNTED: dict[Counter, str] = {
    "hardware": "instructions, by hardware counters",
    "valgrind": "instructions, by Valgrind",
}
"""The `method` of an instruction count, by counter. Two counters' results are not comparable."""

STEADY_METHODS = frozenset((*(metric.method for metric in NAMED.values()), *COUNTED.values()))
