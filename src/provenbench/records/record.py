"""One case's result on one target. It holds raw samples; every statistic is derived on reading."""

from typing import Any, Literal

from pydantic import Field

from provenbench.stored import Stored
from provenbench.worker.axes import Value

Status = Literal["ok", "unverified", "wrong", "crashed", "timeout", "skipped"]
WITH_FIGURES = ("ok", "unverified")
FAILURES = ("wrong", "crashed", "timeout")


class Metric(Stored):
    unit: str
    better: Literal["lower", "higher"]
    method: str
    """How it was read. Figures of different methods cannot be compared."""


class Process(Stored):
    """One case in one fresh process."""

    samples: dict[str, list[float]]
    """By metric, in the order taken."""
    device_ms: list[float] = Field(default_factory=list)
    setup_ms: float | None = None
    first_call_ms: float | None = None
    error_over_bound: float | None = None
    seed: int | None = None
    load: float | None = None
    """The machine's load average over the last minute."""
    gpu: dict[str, Any] | None = None


class Record(Stored):
    format: Literal[1] = 1
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    key: str = Field(pattern=r"^[0-9a-f]{64}$")
    basis: str = Field(pattern=r"^[0-9a-f]{64}$")
    target: str
    workload: str
    case: str
    axes: dict[str, Value]
    label: str | None
    date: str
    status: Status
    reason: str | None
    device: str
    """What did the work: the CPU, for a numpy case on a GPU target."""
    driver: str
    conditions: dict[str, Any]
    uses: dict[str, str | None]
    provenance: dict[str, Any]
    protocol: dict[str, Any]
    metrics: dict[str, Metric]
    about: dict[str, Any]
    """The workload's own account: operation counts, error bounds, route and build options."""
    warmup: Process | None
    processes: list[Process]
    """Empty unless the status has figures."""
    log: str | None = None
