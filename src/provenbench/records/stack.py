"""The conditions that say whether two records come from the same hardware and system software."""

from collections.abc import Mapping

from provenbench.model.facts import GpuSettings

HARDWARE = ("device", "pci", "cpu")
STACK = (
    *("device", "pci", "driver", "compiler", "cpu", "usable cpus"),
    *("kernel", "governor", "lock", "runtime", "cpu boost", *GpuSettings.__annotations__),
)
TUNED_FOR = ("cpu", "usable cpus", "device", "driver", "compiler", "lock")
"""The part of the stack that tuned parameters belong to. Stored digests depend on this order."""


def stack_of(conditions: Mapping[str, object], names: tuple[str, ...] = STACK) -> dict[str, object]:
    """Return a record's stack, or the part of it in `names`."""
    return {name: conditions.get(name) for name in names}
