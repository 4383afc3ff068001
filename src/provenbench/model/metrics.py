"""The metrics that a command has by name. Other work on the machine hardly changes them."""

from typing import NamedTuple

from provenbench.model.job import Purpose
from provenbench.model.measurement import Counter


class NamedMetric(NamedTuple):
    unit: str
    """The one that it is read in."""
    shown_in: str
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
"""The method of `instructions` names the counter, since their counts cannot be compared."""

STEADY_METHODS = frozenset((*(metric.method for metric in NAMED.values()), *COUNTED.values()))
