"""One case's result on one target. It holds raw samples; every statistic is derived on reading."""

import collections
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, Never, Self

from pydantic import Field, model_validator

from provenbench.files.versioned import AsDict, Stored
from provenbench.model import units
from provenbench.model.axes import Value, as_text
from provenbench.model.disturbance import Lost
from provenbench.model.facts import Conditions, GpuReading, GpuSettings, Provenance
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import DEVICE_TURNS, Description, Status
from provenbench.study.cases import axes_in_name

WITH_FIGURES = ("ok", "unverified")
FAILURES = ("wrong", "crashed", "timeout")
SUMMARY = ("median", "p95", "min", "se", "processes", "device_median")
CaseKey = tuple[tuple[str, str], ...]
HARDWARE = ("device", "pci", "cpu")
STACK = (
    *("device", "pci", "driver", "compiler", "cpu", "usable cpus"),
    *("kernel", "governor", "lock", "runtime", "cpu boost", *GpuSettings.__annotations__),
)
"""The conditions that describe hardware and system software."""


class Revision(NamedTuple):
    """The commit that a case was built from."""

    commit: str
    subject: str
    depth: int | None
    """The commit's position in the first-parent history, if known."""
    axis: str | None
    """The axis that selected the commit."""


class Metric(Stored):
    unit: str
    better: Literal["lower", "higher"] | None
    """None only where another tool's file does not say."""
    method: str
    """How the values were read. Values of different methods cannot be compared."""


class Process(Stored):
    """One case in one fresh process: its `Measurement`, and the machine's state at the time."""

    samples: dict[str, list[float]]
    """By metric, in the order taken."""
    device_ms: list[float] = Field(default_factory=list)
    setup_ms: float | None = None
    first_call_ms: float | None = None
    repeat_gain: float | None = None
    """Only in older records: a call's time on new inputs, over that on repeated ones."""
    error_over_bound: float | None = None
    peak_memory_bytes: int | None = None
    retaken: int | None = None
    """How many samples were dropped because a GPU's clock was lowered."""
    calls: int | None = None
    """How many calls were sampled, with warm-up calls and those of turns that were left out."""
    mean_over_median: float | None = None
    """The mean time of those calls, less any waiting for a CPU, over their median."""
    lowered_clock: bool | None = None
    """Whether samples under a lowered clock had to be kept."""
    seed: int | None = None
    energy_j: float | None = None
    """The card's energy for one call. Only the warm-up has it, from a loop that was not timed."""
    load: float | None = None
    """The machine's load average over the last minute."""
    gpu: AsDict[GpuReading] | None = None
    control_ms: float | None = None
    """The time of a fixed piece of work, just before this round."""
    round: int | None = None
    """Processes of one session and round were measured next to each other, and make a pair."""
    lost: Lost = Field(default_factory=dict)
    disturbed: bool = False
    """Whether the process lost more of its time than the protocol's `disturbance`."""
    turns: dict[str, list[float | None]] = Field(default_factory=dict)
    """By metric, the median of each turn, or None for a turn that was set aside."""

    def scaled(self, metric: str, name: str, factor: float) -> "Process":
        """Return a copy that has only `metric`, under `name` and multiplied by `factor`."""

        def times(values: Iterable[float | None]) -> list[float | None]:
            return [value and value * factor for value in values]

        names = {metric: name, DEVICE_TURNS: DEVICE_TURNS}
        samples = {name: times(self.samples.get(metric, []))}
        turns = {names[key]: times(values) for key, values in self.turns.items() if key in names}
        changes = {"samples": samples, "device_ms": times(self.device_ms), "turns": turns}
        return self.model_copy(update=changes)


