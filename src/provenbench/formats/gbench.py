"""Google Benchmark's JSON. The value is the mean real time of a benchmark's repetitions."""

import collections
import re
import statistics
from collections.abc import Iterator
from typing import Literal

from pydantic import model_validator

from provenbench.formats.result import ImportedResult, LeftOut, Remark, ToolJson, plain_facts
from provenbench.model import units


class _Run(ToolJson, extra="allow"):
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


_Kinds = dict[str, list[_Run]]
"""A benchmark's runs by the name of their aggregate, which is empty for a repetition."""


_NO_COUNTERS = {"iterations", "cpu_time", "rms", "cpu_coefficient", "real_coefficient"}


class _File(ToolJson):
    context: dict[str, object] = {}  # noqa: RUF012
    benchmarks: list[_Run]


def read(document: object) -> Iterator[ImportedResult | Remark]:
    file = _File.model_validate(document)
    facts = plain_facts(file.context)
    for name, kinds in _benchmarks(file.benchmarks):
        if not (kinds[""] or kinds["mean"]):
            given = ", ".join(kind for kind, runs in kinds.items() if runs)
            yield LeftOut(f"`{name}`: it has no repetition and no mean, only {given}")
            continue
        if len(kinds[""]) > 1 and not kinds["mean"] and kinds[""][0].repetition_index is None:
            count = len(kinds[""])
            yield Remark(f"warning: {count} runs have the name `{name}`, and count as repetitions")
        result = _result(name, kinds)
        result.system, result.date = facts.get("host_name"), facts.get("date")
        result.description = {n: v for n, v in facts.items() if n not in ("date", "executable")}
        if "num_cpus" in facts:
            result.device = f"{facts['num_cpus']} CPUs at {facts.get('mhz_per_cpu', '?')} MHz"
        yield result
    extras = (item for run in file.benchmarks for item in (run.model_extra or {}).items())
    numbers = {name for name, value in extras if type(value) in (int, float)}
    if counters := sorted(numbers - _NO_COUNTERS):
        yield LeftOut(f"the counters {', '.join(f'`{name}`' for name in counters)}")


def _benchmarks(runs: list[_Run]) -> list[tuple[str, _Kinds]]:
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


def _result(name: str, kinds: _Kinds) -> ImportedResult:
    runs = kinds[""] or kinds["mean"]
    unit = runs[0].time_unit
    result = ImportedResult("Google Benchmark", None, name, unit, "lower", "mean real time")
    if failed := next((run for run in runs if run.error_occurred or run.skipped), None):
        result.status = "crashed" if failed.error_occurred else "skipped"
        result.reason = failed.error_message or failed.skip_message or "no reason was given"
        return result

    def times(timed: list[_Run]) -> list[float]:
        if any(run.real_time is None for run in timed):
            raise ValueError(f"`{name}` has no `real_time`, so this is not Google Benchmark's JSON")
        return [(run.real_time or 0) * (units.factor(run.time_unit, unit) or 1) for run in timed]

    result.reported = statistics.fmean(times(runs))
    if kinds[""]:
        result.processes = [times(runs)]  # repetitions share one process
    elif kinds["median"]:
        result.summary = {"median": times(kinds["median"])[0]}
    return result
