"""Reads the JSON of Google Benchmark, hyperfine, nvbench and pytest-benchmark."""

import collections
import re
import statistics
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from provenbench.formats.result import ImportedResult, Remark
from provenbench.model import units
from provenbench.model.numerals import number
from provenbench.study.cases import case_name

_GPU_MEAN = ("nv/cold/time/gpu/mean", "Average GPU Time (Cold)")
_CPU_MEAN = ("nv/cpu_only/time/cpu/mean",)
_THROWN = "Unexpected error: "
"""How nvbench starts the `skip_reason` of a state that threw an exception."""


class ToolJson(BaseModel, allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True):
    """A part of another tool's JSON. Keys that are not declared are ignored."""


def _plain_facts(facts: Mapping[str, object]) -> dict[str, str]:
    """Return a JSON object's texts and numbers, as text."""
    return {n: str(v) for n, v in facts.items() if isinstance(v, str | int | float) and v != ""}


class _GbenchRun(ToolJson, extra="allow"):
    """A repetition or an aggregate. Its other numbers are mostly the benchmark's counters."""

    name: str
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str = ""
    family_index: int | None = None
    per_family_instance_index: int | None = None
    repetitions: int | None = None
    repetition_index: int | None = None
    threads: int | None = None
    real_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""

    @model_validator(mode="before")
    @classmethod
    def _without_other_statistics(cls, run: object) -> object:
        """Drop the `real_time` of an aggregate such as `cv`, which is no time and may be NaN."""
        if isinstance(run, dict) and run.get("aggregate_name") not in (None, "", "mean", "median"):
            return run | {"real_time": None}
        return run


_Kinds = dict[str, list[_GbenchRun]]
"""A benchmark's runs by the name of their aggregate, which is empty for a repetition."""
_NO_COUNTERS = {"iterations", "cpu_time", "rms", "cpu_coefficient", "real_coefficient"}


class _GbenchFile(ToolJson):
    context: dict[str, object] = {}
    benchmarks: list[_GbenchRun]


def read_gbench(document: object) -> Iterator[ImportedResult | Remark]:
    """The value is the mean real time of a benchmark's repetitions."""
    file = _GbenchFile.model_validate(document)
    facts = _plain_facts(file.context)
    for name, kinds in _gbench_benchmarks(file.benchmarks):
        if not (kinds[""] or kinds["mean"]):
            given = ", ".join(kind for kind, runs in kinds.items() if runs)
            yield Remark(f"left out: `{name}`: it has no repetition and no mean, only {given}")
            continue
        if len(kinds[""]) > 1 and not kinds["mean"] and kinds[""][0].repetition_index is None:
            count = len(kinds[""])
            yield Remark(f"warning: {count} runs have the name `{name}`, and count as repetitions")
        result = _gbench_result(name, kinds)
        result.system, result.date = facts.get("host_name"), facts.get("date")
        result.description = {n: v for n, v in facts.items() if n not in ("date", "executable")}
        if "num_cpus" in facts:
            result.device = f"{facts['num_cpus']} CPUs at {facts.get('mhz_per_cpu', '?')} MHz"
        yield result
    extras = (item for run in file.benchmarks for item in (run.model_extra or {}).items())
    numbers = {name for name, value in extras if type(value) in (int, float)}
    if counters := sorted(numbers - _NO_COUNTERS):
        yield Remark(f"left out: the counters {', '.join(f'`{name}`' for name in counters)}")


