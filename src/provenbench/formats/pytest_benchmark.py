"""pytest-benchmark's JSON. The value is the mean; all rounds share one process."""

from collections.abc import Iterator

from provenbench.formats.result import ImportedResult, ToolJson, plain_facts


class _Statistics(ToolJson):
    mean: float
    median: float | None = None
    min: float | None = None
    data: list[float] | None = None


class _Benchmark(ToolJson):
    fullname: str
    params: dict[str, object] | None = None
    stats: _Statistics | None


class _File(ToolJson):
    machine_info: dict[str, object]
    datetime: str | None = None
    benchmarks: list[_Benchmark]


def read(document: object) -> Iterator[ImportedResult]:
    file = _File.model_validate(document)
    facts, cpu = plain_facts(file.machine_info), file.machine_info.get("cpu")
    cpu = plain_facts(cpu) if isinstance(cpu, dict) else {}
    device = cpu.get("brand_raw") or cpu.get("brand") or facts.get("processor")
    for benchmark in file.benchmarks:
        result = ImportedResult(
            "pytest-benchmark", facts.get("node"), benchmark.fullname, "s", "lower", "mean"
        )
        result.device, result.date, result.description = device, file.datetime, facts
        params = sorted(plain_facts(benchmark.params or {}).items())
        # An object is written as its `repr`, which may hold an address.
        result.arguments = " ".join(f"{n}={v}" for n, v in params if "UNSERIALIZABLE" not in v)
        if stats := benchmark.stats:
            result.reported, result.processes = stats.mean, [stats.data] if stats.data else []
            result.summary = stats.model_dump(include={"median", "min"}, exclude_none=True)
        yield result
