"""Runs `darktable-cli` with nothing of the user's own settings."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from provenbench.model.workload import Wrong
from provenbench.worker.supervision.children import ending
from provenbench.workloads.darktable.log import Device, Log, read_log
from provenbench.workloads.darktable.verdicts import Pixels, read_pfm

# darktable's own defaults for a device, by the version of its settings, with `disabled` off.
_DEVICE_SETTINGS = {
    "4": "0 250 0 16 16 128 0 0 0.000000 0.000",
    "5": "0 250 0 16 16 128 0 0 0.000 0.000 0.250",
}


class Program:
    def __init__(self, path: str) -> None:
        self._path = path
        said = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        self.version = "".join(re.findall(r"\d+\.\d+\S*", said)[:1])
        self.said = ""

    def export(self, image: Path, history: Path, settings: Mapping[str, str]) -> tuple[Pixels, Log]:
        """With no settings, on the CPU. In a new folder each time: darktable locks its settings,
        and never overwrites."""
        kernels = Path(self._path).resolve().parent.parent / "share/darktable/kernels"
        # PoCL 3 does not search the folder that darktable gives it.
        variables = {"POCL_EXTRA_BUILD_FLAGS": f"-I{kernels}", **os.environ, "LANGUAGE": "C"}
        cache = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "provenbench-darktable"
        )
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            # Links, so that it writes nothing beside the user's files, and reads no other sidecar.
            for name, source in ((f"in{image.suffix}", image), ("history.xmp", history)):
                Path(folder, name).symlink_to(source.absolute())
            words = [self._path, f"{folder}/in{image.suffix}", "history.xmp", "out.pfm", "--core"]
            words += ["--disable-opencl"] * (not settings)
            words += ["--configdir", "settings", "--cachedir", str(cache), "--library", ":memory:"]
            words += [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
            words += ["-d", "perf", "-d", "opencl"]
            done = subprocess.run(
                words, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            self.said = done.stdout.decode(errors="replace")
            print(self.said, file=sys.stderr)  # the log of a case that fails
            last = " ".join(re.sub(r"(?m)^.*\[(dt_)?opencl.*", "", self.said).split())[-300:]
            if done.returncode:
                raise RuntimeError(f"darktable-cli {ending(done.returncode)}: `{last}`")
            if not Path(folder, "out.pfm").exists():
                raise Wrong(f"darktable-cli exported nothing: `{last}`")
            return read_pfm(Path(folder, "out.pfm")), read_log(self.said)


def listing(platform: str) -> dict[str, str]:
    """The settings under which darktable looks at a platform's devices."""
    names = "other", re.sub(r"[^a-z0-9]", "", platform.lower())
    return {"opencl": "TRUE"} | {f"clplatform_{name}": "TRUE" for name in names}


def forcing(device: Device) -> dict[str, str]:
    """The settings that give every pipeline this one device, and make it wait for it."""
    version = "".join(re.findall(r"^cldevice_v(\d+)_", device.key))
    return {
        "opencl_scheduling_profile": "default",
        "opencl_device_priority": "/".join([f"+{device.canonical}"] * 5),
        device.key: _DEVICE_SETTINGS.get(version, _DEVICE_SETTINGS["5"]),
    }
