"""The facts that describe a machine, a device, the software and the origin of a record.

They are stored as JSON under these key names. None means that the machine does not report the fact.
Nothing here identifies a user, a host or a serial number.

A *use* is a file, package or library that a case was found to depend on, named `KIND:NAME`. A
record stores the version of each use, and is current only while no version has changed.
docs/records.md lists the kinds.
"""

import re
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from provenbench.model.axes import Value

Software = dict[str, str | None]
"""Versions by use, such as `package:numpy`. None means not installed."""

Conditions = dict[str, Value | dict[str, Value] | None]
"""What a result depends on, by name, as known before it runs. Only `case` holds a dict."""


class _DeviceAndDriver(TypedDict):
    platform: str  # the OpenCL platform's name, or `Vulkan`
    name: str
    type: str  # cpu, gpu or accelerator
    driver: str
    compiler: str
    opencl_version: str | None
    pci: str | None  # the bus address, such as 0000:01:00.0; 01:00.0 if the domain is unknown


GpuSettings = TypedDict(
    "GpuSettings",
    {
        "power limit": int,  # W
        "application clock": int,  # MHz, as are the next four
        "application memory clock": int,
        "clock offset": int,
        "memory clock offset": int,
        "clock limit": int,
        "ECC": int,  # 1 if it is on
        "performance level": str,
        "overdrive": str,  # a digest of AMD's table of clocks and voltages
    },
    total=False,
)
"""The GPU settings that a user can change and that affect speed, as `status` names them."""


class DeviceIdentity(_DeviceAndDriver, GpuSettings, total=False):
    """The stable facts that identify a device and its driver. A CPU lacks the two below."""

    compute_units: int | None
    memory_gib: int


class Device(_DeviceAndDriver):
    """An OpenCL device or a Vulkan adapter, as its driver describes it."""

    platform_version: str
    vendor: str
    compute_units: int | None
    memory_bytes: int
    settings: NotRequired[GpuSettings]
    # OpenCL only
    max_allocation_bytes: NotRequired[int]
    fp64: NotRequired[bool]
    fp16: NotRequired[bool]
    platform_index: NotRequired[int]
    device_index: NotRequired[int]
    # Vulkan only
    subgroup_size: NotRequired[int]
    matrix_sides: NotRequired[list[int]]  # of the square FP16 cooperative matrices
    timestamp_ns: NotRequired[float]  # one tick of the device's clock
    namesakes: NotRequired[int]  # how many entries of the loader's list have this name
    rank: NotRequired[int]  # its index among the entries with this name


class CoreType(TypedDict):
    """One kind of core in a processor. A hybrid processor has several."""

    name: str
    kind: str | None  # performance or efficiency
    threads_per_core: int | None
    max_mhz: NotRequired[int | None]  # of the fastest of these cores
    logical_cpus: int
    usable_cpus: int


class Cpu(TypedDict):
    model: str
    core_types: list[CoreType]
    logical_cpus: int
    physical_cores: int | None
    usable_cpus: int  # those that this process may run on
    signature: str  # family/model/stepping
    features: str  # a digest of the instruction set's flags
    microcode: str | None
    governor: str | None
    boost: NotRequired[bool | None]  # whether the cores may pass their base frequency
    nominal_mhz: NotRequired[int | None]  # the only frequency that a virtual machine reports
    mitigations: dict[str, str | None]


class Allowance(TypedDict):
    """The tightest limits of a process's control groups. None means no limit."""

    cpu_quota: float | None  # in CPUs
    memory_limit_bytes: int | None


class Disk(TypedDict):
    model: str | None
    file_system: str | None


class Machine(TypedDict):
    cpu: Cpu
    memory_gib: int
    allowance: Allowance
    board: str | None
    firmware: str | None
    disk: Disk  # the disk that holds the study
    os: str
    libc: str | None
    kernel: str
    architecture: str
    display_server: str


class Node(TypedDict):
    """One of the nodes of a Slurm job."""

    machine: Machine
    device: Device | None


class Provenance(TypedDict, total=False):
    """Where a record came from. It has either the measured keys or the imported keys."""

    # Measured
    provenbench: str  # the version
    machine: Machine
    device: Device | None
    environment: str
    runtime: str
    lock: str | None  # the digest of the environment's lock; None on `host`
    packages: str  # of the lock, as `NAME=VERSION=HASH` with spaces between
    image: str | None
    backend: str | None
    nodes: list[Node]  # only on a target with several; the first is `machine` and `device`
    # Imported
    tool: str
    system: dict[str, str]  # the other tool's description of the machine
    credit: str | None


class GpuReading(TypedDict):
    """An NVIDIA GPU's sensors for one process. Clocks and temperature are read at its end."""

    clock_mhz: int | None
    max_clock_mhz: int | None
    memory_clock_mhz: int | None
    temperature_c: int | None
    throttled: list[str] | None  # why the clock was lowered during `span_s`, if it was
    throttled_s: NotRequired[dict[str, float]]  # for how long, by reason
    energy_j: float | None  # over `span_s`, which includes the gate's work
    span_s: float
    others_bytes: NotRequired[int]  # the memory that other processes held, if they held any


class Discovery(TypedDict):
    """The event in which a worker reports what its environment sees."""

    event: Literal["seen"]
    devices: list[Device]
    faults: list[str]  # why a driver that is installed lists no device
    software: Software
    boot: str  # the kernel's boot id, which shows whether a container runs on this machine


def short_path(path: Path, study: Path, home: Path) -> str:
    """Return a path relative to the study or to `~`, so it is portable and has no user name."""
    if path.is_relative_to(study):
        return str(path.relative_to(study))
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


def file_use(path: Path, study: Path, home: Path) -> str:
    return f"file:{short_path(path, study, home)}"


def package_use(distribution: str) -> str:
    return "package:" + re.sub(r"[-_.]+", "-", distribution).lower()
