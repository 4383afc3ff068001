"""Runs `darktable-cli` without the user's own settings."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from provenbench.model.workload import Wrong
from provenbench.worker.supervision.children import ending
from provenbench.workloads.darktable.checks import Pixels, read_pfm
from provenbench.workloads.darktable.log import Device, Log, read_log

# darktable's own defaults for a device, by the version of its settings, with `disabled` off.
_DEVICE_SETTINGS = {
    "4": "0 250 0 16 16 128 0 0 0.000000 0.000",
    "5": "0 250 0 16 16 128 0 0 0.000 0.000 0.250",
    "6": "250 0 1 0 0 0.000 0.250",
}


class Program:
    """An installed `darktable-cli`. `output` is what its last export printed."""

    def __init__(self, path: str) -> None:
        self._path = path
        output = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        self.version = "".join(re.findall(r"\d+\.\d+\S*", output)[:1])
        self.output = ""

    def export(self, image: Path, history: Path, settings: Mapping[str, str]) -> tuple[Pixels, Log]:
        """Export an image, on the CPU if there are no settings.

        Each export gets a new folder, since darktable locks its settings and never overwrites.
        """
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
            if not settings:
                words.append("--disable-opencl")
            words += ["--configdir", "settings", "--cachedir", str(cache), "--library", ":memory:"]
            words += [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
            words += ["-d", "perf", "-d", "opencl"]
            done = subprocess.run(
                words, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            self.output = done.stdout.decode(errors="replace")
            print(self.output, file=sys.stderr)  # the log of a case that fails
            last = " ".join(re.sub(r"(?m)^.*\[(dt_)?opencl.*", "", self.output).split())[-300:]
            if done.returncode:
                raise RuntimeError(f"darktable-cli {ending(done.returncode)}: `{last}`")
            if not Path(folder, "out.pfm").exists():
                raise Wrong(f"darktable-cli exported nothing: `{last}`")
            return read_pfm(Path(folder, "out.pfm")), read_log(self.output)


def listing_settings(platform: str) -> dict[str, str]:
    """Return the settings under which darktable lists a platform's devices."""
    names = "other", re.sub(r"[^a-z0-9]", "", platform.lower())
    return {"opencl": "TRUE"} | {f"clplatform_{name}": "TRUE" for name in names}


def forcing_settings(device: Device) -> dict[str, str]:
    """Return the settings that make every pipeline use this device, and wait for it.

    Each version orders a device's fields anew, so an unknown one keeps darktable's defaults.
    """
    fields = _DEVICE_SETTINGS.get(device.settings_version)
    return {
        "opencl_scheduling_profile": "default",
        "opencl_device_priority": "/".join([f"+{device.canonical}"] * 5),
        **({device.key: fields} if fields else {}),
    }
