"""What a check of `checkup` stores beside its times. docs/records.md explains each key."""

from typing import NotRequired, TypedDict

WORKLOAD, AXIS = "checkup", "check"
ENDURANCE = "gemm"
"""The longest check. It runs first, so it shows whether the speed falls as the device warms."""
POWER_CAP = "power cap"


class CardState(TypedDict):
    """What NVML said of an NVIDIA card under load. None means that the card does not tell."""

    clock_mhz: int | None  # the median over the rounds
    throttled: dict[str, float]  # for each reason for a lowered clock, its share of the rounds
    temperature_c: list[int]  # in the first round and in the last
    power_limit_w: int | None
    default_power_limit_w: int | None
    memory_clock_mhz: int | None  # the highest that the card supports
    memory_bus_bits: int | None
    link_generation: int | None  # of PCIe; the highest that the card and the machine support
    link_width: int | None
    max_link_width: int | None
    corrected_errors: int | None  # these two are ECC's counts since the driver was loaded
    uncorrected_errors: int | None


class Standard(TypedDict):
    """The speed that one check reached on other devices, or in a baseline."""

    rate: float  # the throughput, or launches per second
    code: str  # a digest of the kernels that reached it
    cores: int  # that the check could use, or a GPU's compute units


class Checked(TypedDict):
    """What one check covered, and the device's properties that limit its speed."""

    values: int  # how many were compared with their right answers
    loaded_s: float
    units: NotRequired[int]  # how many compute units or cores are known to have taken part
    memory_bytes: NotRequired[int]  # how much was written and read back
    rated_clock_mhz: int
    capability: int  # NVIDIA's compute capability, such as 90, or else 0
    vector_lanes: int  # of FP32 values
    is_virtual: bool  # whether the device is the CPU of a virtual machine
    card: NotRequired[CardState]
    baseline: NotRequired[Standard]  # stored, so that the verdict follows from the record
