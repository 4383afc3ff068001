"""Checks that the host has enough memory for a case."""

import re
from pathlib import Path

from provenbench.model.workload import Skip, Unavailable

limit_bytes: int | None = None
"""The limit of the process's control group, which /proc/meminfo does not show."""


def check_host_room(operand_bytes: int) -> None:
    """Skip a case whose operands would not fit along with the gate's copies.

    Those are two trials, the workload's buffers, a read-back, the 64-bit reference and the
    comparison's temporaries.
    """
    need = 8 * operand_bytes
    kib = dict(re.findall(r"(\w+):\s*(\d+)", Path("/proc/meminfo").read_text()))
    total = min(int(kib["MemTotal"]) * 1024, limit_bytes or 2**63)
    free = min(int(kib["MemAvailable"]) * 1024, total)
    if need > free:
        raise (Skip if need > total else Unavailable)(
            f"too little memory: checking it takes about {need / 2**30:,.1f} GiB, "
            f"and {free / 2**30:,.1f} GiB is free"
        )