class Record(Stored):
    """A stored result. docs/records.md explains each field."""

    format: Literal[1] = 1
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    key: str = Field(pattern=r"^[0-9a-f]{64}$")
    basis: str = Field(pattern=r"^[0-9a-f]{64}$")
    target: str
    workload: str
    case: str
    axes: dict[str, Value]
    label: str | None
    date: str | None
    """None only where another tool's file gives none."""
    status: Status
    reason: str | None
    device: str | None
    """What did the work: the CPU, for a numpy case on a GPU target."""
    driver: str | None
    conditions: AsDict[Conditions]
    uses: dict[str, str | None]
    provenance: AsDict[Provenance]
    protocol: AsDict[ResolvedProtocol | dict[str, Never]]
    """Empty in an imported record."""
    metrics: dict[str, Metric]
    about: AsDict[Description]
    warmup: Process | None
    processes: list[Process]
    """Empty unless the status is `ok` or `unverified`."""
    log: str | None = None
    session: str | None = None
    """Shared by the cases that were measured interleaved."""
    reported: dict[str, float] = Field(default_factory=dict)
    """By metric, in an imported record: the value that the other tool gave."""
    summary: dict[str, int | float] = Field(default_factory=dict)
    """In an imported record with no samples: those of `SUMMARY` that the other tool gave."""
    implied: dict[str, Value] | None = None
    """Values of the case that are not axes, such as a class's defaults. None in release 0.2."""
    set_aside: list[Process] | None = None
    """Disturbed processes, which enter no statistic. None if disturbance was not measured."""
    compilers: dict[str, str] | None = None
    libraries: dict[str, str] | None = None
    """These two hold versions by name. They are None up to release 0.3: use `stacks.stack_of`."""

    @model_validator(mode="after")
    def _has_its_samples(self) -> Self:
        if self.status in WITH_FIGURES:
            processes = filter(None, [*self.processes, self.warmup])
            given = self.processes or self.metrics.keys() <= self.reported.keys()
            if not given or not all(p.samples.get(n) for p in processes for n in self.metrics):
                raise ValueError("a metric has no samples")
        return self

    @property
    def is_imported(self) -> bool:
        return not self.conditions

    @property
    def is_paired(self) -> bool:
        """Whether measuring stopped once a verdict was settled. Such a record is never current."""
        return bool(self.conditions.get("protocol paired"))

    @property
    def is_swept(self) -> bool:
        """Whether this is no record of a comparison, and none of `time`, `bench` or `judge`."""
        return not self.is_paired and "side" not in self.about

    @property
    def is_checkup(self) -> bool:
        """Whether this is a check of `checkup`, the only workload that a sweep times in rounds."""
        return self.is_swept and bool(self.conditions.get("protocol short_rounds"))

    @property
    def energy_j(self) -> float | None:
        """The card's energy for one call, unless another program may have been using the card."""
        warmup = self.warmup
        return warmup.energy_j if warmup and not warmup.lost.get("gpu") else None

    @property
    def revision(self) -> Revision | None:
        if not (build := self.about.get("build")) or not (commit := build["commit"]):
            return None
        axis = str(self.conditions.get("build ref"))[1:-1]
        subject, depth = build.get("subject", ""), build.get("depth")
        return Revision(commit, subject, depth, axis if axis in self.axes else None)

    @property
    def identity(self) -> dict[str, Value]:
        """The values that the case was given, without those that equal their default."""
        if isinstance(case := self.conditions.get("case"), dict):
            return dict(case)
        _, text = axes_in_name(self.case, self.axes)
        return self.axes | {"case": text} if text else dict(self.axes)

    @property
    def values(self) -> dict[str, Value]:
        """All known values of the case: the given ones and the defaults."""
        return (self.implied or {}) | self.axes | self.identity

    def stack(self, names: tuple[str, ...] = STACK) -> dict[str, object]:
        return {name: self.conditions.get(name) for name in names}

    def quantity_name(self, metric: str) -> str:
        """Return a metric's name, or what it measures if an import named it after its unit."""
        scale = metric == self.metrics[metric].unit and units.scale_of(metric)
        return scale[0] if scale else metric

    def converted(self, metric: str, unit: str, factor: float) -> "Record":
        """Return a copy that has only `metric`, with every value and device time in `unit`.

        The copy keeps the record's id, and must never be stored.
        """
        name = metric if self.quantity_name(metric) == metric else unit
        summary = {n: v if n == "processes" else v * factor for n, v in self.summary.items()}
        changes = {
            "metrics": {name: self.metrics[metric].model_copy(update={"unit": unit})},
            "warmup": self.warmup and self.warmup.scaled(metric, name, factor),
            "processes": [process.scaled(metric, name, factor) for process in self.processes],
            "set_aside": self.set_aside
            and [p.scaled(metric, name, factor) for p in self.set_aside],
            "reported": {name: self.reported[metric] * factor} if metric in self.reported else {},
            "summary": summary,
        }
        return self.model_copy(update=changes)


def age_order(record: Record) -> tuple[str, ...]:
    """Return a sort key that puts the oldest record first."""
    return record.date or "", record.label or "", record.id


def key_of_values(values: Mapping[str, Value], without: str | None = None) -> CaseKey:
    """Return a key that is equal for values that read the same, apart from the axis `without`."""
    return tuple(sorted((n, as_text(value)) for n, value in values.items() if n != without))


def case_keys(records: Iterable[Record], without: str | None = None) -> Callable[[Record], CaseKey]:
    """Make a function that gives equal keys to records of the same case.

    A default is part of a case. It enters the key only where the workload's records disagree
    about it, so that a record from before an axis existed is still one case with that axis's
    default.
    """
    defaults: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    chosen: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for record in records:
        identity = record.identity
        for name, value in record.values.items():
            (chosen if name in identity else defaults)[record.workload, name].add(as_text(value))
    disputed = {axis for axis, seen in defaults.items() if len(seen) > 1 or seen & chosen[axis]}

    def key(record: Record) -> CaseKey:
        kept = {n: v for n, v in record.values.items() if (record.workload, n) in disputed}
        return key_of_values(kept | record.identity, without)

    return key


def is_same_result(a: Record, b: Record) -> bool:
    """Return whether two records hold the same values, as two imports of one file do."""
    fields = ("status", "metrics", "processes", "reported", "device", "driver")
    return all(getattr(a, name) == getattr(b, name) for name in fields)
