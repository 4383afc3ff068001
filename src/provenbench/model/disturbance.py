"""How much time a process lost to other work or to a CPU quota, and when that is too much."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, TypeVar

T = TypeVar("T")
Cause = Literal["cpu", "steal", "quota", "gpu"]
Lost = dict[Cause, float]
"""The fraction of a process's time that was lost to each cause. A shared GPU counts as 1."""

CAUSES: dict[Cause, str] = {
    "cpu": "waiting for a CPU",
    "steal": "time stolen by the hypervisor",
    "quota": "the CPU quota of its container or cgroup",
    "gpu": "another process on the GPU",
}
TOLERATED = 0.05
"""The default of the protocol's `disturbance`."""
DISTURBED = "disturbed"
"""Marks a row whose result uses disturbed processes, because too few were undisturbed."""
STAYED_DISTURBED = "other work or a CPU quota disturbed it, so its time may be too long"


def share_of(lost: Mapping[Cause, float]) -> float:
    return min(1.0, sum(lost.values()))


def is_disturbed(lost: Mapping[Cause, float], tolerated: float) -> bool:
    return share_of(lost) > tolerated


def least_disturbed(
    taken: Sequence[T], least: int, loss_of: Callable[[T], tuple[bool, float]]
) -> list[T]:
    """Keep the undisturbed processes, and fill up to `least` with the least disturbed.

    `loss_of` tells whether a process is disturbed, and the share of its time that it lost.
    """
    losses = [loss_of(process) for process in taken]
    first = set(sorted(range(len(taken)), key=losses.__getitem__)[:least])
    return [process for n, process in enumerate(taken) if n in first or not losses[n][0]]


def main_causes(losses: Iterable[Mapping[Cause, float]]) -> str:
    """Name the largest cause of each loss, such as `waiting for a CPU`."""
    causes = {max(lost, key=lost.__getitem__) for lost in losses if lost}
    return " and ".join(words for cause, words in CAUSES.items() if cause in causes)