def _gbench_benchmarks(runs: list[_GbenchRun]) -> list[tuple[str, _Kinds]]:
    """Gather each benchmark's runs. Two benchmarks may have one name, and are no repetitions."""
    benchmarks: list[tuple[str, _Kinds]] = []
    latest: dict[object, _Kinds] = {}
    seen: dict[object, set[object]] = {}
    for run in runs:
        name, kind = run.run_name or run.name, run.aggregate_name
        suffix = re.fullmatch(r"(.*)_(mean|median|stddev|cv|BigO|RMS)", run.name)
        if suffix and not kind and run.run_type != "iteration":  # older files mark them by name
            name, kind = suffix.groups()
        key = name, run.family_index, run.per_family_instance_index, run.threads
        # A benchmark has each repetition and each aggregate once, and the aggregates last.
        step = kind or run.repetition_index
        if (
            key not in latest
            or (step is not None and step in seen[key])
            or (not kind and ("mean" in seen[key] or run.repetitions == 1))
        ):
            latest[key], seen[key] = collections.defaultdict(list), set()
            benchmarks.append((name, latest[key]))
        latest[key][kind].append(run)
        seen[key].add(step)
    return benchmarks


def _gbench_result(name: str, kinds: _Kinds) -> ImportedResult:
    runs = kinds[""] or kinds["mean"]
    unit = runs[0].time_unit
    result = ImportedResult("Google Benchmark", None, name, unit, "lower", "mean real time")
    if failed := next((run for run in runs if run.error_occurred or run.skipped), None):
        result.status = "crashed" if failed.error_occurred else "skipped"
        result.reason = failed.error_message or failed.skip_message or "no reason was given"
        return result

    def times(timed: list[_GbenchRun]) -> list[float]:
        if any(run.real_time is None for run in timed):
            raise ValueError(f"`{name}` has no `real_time`, so this is not Google Benchmark's JSON")
        return [(run.real_time or 0) * (units.factor(run.time_unit, unit) or 1) for run in timed]

    result.reported = statistics.fmean(times(runs))
    if kinds[""]:
        result.processes = [times(runs)]  # repetitions share one process
    elif kinds["median"]:
        result.summary = {"median": times(kinds["median"])[0]}
    return result


class _HyperfineResult(ToolJson):
    command: str
    mean: float | None
    times: list[float] | None = None
    exit_codes: list[int | None] | None = None
    parameters: dict[str, str] | None = None


class _HyperfineFile(ToolJson):
    results: list[_HyperfineResult]


def read_hyperfine(document: object) -> Iterator[ImportedResult]:
    """The value is the mean; each run is a process."""
    for entry in _HyperfineFile.model_validate(document).results:
        result = ImportedResult("hyperfine", None, entry.command, "s", "lower", "mean", entry.mean)
        result.processes = [[seconds] for seconds in entry.times or []]
        result.axes = entry.parameters or {}
        if failed := [code for code in entry.exit_codes or [] if code != 0]:
            result.status = "crashed"
            result.reason = f"{len(failed)} of its runs failed, with status {failed[0]}"
        yield result


def _listed(given: object) -> object:
    """Turn the mappings by name of the 2021 format into the lists of later ones."""
    if not isinstance(given, dict):
        return given or []
    return [{**item, "name": n} if isinstance(item, dict) else item for n, item in given.items()]


class _NvbenchValue(ToolJson):
    name: str = ""
    value: str = ""


class _NvbenchSummary(ToolJson):
    tag: str = ""
    name: str = ""
    value: _NvbenchValue | None = None
    data: list[_NvbenchValue] = Field(default_factory=list)


class _NvbenchState(ToolJson):
    device: int | None = None
    axis_values: Annotated[list[_NvbenchValue], BeforeValidator(_listed)] = Field(
        default_factory=list
    )
    summaries: Annotated[list[_NvbenchSummary], BeforeValidator(_listed)] = Field(
        default_factory=list
    )
    is_skipped: bool = False
    skip_reason: str = "no reason was given"


class _NvbenchBenchmark(ToolJson):
    name: str
    devices: list[int] | None = None
    states: Annotated[list[_NvbenchState], BeforeValidator(_listed)]

    @model_validator(mode="after")
    def _without_device_if_cpu_only(self) -> Self:
        """nvbench writes uninitialised memory as the `device` of a state that has none."""
        if "devices" in self.model_fields_set and not self.devices:
            for state in self.states:
                state.device = None
        return self


