"""Prints what this environment sees, as one line of JSON."""

import json
from pathlib import Path

from provenbench.worker import software


def main(scope: str) -> None:
    """`scope` is `devices`, or `cpu` to leave the OpenCL drivers unloaded."""
    found = []
    if scope == "devices":
        from provenbench.worker import devices

        found = [facts for _, facts in devices.find()]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    seen = {"event": "seen", "devices": found, "software": software.versions(), "boot": boot}
    print("\n" + json.dumps(seen))  # a driver may have left a line of its own unfinished
