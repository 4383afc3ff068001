"""Reads the folder in which criterion keeps the results of a Rust crate's benchmarks."""

import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import PositiveFloat

from provenbench.formats.json_files import ToolJson
from provenbench.formats.result import ImportedResult

NAMES = "benchmark.json", "sample.json", "estimates.json"
_LATEST = "new"
"""The subfolder of a benchmark's latest run. Its other subfolders are saved baselines."""


class _Benchmark(ToolJson):
    full_id: str


class _Sample(ToolJson):
    iters: list[PositiveFloat]
    times: list[float]


class _Estimate(ToolJson):
    point_estimate: float


class _Estimates(ToolJson):
    mean: _Estimate
    slope: _Estimate | None = None


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files that `read` needs."""
    paths = sorted(folder.rglob("*.json"))
    return (path for path in paths if path.name in NAMES and path.parent.name == _LATEST)


def read(files: Mapping[str, bytes]) -> Iterator[ImportedResult]:
    """The value is the one that criterion prints: the slope if there is one, or else the mean."""
    for folder, name in map(posixpath.split, files):
        if (posixpath.basename(folder), name) != (_LATEST, NAMES[0]):
            continue
        if lacking := [name for name in NAMES if f"{folder}/{name}" not in files]:
            raise ValueError(f"`{folder}` has no `{lacking[0]}`")
        described, sampled, estimated = (files[f"{folder}/{name}"] for name in NAMES)
        sample = _Sample.model_validate_json(sampled)
        estimates = _Estimates.model_validate_json(estimated)
        name = _Benchmark.model_validate_json(described).full_id
        statistic = "slope" if estimates.slope else "mean"
        result = ImportedResult("criterion", None, name, "ns", "lower", statistic)
        result.reported = (estimates.slope or estimates.mean).point_estimate
        if len(sample.times) != len(sample.iters):
            raise ValueError(f"`{name}` has not as many times as counts of iterations")
        times = [total / count for total, count in zip(sample.times, sample.iters, strict=True)]
        result.processes = [times] if times else []
        yield result
