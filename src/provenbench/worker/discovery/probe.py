"""The worker's part of a probe: reports the devices and software that it sees."""

import importlib.util
import json
from pathlib import Path

from provenbench.model.facts import Discovery
from provenbench.worker.discovery import adapters, software


def main(scope: str) -> None:
    """Print a `Discovery`. `scope` is `devices`, or `cpu` to leave the OpenCL drivers unloaded."""
    versions, device_facts = software.versions(), []
    if scope == "devices" and importlib.util.find_spec("pyopencl"):
        from provenbench.worker.discovery import devices

        device_facts = [facts for _, facts in devices.find()]
    device_facts += adapters.listed() if scope == "devices" else []
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    seen: Discovery = {"event": "seen", "devices": device_facts, "software": versions, "boot": boot}
    print("\n" + json.dumps(seen))  # a driver may have printed an unfinished line