class _NvbenchFile(ToolJson):
    devices: list[dict[str, object]]
    benchmarks: list[_NvbenchBenchmark]


def read_nvbench(document: object) -> Iterator[ImportedResult]:
    """The value is the mean cold GPU time: the device's clock, not wall time."""
    file = _NvbenchFile.model_validate(document)
    devices = {facts.get("id"): facts for facts in map(_plain_facts, file.devices)}
    alike = collections.Counter(facts.get("name") for facts in devices.values())
    for benchmark in file.benchmarks:
        for state in benchmark.states:
            facts = devices.get(str(state.device), {})
            if state.device is not None and "name" not in facts:
                why = f"ran on device {state.device}, which has no name"
                raise ValueError(f"`{benchmark.name}` {why}")
            name = facts.get("name")
            system = f"{name} #{state.device}" if alike[name] > 1 else name
            statistic = "mean cold GPU time"
            result = ImportedResult("nvbench", system, benchmark.name, "s", "lower", statistic)
            result.axes = {axis.name: axis.value for axis in state.axis_values}
            result.case, result.device, result.description = case_name(result.axes), name, facts
            result.metric, result.reported = "GPU time", _nvbench_value(state, _GPU_MEAN)
            if result.reported is None and (on_cpu := _nvbench_value(state, _CPU_MEAN)):
                result.metric, result.statistic, result.reported = "time", "mean", on_cpu
            if state.is_skipped:
                result.status = "crashed" if state.skip_reason.startswith(_THROWN) else "skipped"
                result.reason = state.skip_reason
            yield result


def _nvbench_value(state: _NvbenchState, names: tuple[str, ...]) -> float | None:
    for summary in state.summaries:
        if summary.tag in names or summary.name in names:
            given = summary.value or next((v for v in summary.data if v.name == "value"), None)
            # Older releases write the mean of no samples, if all were throttled, as `nan`.
            return number(given.value, "point") if given and "nan" not in given.value else None
    return None


class _PytestStatistics(ToolJson):
    mean: float
    median: float | None = None
    min: float | None = None
    data: list[float] | None = None


class _PytestBenchmark(ToolJson):
    fullname: str
    params: dict[str, object] | None = None
    stats: _PytestStatistics | None


class _PytestFile(ToolJson):
    machine_info: dict[str, object]
    datetime: str | None = None
    benchmarks: list[_PytestBenchmark]


def read_pytest_benchmark(document: object) -> Iterator[ImportedResult]:
    """The value is the mean; all rounds share one process."""
    file = _PytestFile.model_validate(document)
    facts, cpu = _plain_facts(file.machine_info), file.machine_info.get("cpu")
    cpu = _plain_facts(cpu) if isinstance(cpu, dict) else {}
    node = facts.get("node")
    device = cpu.get("brand_raw") or cpu.get("brand") or facts.get("processor")
    for benchmark in file.benchmarks:
        result = ImportedResult("pytest-benchmark", node, benchmark.fullname, "s", "lower", "mean")
        result.device, result.date, result.description = device, file.datetime, facts
        params = sorted(_plain_facts(benchmark.params or {}).items())
        # An object is written as its `repr`, which may hold an address.
        result.arguments = " ".join(f"{n}={v}" for n, v in params if "UNSERIALIZABLE" not in v)
        if stats := benchmark.stats:
            result.reported, result.processes = stats.mean, [stats.data] if stats.data else []
            result.summary = stats.model_dump(include={"median", "min"}, exclude_none=True)
        yield result


READERS = (
    ({"devices", "benchmarks"}, read_nvbench),
    ({"machine_info"}, read_pytest_benchmark),
    ({"benchmarks"}, read_gbench),
    ({"results"}, read_hyperfine),
)
"""The keys by which each tool's JSON is recognised, and its reader. The first match wins."""
