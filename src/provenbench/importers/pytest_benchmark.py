"""pytest-benchmark's JSON. The figure is the mean; all rounds share one process."""

from collections.abc import Iterator
from typing import Any

from provenbench.importers.result import Figure, Foreign, plain_facts


class _Statistics(Foreign):
    mean: float
    median: float | None = None
    min: float | None = None
    data: list[float] | None = None


class _Benchmark(Foreign):
    fullname: str
    stats: _Statistics | None


class _File(Foreign):
    machine_info: dict[str, Any]
    datetime: str | None = None
    benchmarks: list[_Benchmark]


def recognises(found: dict[str, Any]) -> bool:
    return "machine_info" in found


def read(found: dict[str, Any]) -> Iterator[Figure]:
    file = _File.model_validate(found)
    facts, cpu = plain_facts(file.machine_info), file.machine_info.get("cpu")
    cpu = plain_facts(cpu) if isinstance(cpu, dict) else {}
    device = cpu.get("brand_raw") or cpu.get("brand") or facts.get("processor")
    for benchmark in file.benchmarks:
        figure = Figure(
            "pytest-benchmark", facts.get("node"), benchmark.fullname, "s", "lower", "mean"
        )
        figure.device, figure.date, figure.description = device, file.datetime, facts
        if stats := benchmark.stats:
            figure.reported, figure.processes = stats.mean, [stats.data] if stats.data else []
            figure.summary = stats.model_dump(include={"median", "min"}, exclude_none=True)
        yield figure
