"""Parses the log of `darktable-cli -d perf -d opencl`, in the formats of versions 4.2 and 5."""

import collections
import re
from dataclasses import dataclass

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
# 4.2 prints the names that people see, and 5 the internal ones.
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
class Device:
    """An OpenCL device, as darktable lists it."""

    index: int
    name: str
    platform: str
    key: str
    """The name of its entry in darktable's settings. A CPU device without one is discarded."""
    canonical: str

    @property
    def settings_version(self) -> str:
        return "".join(re.findall(r"^cldevice_v(\d+)_", self.key))


@dataclass(frozen=True)
class Log:
    """The times and devices of one export."""

    pipelines_ms: list[float]
    modules: dict[str, Module]
    devices: list[Device]
    used: set[int]
    """The indices of the OpenCL devices that did the export."""
    fall_backs: list[str]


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
    return Log(
        list(map(_ms, _PIPELINE.findall(text))),
        modules,
        list(map(_device, re.split(r"(?m)^(?= +DEVICE: +\d+:)", text)[1:])),
        used - {-1},
        [match[0].strip() for match in _FALL_BACK.finditer(text)],
    )


def _ms(seconds: str) -> float:
    return round(1000 * float(seconds.replace(",", ".")), 6)


def _device(section: str) -> Device:
    def field(name: str) -> str:
        match = re.search(rf"(?m)^ +{name}: +(.*)$", section)
        return match[1].strip() if match else ""

    index, _, quoted = field("DEVICE").partition(":")
    canonical = field("CANONICAL NAME") or re.sub(r"^cldevice_v\d+_", "", field("CONF KEY"))
    key = field("CONF KEY") or f"cldevice_v4_{canonical}"
    name = quoted[quoted.find("'") + 1 : quoted.rfind("'")]
    return Device(int(index), name, field("PLATFORM[^:]*"), key, canonical)
