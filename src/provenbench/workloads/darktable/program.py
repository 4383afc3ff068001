"""Runs `darktable-cli` without the user's settings, and parses its log (versions 4.2 and 5)."""

import collections
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from provenbench.model.workload import Wrong
from provenbench.worker.supervision.children import ending
from provenbench.workloads.arrays import Array
from provenbench.workloads.pfm import read_pfm

# darktable's default settings for a device, for each version of their format, with `disabled` off.
_DEVICE_SETTINGS = {
    "4": "0 250 0 16 16 128 0 0 0.000000 0.000",
    "5": "0 250 0 16 16 128 0 0 0.000 0.000 0.250",
    "6": "250 0 1 0 0 0.000 0.250",
}

_SECONDS = r"took (\d+[.,]\d+) secs"
_MODULE = re.compile(rf"\[dev_pixelpipe\] {_SECONDS}.*processed `(.*)' on (CPU|GPU)( with tiling)?")
_PIPELINE = re.compile(rf"\[dev_process_export\] pixel pipeline processing {_SECONDS}")
_USED = re.compile(
    r"\[pixelpipe_process\] \[export\] using device (-?\d+)"
    r"|pipe starting +(?:CL(\d+)|CPU) +\[export\]"
    r"|\[opencl_summary_statistics\] device '.*' (?:\(|id=)(\d+)\)?: [1-9]"
)
_FALL_BACK = re.compile(
    r"(?im)^.*\[(opencl_pixelpipe|pixelpipe_process|opencl)\].*"
    r"(fall(ing)? back|could ?n.?t|errors?|failed|disabling).*$"
)
# darktable 4.2 logs the modules' display names, and darktable 5 their internal names.
_INTERNAL_NAMES = {
    "raw black/white point": "rawprepare",
    "white balance": "temperature",
    "highlight reconstruction": "highlights",
    "orientation": "flip",
    "input color profile": "colorin",
    "output color profile": "colorout",
    "diffuse or sharpen": "diffuse",
    "astrophoto denoise": "nlmeans",
    "local contrast": "bilat",
    "color calibration": "channelmixerrgb",
    "filmic rgb": "filmicrgb",
}


@dataclass(frozen=True)
class Module:
    """One step of the pixel pipeline."""

    ms: float
    on_device: bool
    tiled: bool


@dataclass(frozen=True)
class ListedDevice:
    index: int
    name: str
    platform: str
    key: str
    """The device's key in darktable's settings. darktable discards a CPU device that has none."""
    canonical: str

    @property
    def settings_version(self) -> str:
        return "".join(re.findall(r"^cldevice_v(\d+)_", self.key))


@dataclass(frozen=True)
class Log:
    """The times and devices of one export."""

    pipelines_ms: list[float]
    modules: dict[str, Module]
    devices: list[ListedDevice]
    used: set[int]
    """The indices of the OpenCL devices that ran the export."""
    fall_backs: list[str]


class DarktableCli:
    """An installed `darktable-cli`. `output` is what its last export printed."""

    def __init__(self, path: str) -> None:
        self._path = path
        output = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        self.version = "".join(re.findall(r"\d+\.\d+\S*", output)[:1])
        self.output = ""

    def export(self, image: Path, history: Path, settings: Mapping[str, str]) -> tuple[Array, Log]:
        """Export an image. With no `settings`, OpenCL is switched off.

        Each export gets a new folder, since darktable locks its settings and overwrites no file.
        """
        kernels = Path(self._path).resolve().parent.parent / "share/darktable/kernels"
        # PoCL 3 does not search the folder that darktable gives it.
        variables = {"POCL_EXTRA_BUILD_FLAGS": f"-I{kernels}", **os.environ, "LANGUAGE": "C"}
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        cache = Path(caches, "provenbench-darktable")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            # With links, darktable writes nothing beside the user's files, and reads no sidecar.
            for name, source in ((f"in{image.suffix}", image), ("history.xmp", history)):
                Path(folder, name).symlink_to(source.absolute())
            command = [self._path, f"{folder}/in{image.suffix}", "history.xmp", "out.pfm", "--core"]
            if not settings:
                command.append("--disable-opencl")
            command += ["--configdir", "settings", "--cachedir", str(cache)]
            command += ["--library", ":memory:"]
            command += [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
            command += ["-d", "perf", "-d", "opencl"]
            process = subprocess.run(
                command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            self.output = process.stdout.decode(errors="replace")
            print(self.output, file=sys.stderr)  # becomes the case's log if the case fails
            log_end = " ".join(re.sub(r"(?m)^.*\[(dt_)?opencl.*", "", self.output).split())[-300:]
            if process.returncode:
                raise RuntimeError(f"darktable-cli {ending(process.returncode)}: `{log_end}`")
            if not Path(folder, "out.pfm").exists():
                raise Wrong(f"darktable-cli exported nothing: `{log_end}`")
            try:
                pixels = read_pfm(Path(folder, "out.pfm"))
            except ValueError:
                raise Wrong("darktable's export is no whole PFM image") from None
            if pixels.shape[2] != 3:
                raise Wrong("darktable's export is not in colour")
            return pixels, read_log(self.output)


def listing_settings(platform: str) -> dict[str, str]:
    """Return the settings under which darktable lists a platform's devices."""
    names = "other", re.sub(r"[^a-z0-9]", "", platform.lower())
    return {"opencl": "TRUE"} | {f"clplatform_{name}": "TRUE" for name in names}


def forcing_settings(device: ListedDevice) -> dict[str, str]:
    """Return the settings that make every pipeline use this device, and wait for it.

    Each version of the format orders a device's fields differently. For an unknown version, the
    fields keep darktable's defaults.
    """
    fields = _DEVICE_SETTINGS.get(device.settings_version)
    priority = "/".join([f"+{device.canonical}"] * 5)
    settings = {"opencl_scheduling_profile": "default", "opencl_device_priority": priority}
    return settings | ({device.key: fields} if fields else {})


def read_log(text: str) -> Log:
    modules, count = {}, collections.Counter[str]()
    for line in text.splitlines():
        if "[export]" in line and (match := _MODULE.search(line)):
            name = _INTERNAL_NAMES.get(match[2], match[2])
            count[name] += 1
            if count[name] > 1:
                name += f" {count[name]}"
            modules[name] = Module(_ms(match[1]), match[3] == "GPU", bool(match[4]))
    used = {int(index) for groups in _USED.findall(text) for index in groups if index}
    devices = list(map(_device, re.split(r"(?m)^(?= +DEVICE: +\d+:)", text)[1:]))
    fall_backs = [match[0].strip() for match in _FALL_BACK.finditer(text)]
    return Log(list(map(_ms, _PIPELINE.findall(text))), modules, devices, used - {-1}, fall_backs)


def _ms(seconds: str) -> float:
    return round(1000 * float(seconds.replace(",", ".")), 6)


def _device(section: str) -> ListedDevice:
    def field(name: str) -> str:
        match = re.search(rf"(?m)^ +{name}: +(.*)$", section)
        return match[1].strip() if match else ""

    index, _, quoted = field("DEVICE").partition(":")
    canonical = field("CANONICAL NAME") or re.sub(r"^cldevice_v\d+_", "", field("CONF KEY"))
    key = field("CONF KEY") or f"cldevice_v4_{canonical}"
    name = quoted[quoted.find("'") + 1 : quoted.rfind("'")]
    return ListedDevice(int(index), name, field("PLATFORM[^:]*"), key, canonical)
