"""What other work on the machine, or a CPU quota, cost a process, and when that is too much."""

from collections.abc import Iterable, Mapping
from typing import Literal

Cause = Literal["cpu", "steal", "quota", "gpu"]
Lost = dict[Cause, float]
"""The share of a process's time that each cause took. A GPU that others use counts as 1."""

CAUSES: dict[Cause, str] = {
    "cpu": "waiting for a CPU",
    "steal": "time stolen by the hypervisor",
    "quota": "the CPU quota of its container or cgroup",
    "gpu": "another process on the GPU",
}
TOLERATED = 0.05
"""The default of the protocol's `disturbance`."""
DISTURBED = "disturbed"
"""The detail of a row whose figure rests on disturbed processes, for want of others."""
STAYED_DISTURBED = "other work or a CPU quota disturbed it, so its time may be too long"


def share_of(lost: Mapping[Cause, float]) -> float:
    return min(1.0, sum(lost.values()))


def is_disturbed(lost: Mapping[Cause, float], tolerated: float) -> bool:
    return share_of(lost) > tolerated


def main_causes(losses: Iterable[Mapping[Cause, float]]) -> str:
    """Name the largest cause of each loss, such as `waiting for a CPU`."""
    causes = {max(lost, key=lost.__getitem__) for lost in losses if lost}
    return " and ".join(words for cause, words in CAUSES.items() if cause in causes)
